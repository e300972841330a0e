//! From a spec and its sources' content to a revision. Nothing here does I/O.
//!
//! Only one object is parsed at a time, so the memory that a render takes follows the limits in `manifest::text::limits`.

mod check_jobs;
mod checks;
mod controllers;
mod gather;
mod hooks;
mod job;
pub mod normalize;
mod placement;
pub mod read;
mod repeats;
pub mod site;
mod variables;

pub use controllers::{has_default_user, shared_role};
pub use job::render_fetched;

use crate::{
    api::InstallationSpec,
    manifest::{
        Digest, HelmMarks, ObjectId, Revision, RevisionId,
        rendered::draft::{Drafts, PackedDraft},
        text::{
            files,
            limits::{Allowance, Meter},
        },
    },
    olm::bundle,
    problem::{Problem, Result},
    source::Content,
};
use gather::Gathered;
use placement::settle;
use repeats::Repeats;
use serde_json::json;
use site::{images, patch, pods};
use std::collections::btree_map::Entry;

/// The digest of the spec fields that shape objects. Unset fields are left out, so new ones change no digest.
pub fn shape(spec: &InstallationSpec) -> Digest {
    let mut shaping = json!(InstallationSpec {
        namespace: spec.namespace.clone(),
        crds: spec.crds.clone(),
        controllers: spec.controllers.clone(),
        rbac: spec.rbac.clone(),
        image_pull_secrets: spec.image_pull_secrets.clone(),
        pods: spec.pods.clone(),
        images: spec.images.clone(),
        patches: spec.patches.clone(),
        watch_namespaces: spec.watch_namespaces.clone(),
        hooks: spec.hooks,
        rerender: spec.rerender.clone(),
        regenerate: spec.regenerate.clone(),
        exclude: spec.exclude.clone(),
        checks: spec.checks.clone(),
        ..InstallationSpec::default()
    });
    shaping["inline"] =
        spec.sources.iter().filter_map(|source| source.inline.as_ref()).map(Digest::of).map(String::from).collect();
    Digest::of(&shaping)
}

/// The revision that `spec` renders to, without rendering it. Where the content came from does not count.
pub fn revision_id(spec: &InstallationSpec, contents: &[Content]) -> RevisionId {
    let files: Vec<Digest> = contents.iter().flat_map(|content| &content.file_digests).copied().collect();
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
    let mut revision = Revision { id: revision_id(spec, contents), ..Revision::default() };
    let Gathered { mut drafts, mut hooks, of_chart } = gather::objects(spec, contents, meter, &mut revision.warnings)?;
    bundle::expand(name, spec, &mut drafts, &mut revision)?;
    drafts.extend(controllers::render(name, spec)?)?;
    check_jobs::jobs(name, spec).try_for_each(|job| hooks.push(PackedDraft::new(job.into())?))?;
    revision.queries =
        spec.checks.iter().filter_map(|check| Some((check.name.clone(), check.prometheus.clone()?))).collect();
    let (mut objects, mut hooks) = settle(drafts, hooks, &spec.namespace)?;
    files::check_count(objects.len())?;
    if let Entry::Vacant(vacant) = objects.entry(ObjectId::new("", "Namespace", "", &spec.namespace)) {
        let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": spec.namespace}});
        vacant.insert(PackedDraft::new(namespace.into())?);
    }
    if spec.pods.is_some() || !spec.patches.is_empty() || !spec.images.is_empty() {
        let (mut fitted, mut fitted_hooks) = (Drafts::of(objects.into_values(), meter)?, Drafts::of(hooks, meter)?);
        fit(spec, &mut fitted, &mut fitted_hooks)?;
        (objects, hooks) = settle(fitted, fitted_hooks, &spec.namespace)?;
    }
    for (index, target) in spec.exclude.chunks(1).enumerate() {
        let before = objects.len() + hooks.len();
        objects.retain(|id, _| !id.is_among(target));
        hooks.retain(|hook| !hook.id.is_among(target));
        revision
            .warnings
            .extend((objects.len() + hooks.len() == before).then(|| format!("exclude[{index}] matches no object")));
    }
    // A chart is rendered for its namespace, so a binding to another one is meant.
    let misplaced = if spec.helm().is_some() { None } else { checks::bindings(&objects)? };
    let repeats = Repeats::find(objects.values().chain(&hooks))?;
    revision.hooks = hooks::declare(name, spec, hooks, &repeats, meter)?;
    let mut bytes = revision.size();
    for packed in objects.into_values() {
        let mut object = checks::declare(hooks::leave_ca_bundles_to(&revision.hooks, repeats.fold(&packed)?))?;
        bytes += object.size();
        meter.check_bytes(bytes)?;
        object.routine = controllers::is_routine(&object, name, spec);
        let release =
            spec.release_name(name).filter(|_| of_chart.contains(&(object.id.kind.clone(), object.id.name.clone())));
        object.marks = release.map(|name| Box::new(HelmMarks { name: name.into(), namespace: spec.namespace.clone() }));
        revision.objects.push(object);
    }
    Ok((revision, misplaced))
}

/// Patches may override what `pods` has added, and an image that a patch names is mirrored too.
fn fit<'m>(spec: &InstallationSpec, objects: &mut Drafts<'m>, hooks: &mut Drafts<'m>) -> Result<()> {
    if let Some(added) = &spec.pods {
        pods::apply(added, objects, hooks).map_err(|problem| problem.about("pods"))?;
    }
    patch::apply(&spec.patches, objects, hooks)?;
    if !spec.images.is_empty() {
        let rules = images::ImageRules::new(&spec.images)?;
        rules.apply(objects)?;
        rules.apply(hooks)?;
    }
    Ok(())
}

#[cfg(test)]
mod hostile_tests;
#[cfg(test)]
mod tests;
