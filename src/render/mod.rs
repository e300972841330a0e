//! From a spec and its sources' content to a revision. Nothing here does I/O.

mod bundle;
mod checks;
mod controllers;
mod normalize;
mod webhooks;

pub use controllers::shared_role;

use crate::{
    api::{InstallationSpec, Patch},
    manifest::{
        Class, Declared, Digest, Injection, Json, MAX_OBJECTS, ObjectId, Revision,
        crd::Crd,
        files::{self, File},
    },
    problem::{Problem, Result},
};
use serde_json::{Value, json};
use std::collections::{BTreeMap, btree_map::Entry};

/// An object on its way into a revision.
struct Draft {
    body: Value,
    injection: Option<Injection>,
}

impl From<Value> for Draft {
    fn from(body: Value) -> Self {
        Self { body, injection: None }
    }
}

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
pub fn revision_id(spec: &InstallationSpec, content: &[File]) -> Digest {
    let content: Vec<Digest> = content.iter().map(|file| Digest::of_bytes(&file.bytes)).collect();
    Digest::of(&(shape(spec), content))
}

/// Renders installation `name`. `content` holds the files of all sources but the inline ones.
pub fn render(name: &str, spec: &InstallationSpec, content: &[File]) -> Result<Revision> {
    let (revision, misplaced) = render_leniently(name, spec, content)?;
    misplaced.map_or(Ok(revision), Err)
}

/// As `render`, but a binding that misses its account, which a patch can mend, is returned beside the revision.
pub fn render_leniently(name: &str, spec: &InstallationSpec, content: &[File]) -> Result<(Revision, Option<Problem>)> {
    let mut revision = Revision {
        id: revision_id(spec, content),
        objects: Vec::new(),
        needs: Vec::new(),
        package: None,
        warnings: Vec::new(),
    };
    let mut drafts = gather(spec, content, &mut revision.warnings)?;
    bundle::expand(name, &spec.namespace, &mut drafts, &mut revision)?;
    drafts.extend(controllers::render(name, spec)?);
    let mut objects = settle(drafts, &spec.namespace)?;
    let namespace = ObjectId::new("", "Namespace", "", &spec.namespace);
    objects.entry(namespace).or_insert_with(|| {
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": spec.namespace}}).into()
    });
    if !spec.patches.is_empty() {
        for (index, patch) in spec.patches.iter().enumerate() {
            apply_patch(patch, &mut objects).map_err(|problem| problem.about(format_args!("patches[{index}]")))?;
        }
        objects = settle(objects.into_values().collect(), &spec.namespace)?;
    }
    if objects.len() > MAX_OBJECTS {
        return Err(files::too_many());
    }
    let misplaced = checks::bindings(&objects).err();
    revision.objects = objects.into_values().map(|draft| Declared::new(&draft.body, draft.injection)).collect();
    let own_name = format!("windlass:{name}");
    for object in revision.objects.iter_mut().filter(|_| !spec.controllers.is_empty()) {
        let generated = object.id.namespace == spec.namespace
            && object.id.name == own_name
            && matches!(object.id.class(), Class::Role | Class::Binding)
            || matches!(object.injection, Some(Injection::PullSecrets(_)));
        object.routine = generated && spec.patches.is_empty();
    }
    checks::sizes(&revision.objects)?;
    Ok((revision, misplaced))
}

fn gather(spec: &InstallationSpec, content: &[File], warnings: &mut Vec<String>) -> Result<Vec<Draft>> {
    let mut objects = files::objects(content)?;
    for (index, crd) in spec.crds.iter().enumerate() {
        if ObjectId::of(crd).class() != Class::Crd {
            return Err(Problem::invalid(format!(
                "crds[{index}] is not a CustomResourceDefinition; put it in an inline source"
            )));
        }
        files::collect(crd.clone(), &mut objects).map_err(|problem| problem.about(format_args!("crds[{index}]")))?;
    }
    for (index, source) in spec.sources.iter().enumerate() {
        for (item, object) in source.inline.iter().flatten().enumerate() {
            let place = format_args!("sources[{index}].inline[{item}]");
            files::collect(object.clone(), &mut objects).map_err(|problem| problem.about(place))?;
        }
    }
    objects.retain(|object| {
        let hook = normalize::excluded_hook(object);
        warnings.extend(hook.map(|hook| format!("{} is left out: it is a Helm {hook} hook", ObjectId::of(object))));
        hook.is_none()
    });
    Ok(objects.into_iter().map(Draft::from).collect())
}

/// Normalizes each object, gives it its namespace, and refuses one that is declared in two ways.
fn settle(drafts: Vec<Draft>, namespace: &str) -> Result<BTreeMap<ObjectId, Draft>> {
    let cluster_kinds: Vec<(String, String)> = drafts
        .iter()
        .filter(|draft| ObjectId::of(&draft.body).class() == Class::Crd && !Crd(&draft.body).is_namespaced())
        .map(|draft| (Crd(&draft.body).group().to_owned(), Crd(&draft.body).kind().to_owned()))
        .collect();
    let mut objects = BTreeMap::new();
    for mut draft in drafts {
        files::check_identity(&draft.body)?;
        let id = ObjectId::of(&draft.body);
        // Another operator's kind is taken to be namespaced until the cluster says otherwise.
        let declared_cluster_scoped =
            || cluster_kinds.iter().any(|(group, kind)| *group == id.group && *kind == id.kind);
        if id.built_in_cluster_scoped().unwrap_or_else(declared_cluster_scoped) {
            draft.body.remove_at("/metadata", "namespace");
        } else if id.namespace.is_empty() {
            draft.body.put(&["metadata", "namespace"], namespace);
        }
        normalize::object(&id, &mut draft.body).map_err(|problem| problem.about(&id))?;
        match objects.entry(ObjectId::of(&draft.body)) {
            Entry::Vacant(vacant) => drop(vacant.insert(draft)),
            Entry::Occupied(first) if first.get().body == draft.body => {}
            Entry::Occupied(first) => {
                return Err(Problem::invalid(format!("{} is declared twice, with different content", first.key())));
            }
        }
    }
    Ok(objects)
}

fn apply_patch(patch: &Patch, objects: &mut BTreeMap<ObjectId, Draft>) -> Result<()> {
    let operations: json_patch::Patch =
        serde_json::from_value(json!(patch.patch)).map_err(|error| Problem::invalid(error.to_string()))?;
    let mut matched = false;
    for (id, draft) in objects.iter_mut().filter(|(id, _)| id.matches(&patch.target)) {
        json_patch::patch(&mut draft.body, &operations).map_err(|error| Problem::invalid(format!("{id}: {error}")))?;
        matched = true;
    }
    if !matched {
        return Err(Problem::invalid(format!("the target {} matches no rendered object", json!(patch.target))));
    }
    Ok(())
}

#[cfg(test)]
mod tests;
