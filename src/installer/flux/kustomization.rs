//! Finding the Flux Kustomization that applies a HelmRelease.

use crate::{
    installer::{Inputs, fields::given},
    manifest::{Json, ObjectId},
    render::read,
    source,
};
use serde_json::Value;

pub const GROUP: &str = "kustomize.toolkit.fluxcd.io";

/// The Kustomization that has applied an object.
pub fn parent_of(live: &Value) -> Option<ObjectId> {
    let label = |key: &str| given(&live["metadata"]["labels"][format!("{GROUP}/{key}")]);
    Some(ObjectId::new(GROUP, "Kustomization", label("namespace")?, label("name")?))
}

pub fn all_in<'i>(inputs: &Inputs<'i>) -> Vec<&'i Value> {
    inputs.objects.iter().filter(|object| ObjectId::of(object).group == GROUP).collect()
}

/// The input's only Kustomization, or the only one whose folder has the HelmRelease, or the one that has its name.
pub async fn in_input<'i>(inputs: &Inputs<'i>, release: &Value) -> Option<&'i Value> {
    let (all, mut holding) = (all_in(inputs), Vec::new());
    if let [only] = all[..] {
        return Some(only);
    }
    for one in &all {
        holding.extend(in_folder_of(inputs, one, release).await.map(|_| *one));
    }
    match holding[..] {
        [only] => Some(only),
        _ => all.into_iter().find(|one| one["metadata"]["name"] == release["metadata"]["name"]),
    }
}

/// The HelmRelease as a Kustomization's folder gives it, if that is in the checkout and builds.
pub async fn in_folder_of(inputs: &Inputs<'_>, kustomization: &Value, release: &Value) -> Option<Value> {
    let built = source::build_folder(&inputs.in_checkout(kustomization["spec"]["path"].text())?).await.ok()?;
    namesake(read::objects(&[vec![built]]).ok()?.0, release)
}

pub fn namesake(objects: Vec<Value>, release: &Value) -> Option<Value> {
    let is_it = |one: &Value| one["kind"] == release["kind"] && one["metadata"]["name"] == release["metadata"]["name"];
    let own = Vec::from_iter(objects.into_iter().filter(is_it));
    own.iter().find(|one| one["metadata"]["namespace"] == release["metadata"]["namespace"]).or(own.first()).cloned()
}
