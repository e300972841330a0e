//! What the revisions of a fleet's installations have in common is stored once, in packs that are named after their content.
//!
//! One pack has the CRDs, which are most of the bytes and seldom differ between clusters, and another the rest. What
//! depends on a Secret stays in the revision's own record. This is a stored format.

use super::{REVISION_TYPE, parts::Parts};
use crate::manifest::{Class, Declared, Digest, Hook, Revision, SecretFields};
use serde::{Deserialize, Serialize};
use std::borrow::Cow;

/// On a pack, and on a revision that has packs, with the fleet's name. On the latter, an annotation of this name has the
/// packs' stems, with commas between them.
pub const LABEL: &str = crate::api::names::SHARED;
/// That of a revision's own record, if it has packs.
pub const FORMAT: u32 = 2;
/// Compressed, less than this is smaller than the Secret around it.
const SMALLEST_BYTES: usize = 8 << 10;

#[derive(Serialize, Deserialize)]
pub struct Pack<'p> {
    objects: Vec<Cow<'p, Declared>>,
    hooks: Cow<'p, [Hook]>,
}

impl Pack<'_> {
    pub fn size(&self) -> usize {
        let hooks = self.hooks.iter().map(|hook| hook.object.size());
        self.objects.iter().map(|object| object.size()).chain(hooks).sum()
    }

    pub fn stem(&self, fleet: &str) -> String {
        let objects = self.objects.iter().map(|object| (&object.id, object.digest, &object.injection, &object.marks));
        format!("windlass.shared.{fleet}.{}", Digest::of(&(Vec::from_iter(objects), &self.hooks)))
    }

    pub fn add_to(self, revision: &mut Revision) {
        revision.objects.extend(self.objects.into_iter().map(Cow::into_owned));
        revision.objects.sort_by(|a, b| a.id.cmp(&b.id));
        revision.hooks.extend(self.hooks.into_owned());
    }
}

pub fn parts(stem: &str) -> Parts {
    Parts { stem: stem.into(), kind: REVISION_TYPE, key: "record" }
}

/// A revision without its packs, and those.
pub fn split(revision: &Revision) -> (Revision, Vec<Pack<'_>>) {
    let fields = revision.chart.as_ref().map(|chart| &chart.secret_fields);
    let is_secret = |object: &Declared| {
        // Where it is unknown what a Secret has touched, CRDs are too large to suspect.
        let is_touched = |fields: &SecretFields| {
            fields.all && object.id.class() != Class::Crd || fields.paths.contains_key(&SecretFields::key(&object.id))
        };
        object.id.class() == Class::Secret || fields.is_some_and(is_touched)
    };
    let (mut own, open): (Vec<&Declared>, Vec<_>) = revision.objects.iter().partition(|object| is_secret(object));
    let (crds, rest): (Vec<&Declared>, Vec<_>) = open.into_iter().partition(|object| object.id.class() == Class::Crd);
    // Hooks have an order, so they stay together.
    let open_hooks = if revision.hooks.iter().any(|hook| is_secret(&hook.object)) { &[][..] } else { &revision.hooks };
    let (mut packs, mut hooks) = (Vec::new(), &revision.hooks[..]);
    for (objects, its_hooks) in [(crds, &[][..]), (rest, open_hooks)] {
        let pack = Pack { objects: objects.iter().copied().map(Cow::Borrowed).collect(), hooks: its_hooks.into() };
        if pack.size() < SMALLEST_BYTES {
            own.extend(objects);
        } else {
            hooks = &hooks[its_hooks.len()..];
            packs.push(pack);
        }
    }
    own.sort_by_key(|object| &object.id);
    let Revision { id, queries, needs, package, properties, chart, objects: _, hooks: _, warnings: _ } = revision;
    let own = Revision {
        id: *id,
        objects: own.into_iter().cloned().collect(),
        hooks: hooks.into(),
        queries: queries.clone(),
        needs: needs.clone(),
        package: package.clone(),
        properties: properties.clone(),
        chart: chart.clone(),
        warnings: Vec::new(),
    };
    (own, packs)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::{Packed, record};
    use serde_json::{Value, json};

    /// The fixtures stand for records in users' clusters. Add new ones, and never edit them.
    #[test]
    fn a_stored_revision_opens_whole_with_its_pack_and_not_at_all_without() {
        let [whole, split] =
            [include_str!("../../tests/formats/revision-1.json"), include_str!("../../tests/formats/revision-2.json")]
                .map(|text| serde_json::from_str::<Value>(text).unwrap());
        let (own, pack) = (record::encode_as(2, &split["own"]["record"]), record::encode(&split["pack"]["record"]));
        let opened = Packed::stored(own.clone(), vec![pack]).decode().unwrap();
        assert_eq!(json!(opened), json!(record::decode::<Revision>(&record::encode(&whole["record"])).unwrap()));
        assert!(Packed::stored(own, Vec::new()).decode().is_err());
    }

    #[test]
    fn a_revision_comes_back_whole_from_its_packs_and_none_holds_a_secret() {
        let stored: Value = serde_json::from_str(include_str!("../../tests/formats/revision-1.json")).unwrap();
        let mut revision: Revision = record::decode(&record::encode(&stored["record"])).unwrap();
        let large = |api: &str, kind: &str| {
            let body =
                json!({"apiVersion": api, "kind": kind, "metadata": {"name": "large"}, "text": kind.repeat(2000)});
            Declared::new(&body, None)
        };
        let crd = large("apiextensions.k8s.io/v1", "CustomResourceDefinition");
        revision.objects.extend([crd, large("v1", "ConfigMap"), large("v1", "Secret")]);
        revision.objects.sort_by(|a, b| a.id.cmp(&b.id));
        let (mut own, packs) = split(&revision);
        assert_eq!(packs.len(), 2);
        for pack in packs {
            assert!(!json!(pack).to_string().contains("SecretSecret"));
            record::decode::<Pack>(&record::encode(&pack)).unwrap().add_to(&mut own);
        }
        assert_eq!(json!(own), json!(revision));
    }
}
