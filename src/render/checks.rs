//! Mistakes that the API server would accept, or would only refuse halfway through.

use crate::{
    api::InstallationSpec,
    manifest::{
        Class, Declared, Json, ObjectId,
        rendered::draft::{Draft, PackedDraft},
        text::limits::Size,
    },
    problem::{Problem, Result, clip},
};
use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet};

/// etcd's default limit for a request. A dry run does not check it.
const MAX_OBJECT_BYTES: usize = 1536 << 10;
/// The subjects that one message offers a patch for.
const MAX_MISPLACED: usize = 200;

/// The size of the free-form parts of a spec, which together count as one document.
pub fn spec_size(spec: &InstallationSpec) -> Result<Size> {
    let inline = spec.sources.iter().flat_map(|source| source.inline.iter().flatten());
    let patches = spec.patches.iter().flat_map(|patch| patch.patch.iter().chain(&patch.merge));
    let pods = spec.pods.iter().flat_map(|pods| pods.affinity.iter().chain(&pods.resources));
    let resources = spec.controllers.iter().filter_map(|controller| controller.resources.as_ref());
    let jobs = spec.checks.iter().filter_map(|check| check.job.as_ref());
    let size: Size =
        spec.crds.iter().chain(jobs).chain(inline).chain(patches).chain(pods).chain(resources).map(Size::of).sum();
    size.check_document().map_err(|excess| Problem::from(excess).about("spec"))?;
    Ok(size)
}

/// The finished object, unless etcd could not hold it.
pub fn declare(Draft { body, injection }: Draft) -> Result<Declared> {
    let too_large = |bytes: String| {
        Err(Problem::invalid(format!("{} takes {bytes} bytes; etcd holds at most 1.5 MiB", ObjectId::of(&body))))
    };
    // Escapes can make JSON six times as long as its text, so that is measured first.
    let text = Size::of(&body).bytes;
    if text > MAX_OBJECT_BYTES {
        return too_large(format!("more than {text}"));
    }
    let object = Declared::new(&body, injection);
    if object.size() > MAX_OBJECT_BYTES { too_large(object.size().to_string()) } else { Ok(object) }
}

/// Finds bindings that miss the installation's own account because the release assumes another namespace.
pub fn bindings(objects: &BTreeMap<ObjectId, PackedDraft>) -> Result<Option<Problem>> {
    let mut accounts: BTreeMap<&str, &ObjectId> = BTreeMap::new();
    for account in objects.keys().filter(|id| id.class() == Class::Account) {
        accounts.entry(&account.name).or_insert(account);
    }
    let (mut patches, mut misplaced, mut room) = (Vec::new(), BTreeSet::new(), MAX_MISPLACED);
    for (id, packed) in objects.iter().filter(|(id, _)| id.class() == Class::Binding) {
        let body = packed.open()?.body;
        let subjects = body["subjects"].items();
        let named = |subject: &Value| {
            let namespace = subject["namespace"].as_str().unwrap_or(&id.namespace);
            ObjectId::new("", "ServiceAccount", namespace, subject["name"].text())
        };
        // A binding may also name a namesake elsewhere, as long as it reaches the installation's own account.
        let reaching = subjects.iter().filter(|subject| objects.contains_key(&named(subject)));
        let reached: BTreeSet<&str> = reaching.map(|subject| subject["name"].text()).collect();
        let mut operations = Vec::new();
        for (index, subject) in subjects.iter().enumerate().filter(|(_, subject)| subject["kind"] == "ServiceAccount") {
            let name = subject["name"].text();
            if let Some(account) = accounts.get(name).filter(|_| !reached.contains(name) && room > 0) {
                room -= 1;
                misplaced.insert(format!("{account} is bound in namespace {:?}", clip(&named(subject).namespace, 253)));
                operations.push(
                    json!({"op": "add", "path": format!("/subjects/{index}/namespace"), "value": account.namespace}),
                );
            }
        }
        if !operations.is_empty() {
            patches.push(json!({"target": {"kind": id.kind, "name": id.name}, "patch": operations}));
        }
    }
    if patches.is_empty() {
        return Ok(None);
    }
    let misplaced = Vec::from_iter(misplaced).join("; ");
    Ok(Some(Problem::invalid(format!(
        "{misplaced}, where it is not rendered. Install into that namespace, or add to the spec: patches: {}",
        json!(patches)
    ))))
}
