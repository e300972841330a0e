//! The objects that a spec and its sources declare, as they are written.

use super::{Drafts, Packed, normalize};
use crate::{
    api::InstallationSpec,
    manifest::{
        Class, ObjectId,
        files::{self, Reader},
        limits::Meter,
    },
    problem::{Problem, Result, clip},
    source::{Content, no_object},
};
use serde_json::Value;

/// Refuses a source without objects: an upgrade to it would prune whatever the source held before.
pub fn objects<'m>(
    spec: &InstallationSpec,
    contents: &[Content],
    meter: &'m Meter,
    warnings: &mut Vec<String>,
) -> Result<Drafts<'m>> {
    let mut gathered = Gathered { drafts: Drafts::new(meter), seen: 0, warnings };
    let mut reader = Reader::new(contents.iter().flat_map(Content::files), meter);
    for content in contents {
        let before = gathered.seen;
        for file in content.files() {
            reader.read(file, &mut |object| gathered.add(object))?;
        }
        if gathered.seen == before {
            return Err(no_object(content.origin()));
        }
    }
    let mut reader = Some(reader);
    gathered
        .drafts
        .edit(Packed::is_csv, |csv| reader.take().map_or(Ok(()), |reader| reader.annotate(&mut csv.body)))?;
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
    if gathered.seen > spec.crds.len() && gathered.drafts.iter().count() <= spec.crds.len() {
        return Err(Problem::invalid("the sources hold no object but Helm hooks that are left out"));
    }
    Ok(gathered.drafts)
}

struct Gathered<'m, 'w> {
    drafts: Drafts<'m>,
    /// Counts the objects that are left out too.
    seen: usize,
    warnings: &'w mut Vec<String>,
}

impl Gathered<'_, '_> {
    fn add_document(&mut self, document: &Value) -> Result<()> {
        files::flatten(document.clone(), &mut |object| self.add(object))
    }

    fn add(&mut self, object: Value) -> Result<()> {
        self.seen += 1;
        files::check_count(self.seen)?;
        let Some(hook) = normalize::excluded_hook(&object) else {
            return self.drafts.push(Packed::new(object.into())?);
        };
        self.warnings.push(format!("{} is left out: it is a Helm {} hook", ObjectId::of(&object), clip(hook, 200)));
        Ok(())
    }
}
