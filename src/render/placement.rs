//! Normalizing each object, and giving it its namespace.

use super::normalize;
use crate::{
    manifest::{
        Digest, Json, ObjectId,
        rendered::draft::{Drafts, PackedDraft, kind_key},
    },
    problem::{Problem, Result},
};
use std::collections::{BTreeMap, BTreeSet, btree_map::Entry};

/// Refuses an object that is declared in two ways. Hooks may share a name, with each other and with an object.
pub fn settle(
    drafts: Drafts<'_>,
    hooks: Drafts<'_>,
    namespace: &str,
) -> Result<(BTreeMap<ObjectId, PackedDraft>, Vec<PackedDraft>)> {
    let cluster_kinds: BTreeSet<Digest> = drafts.iter().filter_map(|packed| packed.cluster_kind).collect();
    let (meter, mut objects, mut bytes) = (drafts.meter, BTreeMap::new(), 0);
    let mut place = |packed: PackedDraft| {
        let (id, mut draft) = (&packed.id, packed.open()?);
        // Another operator's kind is taken to be namespaced until the cluster says otherwise.
        let declared_cluster_scoped = || cluster_kinds.contains(&kind_key(&id.group, &id.kind));
        if id.built_in_cluster_scoped().unwrap_or_else(declared_cluster_scoped) {
            draft.body.remove_at("/metadata", "namespace");
        } else if id.namespace.is_empty() {
            draft.body.put(&["metadata", "namespace"], namespace);
        }
        normalize::object(id, &mut draft.body).map_err(|problem| problem.about(id))?;
        let settled = PackedDraft::new(draft)?;
        bytes += settled.len();
        meter.check_bytes(bytes).map(|()| settled)
    };
    for packed in drafts {
        let settled = place(packed)?;
        match objects.entry(settled.id.clone()) {
            Entry::Vacant(vacant) => drop(vacant.insert(settled)),
            Entry::Occupied(first) if first.get().has_body_of(&settled) => {}
            Entry::Occupied(first) => {
                return Err(Problem::invalid(format!("{} is declared twice, with different content", first.key())));
            }
        }
    }
    Ok((objects, hooks.into_iter().map(place).collect::<Result<_>>()?))
}
