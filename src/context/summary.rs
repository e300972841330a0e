//! What is kept in memory of each installation.

use crate::{
    api::{InstallationSpec, InstallationStatus, Phase, Reason, ReleaseRef, is_degraded, names, ready_condition},
    manifest::{
        Digest, Json,
        text::{json_text, limits::Size},
    },
    render,
    resources::{self, Meta},
    version,
};
use serde_json::Value;
use std::sync::Arc;

/// A map with one short key is three values, and takes 650 bytes.
const BYTES_PER_VALUE: usize = 220;
/// The largest spec, in values and bytes of text together, that is kept whole until status has caught up with it.
const MAX_FRESH_SIZE: usize = 8 << 10;

/// An installation without the parts that can be as large as a release.
#[derive(Clone, Debug)]
pub struct Summary {
    pub meta: Meta,
    /// Without `crds`, `controllers`, `pods`, `images`, `patches`, the checks' Jobs and the inline objects, and with a digest in place of a chart's `values`.
    pub spec: InstallationSpec,
    /// The whole spec, while it is small and new, which saves its first build a request. It is MessagePack, since a
    /// float can change on each way through JSON, and the revision's digest with it.
    pub fresh_spec: Option<Arc<[u8]>>,
    /// The digest of the fields that shape objects, those included.
    pub shape: Digest,
    /// Why the spec cannot be decoded, in which case `spec` is empty.
    pub undecodable: Option<String>,
    /// The limit that the spec exceeds, in which case `spec` lacks its large fields.
    pub excess: Option<String>,
    /// About how many bytes the whole spec takes once it is parsed.
    pub parsed_size: usize,
    pub status: InstallationStatus,
}

impl Summary {
    pub fn of(mut object: Value) -> Self {
        let meta = Meta::of(&object);
        resources::restore_nulls(&mut object);
        let excess = object[json_text::EXCESS].as_str().map(String::from);
        let size = Size::of(&object["spec"]);
        let status: InstallationStatus =
            object.remove_at("", "status").and_then(|status| serde_json::from_value(status).ok()).unwrap_or_default();
        let is_fresh = status.observed_generation != meta.generation && excess.is_none();
        let fresh_spec = (is_fresh && size.bytes + size.values <= MAX_FRESH_SIZE)
            .then(|| rmp_serde::to_vec(&object["spec"]).ok().map(Arc::from))
            .flatten();
        let decoded = resources::decode::<InstallationSpec>(object.remove_at("", "spec").unwrap_or_default());
        let (undecodable, mut spec) = (decoded.as_ref().err().cloned(), decoded.unwrap_or_default());
        // What is left of a spec past the limits must not pass for the one that ran before.
        let shape = if excess.is_some() { Digest::default() } else { render::shape(&spec) };
        (spec.crds, spec.controllers, spec.pods, spec.images, spec.patches) = Default::default();
        spec.rbac.iter_mut().for_each(|rbac| rbac.rules = Vec::new());
        spec.checks.iter_mut().for_each(|check| check.job = None);
        spec.sources.retain(|source| source.inline.is_none());
        for helm in spec.sources.iter_mut().filter_map(|source| source.helm.as_mut()) {
            helm.values = helm.values.as_ref().map(|values| Digest::of(values).to_string().into());
        }
        spec.sources.shrink_to_fit();
        let parsed_size = size.bytes + size.values * BYTES_PER_VALUE;
        Self { meta, spec, fresh_spec, shape, undecodable, excess, parsed_size, status }
    }

    /// Only a cluster admin may name a cluster, so no other author can pose as a fleet's child.
    pub fn fleet(&self) -> Option<&str> {
        self.meta.labels.get(names::FLEET).filter(|_| self.spec.cluster.is_some()).map(String::as_str)
    }

    /// Likewise, no other author can have a fleet's copies read.
    pub fn release(&self) -> Option<&ReleaseRef> {
        self.spec.release.as_deref().filter(|_| self.spec.cluster.is_some())
    }

    /// The phase, if the status describes the present spec.
    pub fn phase(&self) -> Option<Phase> {
        self.status.phase.filter(|_| self.status.observed_generation == self.meta.generation)
    }

    /// Whether its operator can be relied on. A wait for a window may last for days with nothing wrong, and so may one for
    /// the approval of a version that a range has brought.
    pub fn is_running(&self) -> bool {
        let follows_range = || self.spec.helm().is_some_and(|helm| !version::is_exact(&helm.version));
        let is_offered =
            self.phase() == Some(Phase::AwaitingApproval) && self.status.revision.is_some() && follows_range();
        self.phase() == Some(Phase::Ready) || (self.awaits_window() || is_offered) && !is_degraded(&self.status)
    }

    pub fn awaits_window(&self) -> bool {
        self.phase().is_some() && self.reason() == Some(&Reason::OutsideWindow.to_string())
    }

    pub fn reason(&self) -> Option<&str> {
        ready_condition(&self.status.conditions).map(|condition| condition.reason.as_str())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn a_spec_is_kept_whole_only_while_it_is_small_and_new() {
        for (observed, length, expected) in [(1, 10, true), (2, 10, false), (1, MAX_FRESH_SIZE, false)] {
            let spec = json!({"sources": [{"inline": [{"data": "x".repeat(length), "float": 2e-28}]}]});
            let object =
                json!({"metadata": {"generation": 2}, "spec": spec, "status": {"observedGeneration": observed}});
            let kept = Summary::of(object).fresh_spec.map(|bytes| rmp_serde::from_slice::<Value>(&bytes).unwrap());
            assert_eq!(kept, expected.then_some(spec), "{observed}, {length}");
        }
    }
}
