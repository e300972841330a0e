//! From a spec and its sources' content to a revision. Nothing here does I/O.
//!
//! Only one object is parsed at a time, so the memory that a render takes follows the limits in `manifest::limits`.

mod bundle;
mod checks;
mod controllers;
mod draft;
mod gather;
mod job;
mod normalize;
mod patch;
mod webhooks;

pub use controllers::shared_role;
pub use job::render_fetched;

use crate::{
    api::InstallationSpec,
    manifest::{
        Class, Digest, Injection, Json, ObjectId, Revision, RevisionId, files,
        limits::{Allowance, Meter},
    },
    problem::{Problem, Result},
    source::Content,
};
use draft::{Draft, Drafts, Packed};
use serde_json::json;
use std::collections::{BTreeMap, BTreeSet, btree_map::Entry};

/// The digest of the spec fields that shape objects. Unset fields are left out, so new ones change no digest.
pub fn shape(spec: &InstallationSpec) -> Digest {
    let mut shaping = json!(InstallationSpec {
        namespace: spec.namespace.clone(),
        crds: spec.crds.clone(),
        controllers: spec.controllers.clone(),
        rbac: spec.rbac.clone(),
        image_pull_secrets: spec.image_pull_secrets.clone(),
        patches: spec.patches.clone(),
        ..InstallationSpec::default()
    });
    shaping["inline"] =
        spec.sources.iter().filter_map(|source| source.inline.as_ref()).map(Digest::of).map(String::from).collect();
    Digest::of(&shaping)
}

/// The revision that `spec` renders to, without rendering it. Where the content came from does not count.
pub fn revision_id(spec: &InstallationSpec, contents: &[Content]) -> RevisionId {
    let files: Vec<Digest> = contents.iter().flat_map(Content::file_digests).collect();
    RevisionId::of(&(shape(spec), files))
}

/// Renders installation `name` on this thread. `contents` are those of all sources but the inline ones.
pub fn render(name: &str, spec: &InstallationSpec, contents: &[Content]) -> Result<Revision> {
    render_strictly(name, spec, contents, &Meter::new(Allowance::INSTALLATION))
}

/// As `render`, but a binding that misses its account, which a patch can mend, is returned beside the revision.
pub fn render_leniently(
    name: &str,
    spec: &InstallationSpec,
    contents: &[Content],
) -> Result<(Revision, Option<Problem>)> {
    build(name, spec, contents, &Meter::new(Allowance::INSTALLATION))
}

fn render_strictly(name: &str, spec: &InstallationSpec, contents: &[Content], meter: &Meter) -> Result<Revision> {
    let (revision, misplaced) = build(name, spec, contents, meter)?;
    misplaced.map_or(Ok(revision), Err)
}

fn build(
    name: &str,
    spec: &InstallationSpec,
    contents: &[Content],
    meter: &Meter,
) -> Result<(Revision, Option<Problem>)> {
    meter.count_values(checks::spec_size(spec)?.values)?;
    let mut revision = Revision {
        id: revision_id(spec, contents),
        objects: Vec::new(),
        needs: Vec::new(),
        package: None,
        warnings: Vec::new(),
    };
    let mut drafts = gather::objects(spec, contents, meter, &mut revision.warnings)?;
    bundle::expand(name, &spec.namespace, &mut drafts, &mut revision)?;
    drafts.extend(controllers::render(name, spec)?)?;
    let mut objects = settle(drafts, &spec.namespace)?;
    files::check_count(objects.len())?;
    if let Entry::Vacant(vacant) = objects.entry(ObjectId::new("", "Namespace", "", &spec.namespace)) {
        let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": spec.namespace}});
        vacant.insert(Packed::new(namespace.into())?);
    }
    if !spec.patches.is_empty() {
        objects = settle(patch::apply(&spec.patches, objects, meter)?, &spec.namespace)?;
    }
    let misplaced = checks::bindings(&objects)?;
    let mut bytes = 0;
    for packed in objects.into_values() {
        let mut object = checks::declare(packed.open()?)?;
        bytes += object.size();
        meter.check_bytes(bytes)?;
        let generated = object.id.namespace == spec.namespace
            && object.id.name.strip_prefix("windlass:") == Some(name)
            && matches!(object.id.class(), Class::Role | Class::Binding)
            || matches!(object.injection, Some(Injection::PullSecrets(_)));
        object.routine = generated && !spec.controllers.is_empty() && spec.patches.is_empty();
        revision.objects.push(object);
    }
    Ok((revision, misplaced))
}

/// Normalizes each object, gives it its namespace, and refuses one that is declared in two ways.
fn settle(drafts: Drafts<'_>, namespace: &str) -> Result<BTreeMap<ObjectId, Packed>> {
    let cluster_kinds: BTreeSet<Digest> = drafts.iter().filter_map(|packed| packed.cluster_kind).collect();
    let (meter, mut objects, mut bytes) = (drafts.meter, BTreeMap::new(), 0);
    for packed in drafts {
        let (id, mut draft) = (&packed.id, packed.open()?);
        // Another operator's kind is taken to be namespaced until the cluster says otherwise.
        let declared_cluster_scoped = || cluster_kinds.contains(&draft::kind_key(&id.group, &id.kind));
        if id.built_in_cluster_scoped().unwrap_or_else(declared_cluster_scoped) {
            draft.body.remove_at("/metadata", "namespace");
        } else if id.namespace.is_empty() {
            draft.body.put(&["metadata", "namespace"], namespace);
        }
        normalize::object(id, &mut draft.body).map_err(|problem| problem.about(id))?;
        let settled = Packed::new(draft)?;
        bytes += settled.len();
        meter.check_bytes(bytes)?;
        match objects.entry(settled.id.clone()) {
            Entry::Vacant(vacant) => drop(vacant.insert(settled)),
            Entry::Occupied(first) if first.get().has_body_of(&settled) => {}
            Entry::Occupied(first) => {
                return Err(Problem::invalid(format!("{} is declared twice, with different content", first.key())));
            }
        }
    }
    Ok(objects)
}

#[cfg(test)]
mod hostile_tests;
#[cfg(test)]
mod tests;
