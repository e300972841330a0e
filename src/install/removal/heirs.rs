//! The installations to which objects pass, when one is renamed or split.

use crate::{
    api::{Phase, Reason},
    context::Peer,
    install::installation::Installation,
    manifest::ObjectId,
    progress::Progress,
    runtime::subscriptions::Topic,
};
use derive_more::Deref;
use std::{sync::Arc, time::Duration};

/// How long a prune leaves for the rest of its commit to arrive, unless the uninstall's delay is shorter.
const PRUNE_DELAY: Duration = Duration::from_secs(2);
/// How long an installation in the same namespace is given to find out what it declares.
const PATIENCE: Duration = Duration::from_secs(60);

/// The other installations on the cluster that are there to stay.
#[derive(Default, Deref)]
pub struct Heirs(Vec<Peer>);

impl Heirs {
    pub fn of(installation: &Installation) -> Self {
        let mut peers = installation.view.all_on(&installation.engine.cluster);
        peers.retain(|peer| peer.name != *installation.name && !peer.summary.meta.deleting);
        for peer in &mut peers {
            if let Some(takes) = installation.assumed.takes(&peer.name) {
                Arc::make_mut(&mut peer.inventory).waiting.takes.extend_from_slice(takes);
            }
        }
        Self(peers)
    }

    pub fn of_object(&self, id: &ObjectId) -> Option<&Peer> {
        self.0.iter().find(|Peer { inventory, .. }| {
            let declares = inventory.entry(id).is_some_and(|entry| entry.digest().is_some() && !entry.is_borrowed());
            declares || inventory.waiting.takes.contains(id) || inventory.hook_objects.iter().any(|own| own.id == *id)
        })
    }
}

/// What must pass before objects are taken out, so that one commit can move them in either order. The removal has been
/// due for `elapsed`.
pub fn wait(installation: &Installation, elapsed: Duration) -> Progress {
    let (meta, spec) = (&installation.summary.meta, installation.spec());
    let delay = match installation.view.settings().uninstall_delay {
        delay if !meta.deleting => delay.min(PRUNE_DELAY),
        _ if meta.uninstalls_now => Duration::ZERO,
        delay => delay,
    };
    if elapsed < delay {
        installation.memory.wake_after(&installation.view.trigger, delay - elapsed);
        let delay = humantime::format_duration(delay);
        return Progress::waiting(format!("waiting {delay}, in case another installation takes the objects over"));
    }
    let mut neighbours = Heirs::of(installation).0;
    neighbours.retain(|peer| peer.summary.spec.namespace == spec.namespace);
    let is_successor = |peer: &Peer| {
        let has_passed_checks = peer.inventory.current.is_some()
            || [Reason::ApprovalRequired, Reason::OutsideWindow]
                .iter()
                .any(|held| peer.summary.reason() == Some(&held.to_string()));
        meta.deleting && !meta.uninstalls_now && installation.has_release_of(peer) && !has_passed_checks
    };
    let undecided = neighbours.iter().find(|peer| is_successor(peer) || elapsed < PATIENCE && is_deciding(peer));
    let Some(Peer { name, .. }) = undecided else { return Progress::DONE };
    installation.view.subscribe(Topic::Installation(name.clone()));
    Progress::waiting(format!(
        "waiting for the plan of installation {name}, which may take the objects over; if it is stuck, mend or delete it"
    ))
}

/// Whether its spec has yet to give a revision that has begun or is held.
fn is_deciding(Peer { summary, inventory, .. }: &Peer) -> bool {
    match summary.phase() {
        None => true,
        Some(Phase::Installing | Phase::Upgrading) => inventory.rollout().is_none(),
        Some(_) => summary.reason() == Some(&Reason::SourceUnavailable.to_string()),
    }
}
