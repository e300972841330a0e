//! Applying `spec.patches`. Each operation is measured before it runs, because one `copy` can double an object.

use super::merge;
use crate::{
    api::{Patch, Target},
    manifest::{
        Json, ObjectId,
        kinds::selector,
        rendered::draft::{Draft, Drafts, PackedDraft},
        text::limits::{BULK_PER_STEP, Meter, Size},
    },
    problem::{Problem, Result},
};
use json_patch::{PatchOperation, jsonptr::Pointer};
use kube::core::{Selector, SelectorExt};
use serde::Deserialize;
use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet};

/// Targets select objects as they were before any patch.
pub fn apply<'m>(patches: &[Patch], objects: &mut Drafts<'m>, hooks: &mut Drafts<'m>) -> Result<()> {
    let meter = objects.meter;
    let about = |index: usize| move |problem: Problem| problem.about(format_args!("patches[{index}]"));
    let decoded = patches.iter().enumerate().map(|(index, patch)| Decoded::of(patch).map_err(about(index)));
    let decoded = decoded.collect::<Result<Vec<_>>>()?;
    meter.count_patch_steps(patches.len() * (objects.iter().count() + hooks.iter().count()))?;
    let mut unmatched = BTreeSet::from_iter((0..patches.len()).filter(|index| !patches[*index].optional));
    let is_target = |packed: &PackedDraft| decoded.iter().any(|one| packed.id.matches(&one.target));
    let mut patch_one = |Draft { body, .. }: &mut Draft| {
        let labels = body["metadata"]["labels"].fields().map(|(key, value)| (key.clone(), value.text().into()));
        let (id, labels) = (ObjectId::of(body), BTreeMap::from_iter(labels));
        let mut patcher = Patcher { size: Size::of(body), body, meter };
        for (index, one) in decoded.iter().enumerate() {
            if id.matches(&one.target) && one.selector.matches(&labels) {
                unmatched.remove(&index);
                patcher.apply(one).map_err(|problem| about(index)(problem.about(&id)))?;
            }
        }
        Ok(())
    };
    objects.edit(is_target, &mut patch_one)?;
    hooks.edit(is_target, &mut patch_one)?;
    unmatched.first().map_or(Ok(()), |index| {
        let target = json!(patches[*index].target);
        Err(about(*index)(Problem::invalid(format!("the target {target} matches no rendered object"))))
    })
}

struct Decoded<'p> {
    target: Target,
    selector: Selector,
    operations: Vec<PatchOperation>,
    merge: Option<&'p Value>,
}

impl<'p> Decoded<'p> {
    fn of(Patch { target, patch, merge, .. }: &'p Patch) -> Result<Self> {
        if !patch.is_empty() && merge.is_some() {
            return Err(Problem::invalid("give either patch or merge, not both"));
        }
        let selector =
            target.label_selector.as_deref().filter(|text| !text.is_empty()).map(selector::parse).transpose();
        let operations = patch.iter().map(PatchOperation::deserialize).collect::<Result<_, _>>();
        Ok(Self {
            target: target.without_labels(),
            selector: selector.map_err(|why| Problem::invalid(format!("labelSelector: {why}")))?.unwrap_or_default(),
            operations: operations.map_err(|error| Problem::invalid(error.to_string()))?,
            merge: merge.as_ref(),
        })
    }
}

/// Keeps one object within the limits for a document. Those for an object apply after its last patch.
struct Patcher<'a> {
    body: &'a mut Value,
    /// At least the body's size: what operations remove is not subtracted.
    size: Size,
    meter: &'a Meter,
}

impl Patcher<'_> {
    fn apply(&mut self, patch: &Decoded) -> Result<()> {
        if let Some(part) = patch.merge {
            let size = Size::of(part);
            self.meter.count_patch_steps(size.steps())?;
            self.grow(size)?;
            merge::merge(self.body, part, self.meter)?;
        }
        for (index, operation) in patch.operations.iter().enumerate() {
            self.admit(operation)?;
            json_patch::patch_unsafe(self.body, std::slice::from_ref(operation)).map_err(|mut error| {
                error.operation = index;
                Problem::invalid(error.to_string())
            })?;
        }
        Ok(())
    }

    fn admit(&mut self, operation: &PatchOperation) -> Result<()> {
        let at = |pointer: &Pointer| self.body.pointer(pointer.as_str()).unwrap_or(&Value::Null);
        let (value, from) = match operation {
            PatchOperation::Add(add) => (&add.value, None),
            PatchOperation::Replace(replace) => (&replace.value, None),
            PatchOperation::Test(test) => (&test.value, None),
            PatchOperation::Copy(copy) => (at(&copy.from), Some(&*copy.from)),
            PatchOperation::Move(moved) => (at(&moved.from), Some(&*moved.from)),
            PatchOperation::Remove(_) => (&Value::Null, None),
        };
        let (path, size) = (operation.path(), Size::of(value));
        // Adding to a list, or removing from it, shifts its items.
        let bulk = |pointer: &Pointer| pointer.len() + pointer.parent().map_or(0, |parent| at(parent).items().len());
        self.meter.count_patch_steps(size.values + (size.bytes + bulk(path) + from.map_or(0, bulk)) / BULK_PER_STEP)?;
        let placed = Size { depth: path.count() + size.depth, ..Size::scalar(path.as_str()) };
        match operation {
            PatchOperation::Remove(_) | PatchOperation::Test(_) => Ok(()),
            PatchOperation::Move(_) => self.grow(placed),
            _ => self.grow(placed + size),
        }
    }

    fn grow(&mut self, by: Size) -> Result<()> {
        if (self.size + by).check_document().is_err() {
            self.size = Size::of(self.body);
            self.meter.count_patch_steps(self.size.values)?;
        }
        self.size = self.size + by;
        Ok(self.size.check_document()?)
    }
}
