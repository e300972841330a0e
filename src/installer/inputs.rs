//! Where a release's sources and values come from: a command's files, and else the cluster.

use crate::{
    cluster::{Client, Detail, Path, discovery},
    manifest::{Json, ObjectId, text::files::File},
    problem::{Problem, Result},
    source::{Budget, Fetcher},
};
use serde_json::Value;
use std::path::PathBuf;

pub struct Inputs<'i> {
    pub objects: &'i [Value],
    /// The folders that may be the top of the Git checkout which the objects are from, the likeliest first.
    pub checkouts: &'i [PathBuf],
    /// Without a cluster, what the input lacks is missing.
    pub client: Option<&'i Client>,
    pub fetcher: &'i Fetcher,
}

impl<'i> Inputs<'i> {
    /// In Git an object often has no namespace, since kustomize adds it. What SOPS has encrypted is of no use.
    pub fn local(&self, id: &ObjectId) -> Option<&'i Value> {
        let in_namespace = |namespace: &str| {
            let wanted = ObjectId { namespace: namespace.into(), ..id.clone() };
            self.objects.iter().find(|object| ObjectId::of(object) == wanted && object.get("sops").is_none())
        };
        in_namespace(&id.namespace).or_else(|| in_namespace(""))
    }

    pub async fn live(&self, id: &ObjectId) -> Result<Option<Value>> {
        Ok(self.all_named(id).await?.into_iter().next())
    }

    /// Those of every namespace, if `id` has none.
    pub async fn all_named(&self, id: &ObjectId) -> Result<Vec<Value>> {
        let Some(client) = self.client else { return Ok(Vec::new()) };
        let read = async {
            let Some(served) = discovery::any_version(client, &id.group, &id.kind).await? else { return Ok(vec![]) };
            match id.namespace.as_str() {
                "" => client.list(Path::all(&served.resource).named_only(&id.name), Detail::Full).await,
                _ => client.get(&Path::of(&served.resource, id), Detail::Full).await.map(Vec::from_iter),
            }
        };
        read.await.map_err(|error| Problem::from(error).about(format_args!("cannot read {id}")))
    }

    pub fn missing(&self, id: &ObjectId) -> Problem {
        let cluster = if self.client.is_some() { " or in the cluster" } else { "" };
        let way = if id.has_keys() { "add it with -f, or build its kustomization with -k" } else { "add it with -f" };
        Problem::unavailable(format!("{id} is not in the input{cluster}; {way}"))
    }

    /// A file or a folder by its path from the top of the checkout. Neither `..` nor a link leads out of that.
    pub fn in_checkout(&self, path: &str) -> Option<PathBuf> {
        let within = |top: &PathBuf| {
            top.join(path.trim_start_matches('/')).canonicalize().ok().filter(|found| found.starts_with(top))
        };
        self.checkouts.iter().find_map(within)
    }
}

pub fn read_file(path: &std::path::Path) -> Result<File> {
    let name = path.display().to_string();
    let failed = |error| Problem::invalid(format!("{name}: {error}"));
    let bytes = { Budget::INSTALLATION }.read(std::fs::File::open(path).map_err(failed)?, failed)?;
    Ok(File { name, bytes })
}

/// The namespace of an object, if it names one.
pub fn namespace_of(object: &Value) -> Option<&str> {
    Some(object["metadata"]["namespace"].text()).filter(|namespace| !namespace.is_empty())
}

/// Whether an object has been read from a cluster, and so has been through kustomize and has its variables filled in.
pub fn is_of_cluster(object: &Value) -> bool {
    object["metadata"]["uid"].is_string()
}
