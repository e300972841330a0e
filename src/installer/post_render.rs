//! What Flux does to a chart's objects before Helm writes them.

use super::fields::cannot_follow;
use crate::{
    api::{Patch, PatchTarget},
    manifest::{Json, ObjectId, text::yaml},
    problem::Result,
    render::read,
    source,
};
use serde_json::{Value, json};
use std::{collections::BTreeSet, path::PathBuf};

#[derive(Clone, Default)]
pub struct PostRender {
    /// Each has `patches` and `images`, as a kustomization does.
    pub kustomizations: Vec<Value>,
    /// The labels and annotations that each object gets.
    pub common_metadata: Value,
    /// The labels that name the HelmRelease. The CRDs of `crds` folders get these alone.
    pub origin: Value,
}

impl PostRender {
    pub async fn apply(&self, mut objects: Vec<Value>) -> Result<Vec<Value>> {
        for (index, kustomization) in self.kustomizations.iter().enumerate() {
            let built = kustomized(objects, kustomization, &[]).await;
            objects = built.map_err(|problem| problem.about(format_args!("spec.postRenderers[{index}]")))?;
        }
        for object in &mut objects {
            for map in ["labels", "annotations"] {
                let added = self.common_metadata[map].fields();
                added.for_each(|(key, value)| object.put(&["metadata", map, key], value.clone()));
            }
            self.add_origin(object);
        }
        Ok(objects)
    }

    pub fn add_origin(&self, object: &mut Value) {
        self.origin.fields().for_each(|(key, value)| object.put(&["metadata", "labels", key], value.clone()));
    }

    /// The same as an installation's `patches`, which have no patterns and change no image by its name.
    pub fn as_patches(&self) -> Result<Vec<Patch>> {
        let mut patches = Vec::new();
        for (index, kustomization) in self.kustomizations.iter().enumerate() {
            let at = format!("spec.postRenderers[{index}].kustomize");
            if !kustomization["images"].items().is_empty() {
                return Err(cannot_follow(&format!("{at}.images"), "set the images in the values instead"));
            }
            for (index, entry) in kustomization["patches"].items().iter().enumerate() {
                let at = format!("{at}.patches[{index}]");
                yaml::each(&at, entry["patch"].text().as_bytes(), |document| {
                    let patch = as_patch(document.value, &entry["target"], &at)?;
                    // Inside kustomize every object has annotations.
                    if patch.patch.iter().any(|step| step["path"].text().starts_with("/metadata/annotations/")) {
                        let merge = Some(json!({"metadata": {"annotations": {}}}));
                        patches.push(Patch { patch: Vec::new(), merge, ..patch.clone() });
                    }
                    patches.push(patch);
                    Ok(())
                })?;
            }
        }
        Ok(patches)
    }
}

fn as_patch(mut content: Value, target: &Value, at: &str) -> Result<Patch> {
    let named = json!({"kind": content["kind"], "name": content["metadata"]["name"]});
    let target = if target.is_object() { target } else { &named };
    let part = |key: &str| target[key].as_str().filter(|text| !text.is_empty()).map(String::from);
    let is_pattern = |key: &&str| target[*key].text().contains(['*', '|', '(', '[', '^', '$', '+', '?', '\\']);
    if ["kind", "name", "group", "namespace"].iter().any(is_pattern) || part("annotationSelector").is_some() {
        return Err(cannot_follow(&format!("{at}.target"), "a patch of an installation selects by names and labels"));
    }
    let kind = part("kind").ok_or_else(|| cannot_follow(&format!("{at}.target"), "it names no kind"))?;
    let (name, group, namespace) = (part("name"), part("group"), part("namespace"));
    let target = PatchTarget { kind, name, group, namespace, label_selector: part("labelSelector") };
    if let Value::Array(patch) = content {
        return Ok(Patch { target, patch, merge: None, optional: true });
    }
    if content.get("$patch").is_some() {
        return Err(cannot_follow(&format!("{at}.patch"), "leave the object out with the installation's `exclude`"));
    }
    for (map, key) in [("", "apiVersion"), ("", "kind"), ("/metadata", "name"), ("/metadata", "namespace")] {
        content.remove_at(map, key);
    }
    Ok(Patch { target, patch: Vec::new(), merge: Some(content), optional: true })
}

/// Runs the real `kustomize`. It refuses two objects of one name, so a hook that has another's is passed over.
pub async fn kustomized(objects: Vec<Value>, kustomization: &Value, within: &[PathBuf]) -> Result<Vec<Value>> {
    let mut seen = BTreeSet::new();
    let (unique, repeated): (Vec<_>, Vec<_>) = objects.into_iter().partition(|one| seen.insert(ObjectId::of(one)));
    let built = source::build_objects(&unique, kustomization, within).await?;
    Ok([read::objects(&[vec![built]])?.0, repeated].concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn patches(kustomization: &str) -> Result<Value> {
        let post_render = PostRender { kustomizations: vec![yaml::value(kustomization)], ..PostRender::default() };
        post_render.as_patches().map(|patches| json!(patches))
    }

    #[test]
    fn both_kinds_of_patch_become_an_installations() {
        let found = patches(
            r#"patches:
            - {target: {kind: Deployment, labelSelector: a=b}, patch: "[{op: remove, path: /spec/replicas}]"}
            - {patch: "{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {type: NodePort}}"}"#,
        );
        let expected = yaml::value(
            "- {target: {kind: Deployment, labelSelector: a=b}, patch: [{op: remove, path: /spec/replicas}], optional: true}
- {target: {kind: Service, name: web}, merge: {metadata: {}, spec: {type: NodePort}}, optional: true}",
        );
        assert_eq!(found, Ok(expected));
    }

    #[test]
    fn what_no_patch_can_say_is_named() {
        for (kustomization, setting) in [
            ("images: [{name: a, newTag: b}]", "kustomize.images"),
            ("patches: [{target: {kind: Job, name: 'a.*'}, patch: '[]'}]", "patches[0].target"),
            ("patches: [{target: {name: a}, patch: '[]'}]", "patches[0].target"),
            ("patches: [{target: {kind: Job}, patch: '{$patch: delete}'}]", "patches[0].patch"),
        ] {
            let message = patches(kustomization).unwrap_err().message;
            assert!(message.contains(setting), "{message}");
        }
    }
}
