//! The objects that a spec and its sources declare, as they are written.

use super::read::Reader;
use crate::{
    api::{Hooks, InstallationSpec},
    manifest::{
        Class, Json, Name, ObjectId,
        rendered::{
            draft::{Drafts, PackedDraft},
            hook,
        },
        text::{
            files::{self, File},
            limits::Meter,
        },
    },
    olm::bundle,
    problem::{Problem, Result, clip},
    source::{Content, no_object},
};
use serde_json::Value;
use std::collections::BTreeSet;

pub struct Gathered<'m> {
    pub drafts: Drafts<'m>,
    pub hooks: Drafts<'m>,
    /// The kinds and names of what Helm would hold in the chart's release: no hooks, and nothing of `crds` folders.
    pub of_chart: BTreeSet<(Name, Name)>,
}

/// Refuses a source without objects: an upgrade to it would prune whatever the source held before.
pub fn objects<'m>(
    spec: &InstallationSpec,
    contents: &[Content],
    meter: &'m Meter,
    warnings: &mut Vec<String>,
) -> Result<Gathered<'m>> {
    let mut gathered = Gatherer {
        drafts: Drafts::new(meter),
        hooks: Drafts::new(meter),
        mode: spec.hooks,
        runs_tests: spec.runs_tests(),
        of_crds_folders: BTreeSet::new(),
        seen: 0,
        warnings,
    };
    let (mut reader, mut of_chart) = (Reader::new(meter), BTreeSet::new());
    for content in contents {
        let before = gathered.seen;
        gathered.mode = if content.is_chart { Hooks::Run } else { spec.hooks };
        let is_crd_file = |file: &File| content.crd_files.contains(&file.name);
        for files in content.files.chunk_by(|one, next| is_crd_file(one) == is_crd_file(next)) {
            let are_crds = files.iter().any(is_crd_file);
            let tolerated = reader.read(files, &mut |object| {
                if are_crds {
                    return gathered.add_of_crds_folder(object);
                }
                if content.is_chart && hook::annotation(&object).is_none() {
                    let id = ObjectId::of(&object);
                    of_chart.insert((id.kind, id.name));
                }
                gathered.add(object)
            })?;
            gathered.warnings.extend(tolerated);
        }
        if gathered.seen == before {
            return Err(no_object(&content.origin));
        }
    }
    gathered.mode = spec.hooks;
    gathered.drafts.edit(bundle::is_csv, |csv| reader.annotate(&mut csv.body))?;
    for (index, crd) in spec.crds.iter().enumerate() {
        if ObjectId::of(crd).class() != Class::Crd {
            return Err(Problem::invalid(format!(
                "crds[{index}] is not a CustomResourceDefinition; put it in an inline source"
            )));
        }
        gathered.add_document(crd).map_err(|problem| problem.about(format_args!("crds[{index}]")))?;
    }
    for (index, source) in spec.sources.iter().enumerate() {
        let Some(inline) = &source.inline else { continue };
        let before = gathered.seen;
        for (item, document) in inline.iter().enumerate() {
            let place = format_args!("sources[{index}].inline[{item}]");
            gathered.add_document(document).map_err(|problem| problem.about(place))?;
        }
        if gathered.seen == before {
            return Err(no_object(format_args!("sources[{index}].inline")));
        }
    }
    // One source may hold nothing but such hooks, since `windlass import` splits a release by size.
    let kept = gathered.drafts.iter().chain(gathered.hooks.iter()).count();
    if gathered.seen > spec.crds.len() && kept <= spec.crds.len() {
        return Err(Problem::invalid("the sources hold no object but Helm hooks that never run"));
    }
    Ok(Gathered { drafts: gathered.drafts, hooks: gathered.hooks, of_chart })
}

struct Gatherer<'m, 'w> {
    drafts: Drafts<'m>,
    hooks: Drafts<'m>,
    /// What becomes of the hooks of the source that is being read.
    mode: Hooks,
    runs_tests: bool,
    of_crds_folders: BTreeSet<ObjectId>,
    /// Counts the objects that are left out too.
    seen: usize,
    warnings: &'w mut Vec<String>,
}

impl Gatherer<'_, '_> {
    fn add_document(&mut self, document: &Value) -> Result<()> {
        files::flatten(document.clone(), &mut |object| self.add(object))
    }

    fn count(&mut self) -> Result<()> {
        self.seen += 1;
        files::check_count(self.seen)
    }

    /// Helm applies these one after another, so the last of a name wins, and none is a hook whatever its annotations say.
    fn add_of_crds_folder(&mut self, mut object: Value) -> Result<()> {
        self.count()?;
        if ObjectId::of(&object).class() == Class::Crd {
            object.remove_at("/metadata", "namespace");
        }
        let packed = PackedDraft::new(object.into())?;
        if !self.of_crds_folders.insert(packed.id.clone()) {
            let replaced = self.drafts.remove(|earlier| earlier.id == packed.id);
            if replaced.iter().any(|earlier| !earlier.has_body_of(&packed)) {
                self.warnings
                    .push(format!("the chart's crds folders differ on {}; as by Helm, the last is taken", packed.id));
            }
        }
        self.drafts.push(packed)
    }

    fn add(&mut self, object: Value) -> Result<()> {
        self.count()?;
        let (id, Some(annotation)) = (ObjectId::of(&object), hook::annotation(&object)) else {
            return self.drafts.push(PackedDraft::new(object.into())?);
        };
        let serves_rollout =
            annotation.split(',').map(str::trim).any(|word| word.ends_with("-install") || word.ends_with("-upgrade"));
        let is_test = hook::is_test(&object);
        let runs = self.mode == Hooks::Run && (!hook::phases(&object).is_empty() || is_test && self.runs_tests);
        // Deleting a CRD or a namespace would take users' objects with it, so these are never run as hooks.
        let holds_objects = matches!(id.class(), Class::Crd | Class::Namespace);
        if runs && !holds_objects {
            return self.hooks.push(PackedDraft::new(object.into())?);
        }
        if serves_rollout && (runs || self.mode == Hooks::Flatten) {
            if hook::has_generated_name(&object) {
                return Err(Problem::invalid(format!(
                    "{id} is a hook with only a generateName; set spec.hooks to Run"
                )));
            }
            return self.drafts.push(PackedDraft::new(object.into())?);
        }
        if self.mode == Hooks::Flatten || runs || !is_test {
            self.warnings.push(format!("{id} is left out: it is a Helm {} hook", clip(annotation, 200)));
        }
        Ok(())
    }
}
