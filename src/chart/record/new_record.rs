//! A record as Helm would have stored it, had it installed a revision itself.

use super::{Listed, Place, TYPE};
use crate::{
    api::names,
    chart::{archive::Archive, values},
    cluster::{Client, Detail, Path},
    manifest::{
        Class, Declared, Hook, Json, ObjectId, Resource, Revision,
        rendered::{hook::weight, made_up},
        text::{
            limits::{Allowance, Meter},
            yaml,
        },
    },
    problem::{Problem, Result},
};
use base64::{Engine, engine::general_purpose::STANDARD};
use flate2::{Compression, read::GzEncoder};
use jiff::Timestamp;
use serde_json::{Map, Value, json};
use std::{collections::BTreeMap, io::Read};

pub struct NewRecord<'r> {
    pub place: &'r Place,
    pub revision: &'r Revision,
    pub archive: &'r Archive,
    /// Without the chart's own.
    pub values: Value,
    pub in_use: InUse,
}

/// The made-up values that each Secret has now, as a merge patch. A person or a hook may have set them since.
pub type InUse = BTreeMap<ObjectId, Value>;

pub async fn made_up_values(client: &Client, revision: &Revision) -> Result<InUse> {
    let mut in_use = InUse::new();
    for Declared { id, .. } in revision.objects.iter().filter(|object| object.id.class() == Class::Secret) {
        let live = client.get(&Path::of(&Resource::core("secrets"), id), Detail::Full).await;
        let live = live.map_err(|error| error.about(id))?.unwrap_or_default();
        let data =
            Map::from_iter(made_up::keys(&live).filter_map(|key| Some((key.into(), live["data"].get(key)?.clone()))));
        in_use.extend((!data.is_empty()).then(|| (id.clone(), json!({"data": data}))));
    }
    Ok(in_use)
}

impl NewRecord<'_> {
    /// Returns its number, which is above that of any record that Helm has left. A second call finds the first one's record.
    pub async fn store(&self, client: &Client) -> Result<u32> {
        let Place { storage, name, .. } = self.place;
        let (secrets, mark) = (Path::within(&Resource::core("secrets"), storage), self.revision.id.to_string());
        let mut number = self.revision.chart_release().map_or(1, |release| release.number.max(1));
        if let Some(last) = Listed::all(client, storage, Some(name)).await?.pop() {
            let metadata = client.read(&secrets.then(&last.secret), Detail::Metadata).await?["metadata"].take();
            if metadata["annotations"][names::EJECTED] == mark && last.status == "deployed" {
                return Ok(last.number);
            }
            number = number.max(last.number.saturating_add(1));
        }
        let (text, mut packed) = (self.content(number)?.to_string(), Vec::new());
        let read = GzEncoder::new(text.as_bytes(), Compression::best()).read_to_end(&mut packed);
        read.map_err(|error| Problem::invalid(error.to_string()))?;
        let metadata = json!({
            "name": format!("sh.helm.release.v1.{name}.v{number}"),
            "labels": {"owner": "helm", "name": name, "status": "deployed", "version": number.to_string()},
            "annotations": {names::EJECTED: mark},
        });
        let data = json!({"release": STANDARD.encode(STANDARD.encode(packed))});
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "type": TYPE, "metadata": metadata, "data": data});
        let created = client.managing_as("helm").create(&secrets, secret).await;
        created
            .map(|_| number)
            .map_err(|error| Problem::from(error).about("cannot store Helm's record, so nothing has changed"))
    }

    fn content(&self, number: u32) -> Result<Value> {
        let (Self { place, revision, values, .. }, now) = (self, Timestamp::now());
        let chart = revision.chart.as_ref();
        // A revision that was stored without marks has its chart's objects beside those that Windlass has added.
        let is_unmarked = revision.chart_release().is_some_and(|release| release.number == 0);
        let is_template = |object: &&Declared| match object.id.class() {
            _ if !is_unmarked => object.marks.is_some(),
            Class::Crd => chart.is_some_and(|chart| !chart.crds.contains(&object.id.name.to_string())),
            class => class != Class::Namespace,
        };
        let manifest = revision.objects.iter().filter(is_template).map(|object| {
            let mut body = object.body();
            self.in_use.get(&object.id).into_iter().for_each(|values| json_patch::merge(&mut body, values));
            yaml::write(&body)
        });
        Ok(json!({
            "name": place.name,
            "namespace": place.namespace,
            "version": number,
            // The objects' fields are handed to the manager of Helm's server-side apply.
            "apply_method": "ssa",
            "info": {
                "first_deployed": now,
                "last_deployed": now,
                "status": "deployed",
                "description": "Ejected from Windlass",
                "notes": chart.map(|chart| &chart.notes),
            },
            "chart": self.chart()?,
            "config": values,
            "manifest": manifest.collect::<Result<String>>()?,
            "hooks": revision.hooks.iter().map(hook).collect::<Result<Vec<_>>>()?,
        }))
    }

    /// Helm stores no subchart.
    fn chart(&self) -> Result<Value> {
        const PARSED: [&str; 4] = ["Chart.yaml", "Chart.lock", "values.yaml", "values.schema.json"];
        let own =
            self.archive.0.iter().filter(|file| !file.name.starts_with("charts/") && !PARSED.contains(&&*file.name));
        let stored = own.map(|file| json!({"name": file.name, "data": STANDARD.encode(&file.bytes)}));
        let (templates, files): (Vec<_>, Vec<_>) =
            stored.partition(|file| file["name"].text().starts_with("templates/"));
        let mut metadata = self.archive.description();
        // Helm reads these as text, however they are written.
        for key in ["version", "appVersion"] {
            metadata
                .get_mut(key)
                .into_iter()
                .filter(|value| value.is_number())
                .for_each(|value| *value = value.to_string().into());
        }
        let defaults = self.archive.file("values.yaml").unwrap_or_default();
        Ok(json!({
            "metadata": metadata,
            "templates": templates,
            "files": files,
            "values": values::parse(&Meter::new(Allowance::VALUES), "values.yaml", defaults)?,
            "schema": self.archive.file("values.schema.json").map(|schema| STANDARD.encode(schema)),
        }))
    }
}

fn hook(Hook { object, phases, deletion, generated, .. }: &Hook) -> Result<Value> {
    let mut body = object.body();
    if *generated {
        body.remove_at("/metadata", "name");
    }
    let policies = [
        ("before-hook-creation", deletion.before_creation),
        ("hook-succeeded", deletion.on_success),
        ("hook-failed", deletion.on_failure),
    ];
    Ok(json!({
        "name": object.id.name,
        "kind": object.id.kind,
        "path": object.id.to_string(),
        "manifest": yaml::write(&body)?,
        "events": phases,
        "weight": weight(&body),
        "delete_policies": Vec::from_iter(policies.into_iter().filter_map(|(policy, holds)| holds.then_some(policy))),
    }))
}
