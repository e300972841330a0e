//! The installation or fleet that a command names.

use super::shell::{Access, access, completion};
use crate::{
    api::{ControllerInstallation, FleetInstallation, PastRevision, names},
    cluster::{Client, Detail, ErrorKind, Path},
    manifest::{Json, Resource},
    problem::{Problem, Result, some_of},
    store::{self, Inventory},
};
use serde_json::{Value, json};

#[derive(clap::Args)]
pub struct NameArgs {
    /// An installation or a fleet; if both have the name, installation/NAME or fleet/NAME
    #[arg(add = completion::installations_and_fleets())]
    pub name: String,
    #[command(flatten)]
    pub access: Access,
}

impl NameArgs {
    /// Also returns the name as it was typed.
    pub async fn find(&self) -> Result<(Subject, &str)> {
        Ok((Subject::find(&self.access.client()?, &self.name).await?, &self.name))
    }
}

#[derive(Clone)]
pub struct Subject {
    pub client: Client,
    pub name: String,
    pub object: Value,
}

impl Subject {
    /// `typed` is NAME, or `installation/NAME` or `fleet/NAME`. Whoever may create an installation can give it a fleet's name,
    /// so neither kind comes before the other.
    pub async fn find(client: &Client, typed: &str) -> Result<Self> {
        let (kind, name) = typed.split_once('/').unwrap_or(("", typed));
        let [installation, fleet] = [Path::own::<ControllerInstallation>(name), Path::own::<FleetInstallation>(name)];
        let (noun, paths) = match kind.to_lowercase().trim_end_matches(".windlass.dev").trim_end_matches('s') {
            "" => ("installation or fleet", vec![installation, fleet]),
            "installation" | "controllerinstallation" | "cinst" => ("installation", vec![installation]),
            "fleet" | "fleetinstallation" => ("fleet", vec![fleet]),
            _ => return Err(Problem::invalid(format!("{typed}: use NAME, installation/NAME or fleet/NAME"))),
        };
        let (mut found, mut refusal) = (Vec::new(), None);
        for path in paths {
            match client.get(&path, Detail::Full).await {
                // Nobody means a kind that they may not read.
                Err(error) if error.kind() == ErrorKind::Forbidden => refusal = refusal.or(Some(error)),
                read => found.extend(read?),
            }
        }
        match (found.pop(), refusal) {
            (Some(object), _) if found.is_empty() => Ok(Self::of(client, object)),
            (Some(_), _) => Err(Problem::invalid(format!(
                "an installation and a fleet are both named {name}; use installation/{name} or fleet/{name}"
            ))),
            (None, Some(refusal)) => Err(refusal.into()),
            (None, None) => {
                Err(Problem::invalid(format!("there is no {noun} named {name}{}", Self::hint(client, name).await?)))
            }
        }
    }

    async fn hint(client: &Client, name: &str) -> Result<String> {
        let all = access::list::<ControllerInstallation>(client).await?;
        let there = all.iter().filter(|object| object["spec"]["namespace"] == name);
        let names = some_of(there.map(|object| object["metadata"]["name"].text()), 5, ", ");
        Ok(if names.is_empty() { names } else { format!("; that is the namespace of {names}") })
    }

    fn of(client: &Client, object: Value) -> Self {
        Self { client: client.clone(), name: object["metadata"]["name"].text().into(), object }
    }

    pub fn spec(&self) -> &Value {
        &self.object["spec"]
    }

    pub fn is_fleet(&self) -> bool {
        self.object["kind"] == "FleetInstallation"
    }

    /// What its history lists, and the field that pins one of those.
    pub fn terms(&self) -> (&'static str, &'static str) {
        if self.is_fleet() { ("release", "pinRelease") } else { ("revision", "pinRevision") }
    }

    pub fn history(&self) -> Result<Vec<PastRevision>> {
        access::decode(self.object["status"]["history"].items().into())
    }

    pub fn current_status(&self, name: &str) -> Result<&Value> {
        if self.object["status"]["observedGeneration"] == self.object["metadata"]["generation"] {
            return Ok(&self.object["status"]);
        }
        let stale = format!("the status of {name} does not describe its latest spec yet");
        Err(Problem::invalid(format!("{stale}; see `windlass status {name} --wait`")))
    }

    /// The one entry of its history that starts with `prefix`.
    pub fn stored<'h>(&self, history: &'h [PastRevision], prefix: &str) -> Result<&'h PastRevision> {
        match Vec::from_iter(history.iter().filter(|past| past.revision.starts_with(prefix)))[..] {
            [only] => Ok(only),
            _ => Err(self.lacks(&format!("single stored {} that starts with {prefix:?}", self.terms().0))),
        }
    }

    pub fn lacks(&self, what: &str) -> Problem {
        Problem::invalid(format!("{0} has no {what}; see `windlass history {0}`", self.name))
    }

    pub fn is_deleted(&self) -> bool {
        !self.object["metadata"]["deletionTimestamp"].is_null()
    }

    pub fn uid(&self) -> &str {
        self.object["metadata"]["uid"].text()
    }

    /// The fleet that an installation belongs to.
    pub fn fleet(&self) -> Option<&str> {
        self.object["metadata"]["labels"][names::FLEET].as_str().filter(|_| self.spec().get("cluster").is_some())
    }

    pub fn resource(&self) -> Resource {
        if self.is_fleet() { Resource::of::<FleetInstallation>() } else { Resource::of::<ControllerInstallation>() }
    }

    pub fn path(&self) -> Path {
        Path::named(&self.resource(), "", &self.name)
    }

    /// A fleet's installations, or the one that this is.
    pub async fn installations(&self) -> Result<Vec<Self>> {
        if !self.is_fleet() {
            return Ok(vec![self.clone()]);
        }
        let all = access::list::<ControllerInstallation>(&self.client).await?.into_iter();
        Ok(all.map(|object| Self::of(&self.client, object)).filter(|child| child.fleet() == Some(&self.name)).collect())
    }

    /// The refusal of a fleet, for a command that needs one installation.
    pub async fn not_for_fleets(&self, why: &str) -> Problem {
        let installations = self.installations().await.unwrap_or_default();
        let names = some_of(installations.iter().map(|installation| &installation.name), 5, ", ");
        Problem::invalid(format!("{} is a fleet, and {why}; name one of its installations: {names}", self.name))
    }

    /// Fails if there is none because `namespace` is not Windlass's.
    pub async fn inventory(&self, namespace: &str) -> Result<Option<Inventory>> {
        let inventory = store::fetch_inventory(&self.client, namespace, &self.name).await?;
        if inventory.is_none() {
            access::check_namespace(&self.client, namespace, &self.name, self.spec()["namespace"].text()).await?;
        }
        Ok(inventory)
    }

    /// The revision that status has a plan for, if its rollout has not begun.
    pub fn unbegun_revision(&self) -> Option<&str> {
        let status = &self.object["status"];
        status["plan"]["revision"].as_str().filter(|planned| status["history"][0]["revision"] != *planned)
    }

    pub async fn patch(&self, mut patch: Value) -> Result<()> {
        patch.put(&["metadata", "uid"], self.uid());
        Ok(self.client.merge(&self.path(), patch, Detail::Full).await.map(drop)?)
    }

    pub async fn edit(&self, spec: Value) -> Result<()> {
        self.patch(json!({"spec": spec})).await
    }
}
