//! Each CRD, and what is wrong with it whoever owns it. Of its objects, only the metadata is asked for.

use super::{
    Surveyor,
    operator::{Finding, Reason},
};
use crate::{
    api::names,
    cluster::{Detail, Error, ErrorKind, Path},
    manifest::{Json, ObjectId, Resource, kinds::crd::Crd},
    problem::{Problem, some_of},
    resources::LAST_APPLIED,
};
use serde::Deserialize;
use serde_json::Value;
use std::{collections::BTreeMap, time::Duration};

/// The API server waits 30 seconds for a conversion webhook.
const PATIENCE: Duration = Duration::from_secs(8);
/// A CRD can take a megabyte, and many times that once it is parsed.
const CRDS_AT_ONCE: usize = 4;

pub(super) struct LiveCrd {
    /// Without its schemas.
    pub object: Value,
    pub objects: Option<usize>,
    pub findings: Vec<Finding>,
    pub unknown: Vec<String>,
}

#[derive(Deserialize)]
struct Object {
    metadata: Metadata,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metadata {
    #[serde(default)]
    managed_fields: Vec<Writer>,
}

#[derive(Deserialize, PartialEq, Eq, PartialOrd, Ord)]
#[serde(rename_all = "camelCase")]
struct Writer {
    #[serde(default)]
    api_version: String,
    #[serde(default)]
    manager: String,
}

/// How many objects there are, and of how many each manager holds fields.
#[derive(Default)]
struct Tally(usize, BTreeMap<Writer, usize>);

impl Surveyor<'_> {
    pub(super) async fn crds(&self) -> Vec<LiveCrd> {
        let mut pages = self.client.pages(Path::all(&Resource::crds()), Detail::Full).of_at_most(CRDS_AT_ONCE);
        // All are read before any is looked at, since a list that is left waiting expires.
        let mut crds = Vec::new();
        while let Some(page) = self.read("the CRDs", pages.next().await).flatten() {
            crds.extend(page.into_iter().map(outline).filter(|crd| !Crd(crd).name().ends_with(names::SCRATCH_GROUP)));
            self.activity.set(Problem::progressing(format!("Reading CRDs: {}", crds.len())));
        }
        self.each("Counting the CRDs' objects", crds.into_iter().map(|crd| self.inspect(crd)).collect()).await
    }

    async fn inspect(&self, object: Value) -> LiveCrd {
        let (crd, mut findings, mut unknown) = (Crd(&object), Vec::new(), Vec::new());
        let (name, mut find) = (crd.name(), |reason, message| findings.push(Finding { reason, message }));
        let old = some_of(crd.stored().filter(|stored| *stored != crd.storage()), 5, ", ");
        if !old.is_empty() {
            let message = format!(
                "{name} may have objects stored at {old}, not at {}; an upgrade that drops that version is refused",
                crd.storage()
            );
            find(Reason::OldStoredVersion, message);
        }
        let tally = match crd.readable() {
            _ if !crd.has_storage() => Ok(Tally::default()),
            Some(version) => self.tally(crd, version).await,
            None => Err(None),
        };
        let down = match &tally {
            Err(Some(error)) if error.kind() == ErrorKind::ConversionWebhookDown => Some(error.to_string()),
            _ if crd.converts_by_webhook() => self.probe(crd).await,
            _ => None,
        };
        if let Some(why) = down {
            find(Reason::ConversionDown, format!("the conversion webhook of {name} does not answer: {why}"));
        }
        for (Writer { api_version, manager }, count) in tally.iter().flat_map(|tally| &tally.1) {
            let version = api_version.rsplit('/').next().unwrap_or_default();
            if crd.serves(version) && crd.version(version).is_some_and(|version| version["deprecated"] == true) {
                let message = format!("{manager} has last written {count} of {name} at {version}, which is deprecated");
                find(Reason::OldVersionWritten, message);
            }
        }
        if let Err(why) = &tally {
            let why = why.as_ref().map_or("it serves no version".into(), Error::to_string);
            unknown.push(format!("the objects of {name}: {why}"));
        }
        LiveCrd { objects: tally.ok().map(|tally| tally.0), findings, unknown, object }
    }

    async fn tally(&self, crd: Crd<'_>, version: &str) -> Result<Tally, Option<Error>> {
        let (mut pages, mut tally) =
            (self.client.pages(Path::all(&crd.resource(version)), Detail::Metadata), Tally::default());
        while let Some(page) = pages.next_as::<Object>().await? {
            tally.0 += page.len();
            for Object { metadata: Metadata { mut managed_fields } } in page {
                managed_fields.sort();
                managed_fields.dedup();
                managed_fields.into_iter().for_each(|writer| *tally.1.entry(writer).or_default() += 1);
            }
        }
        Ok(tally)
    }

    /// Why the webhook is down, if it is. Without objects to convert, only its Service can tell.
    async fn probe(&self, crd: Crd<'_>) -> Option<String> {
        for version in crd.served().filter(|version| *version != crd.storage()) {
            let mut pages = self.client.pages(Path::all(&crd.resource(version)), Detail::Metadata).of_at_most(1);
            match tokio::time::timeout(PATIENCE, pages.next()).await {
                Err(_) => return Some(format!("a read at {version} had no answer in {} seconds", PATIENCE.as_secs())),
                Ok(Err(error)) if error.kind() == ErrorKind::ConversionWebhookDown => return Some(error.to_string()),
                Ok(Ok(Some(page))) if !page.is_empty() => return None,
                Ok(_) => {}
            }
        }
        let service = crd.conversion_service().filter(|_| crd.served().count() > 1)?;
        let Some(live) = self.client.get(&Path::of(&Resource::core("services"), &service), Detail::Full).await.ok()?
        else {
            return Some(format!("{service} does not exist"));
        };
        let is_ready = self.has_ready_endpoint(&service).await? || live["spec"]["type"] == "ExternalName";
        (!is_ready).then(|| format!("{service} has no ready endpoint"))
    }

    async fn has_ready_endpoint(&self, service: &ObjectId) -> Option<bool> {
        let slices = Path::within(&Resource::new("discovery.k8s.io", "v1", "endpointslices"), &service.namespace);
        let path = slices.with("labelSelector", &format!("kubernetes.io/service-name={}", service.name));
        let slices = self.client.list(path, Detail::Full).await.ok()?;
        Some(slices.iter().flat_map(|slice| slice["endpoints"].items()).any(|one| one["conditions"]["ready"] != false))
    }
}

fn outline(mut crd: Value) -> Value {
    crd.remove_at("/metadata/annotations", LAST_APPLIED);
    crd.remove_at("/spec/conversion/webhook/clientConfig", "caBundle");
    for version in crd.items_mut("/spec/versions") {
        ["schema", "additionalPrinterColumns", "subresources"].iter().for_each(|key| drop(version.remove_at("", key)));
    }
    crd.items_mut("/metadata/managedFields").iter_mut().for_each(|entry| drop(entry.remove_at("", "fieldsV1")));
    crd
}
