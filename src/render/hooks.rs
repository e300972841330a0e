//! Finishing a revision's hooks, and marking the objects that they fill in.

use super::{Repeats, check_jobs, checks};
use crate::{
    api::InstallationSpec,
    manifest::{
        Class, Hook, Injection, Moment, ObjectId,
        kinds::ca_bundle,
        rendered::draft::{Draft, PackedDraft},
        text::limits::Meter,
    },
    problem::{Problem, Result},
};

/// Each is an entry in the inventory, which must fit in a Secret.
const MAX_HOOKS: usize = 500;

/// The hooks in the order in which they run.
pub fn declare(
    name: &str,
    spec: &InstallationSpec,
    drafts: Vec<PackedDraft>,
    repeats: &Repeats,
    meter: &Meter,
) -> Result<Vec<Hook>> {
    if drafts.len() > MAX_HOOKS {
        return Err(Problem::invalid(format!("more than {MAX_HOOKS} hooks, the limit for one installation")));
    }
    let (mut hooks, mut bytes) = (Vec::new(), 0);
    for packed in drafts {
        if matches!(packed.id.class(), Class::Crd | Class::Namespace) {
            return Err(Problem::invalid(format!("a patch has turned a hook into {}, which cannot be one", packed.id)));
        }
        let object = checks::declare(repeats.fold(&packed)?)?;
        bytes += object.size();
        meter.check_bytes(bytes)?;
        let mut hook = Hook::new(object);
        hooks.push((check_jobs::assign(&mut hook, name, spec), hook));
    }
    hooks.sort_by_cached_key(|(check, hook)| (*check, hook.order()));
    Ok(hooks.into_iter().map(|(_, hook)| hook).collect())
}

/// Takes a `caBundle` that nothing else is asked to fill in to be the work of the hooks that follow a rollout.
pub fn leave_ca_bundles_to(hooks: &[Hook], mut draft: Draft) -> Draft {
    let takes_one = matches!(ObjectId::of(&draft.body).class(), Class::Webhook | Class::ApiService | Class::Crd);
    let follows = || hooks.iter().flat_map(|hook| &hook.phases).any(|phase| phase.moment() == Moment::AfterRollout);
    if takes_one && follows() && !ca_bundle::has_injector(&draft.body) && !ca_bundle::unfilled(&draft.body).is_empty() {
        draft.injection.get_or_insert(Injection::FilledCaBundles);
    }
    draft
}
