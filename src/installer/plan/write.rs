//! A tool's write of one object, as a dry run.

use super::{
    merge::Merge,
    tool::{Method, Write},
};
use crate::{
    apply::diff,
    cluster::{Client, Detail, Error, Path},
    manifest::{Class, Json, ObjectId, Resource},
    render::normalize,
};
use serde_json::{Value, json};

impl Write {
    /// The object as the API server would store it. `client` makes dry runs, under the tool's field manager.
    pub async fn attempt(&self, client: &Client, resource: &Resource, live: Option<&Value>) -> Result<Value, Error> {
        let (id, body) = (ObjectId::of(&self.body), self.body.clone());
        let (path, is_strategic) = (Path::of(resource, &id), id.class() != Class::Custom);
        let patched = |live: &Value, undoes_drift| {
            // Helm takes the new object for the old one, if it has none.
            Merge { undoes_drift, is_strategic }.of(live, self.old.as_ref().unwrap_or(&body), &body)
        };
        let (live, after) = match (self.method, live) {
            (Method::Apply, _) => return client.apply_unforced(&path, body).await,
            (Method::ForcedApply, _) => return client.overwrite(&path, body, Detail::Full).await,
            (_, None) => return client.create(&Path::within(resource, &id.namespace), body).await,
            (Method::ThreeWay, Some(live)) => (live, patched(live, true)),
            (Method::TwoWay, Some(live)) => (live, patched(live, self.adopts)),
            (Method::Replace, Some(live)) => (live, replaced(live, body)),
        };
        match json_patch::diff(live, &after) {
            operations if operations.is_empty() => Ok(after),
            operations => client.patch(&path, json!(operations), Detail::Full).await,
        }
    }

    /// Stands in for the answer to a dry run. It shows no drift that the write would undo.
    pub fn estimate(&self, live: &Value) -> Value {
        let id = ObjectId::of(&self.body);
        let as_stored = |object: &Value| {
            let mut object = object.clone();
            drop(normalize::object(&id, &mut object));
            object
        };
        let (new, merge) =
            (as_stored(&self.body), Merge { undoes_drift: false, is_strategic: id.class() != Class::Custom });
        let mut after = match &self.old {
            Some(old) => merge.of(live, &as_stored(old), &new),
            None => diff::overlaid(live, &new),
        };
        if id.class() == Class::Crd {
            after.put(&["spec", "versions"], new["spec"]["versions"].clone());
        }
        after
    }
}

fn replaced(live: &Value, mut body: Value) -> Value {
    for key in ["uid", "resourceVersion", "creationTimestamp", "generation", "managedFields"] {
        live["metadata"].get(key).into_iter().for_each(|kept| body.put(&["metadata", key], kept.clone()));
    }
    live.get("status").into_iter().for_each(|status| body.put(&["status"], status.clone()));
    body
}
