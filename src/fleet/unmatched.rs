//! `placement.unmatched: Uninstall`: clusters that have stopped matching go in the order and at the pace of the waves.

use super::{clusters::ClusterState, waves::WaveRules};
use jiff::{SignedDuration, Timestamp};
use std::collections::BTreeMap;

/// A label that is missing for less than this is taken for an accident.
const PATIENCE: SignedDuration = SignedDuration::from_mins(5);

/// It is kept in memory, so after a restart each wait begins anew.
#[derive(Default)]
pub struct Unmatched {
    /// Since when each cluster has not matched.
    since: BTreeMap<String, Timestamp>,
    /// By the index of a wave, when the soak ends that follows its last uninstall.
    soaks: BTreeMap<usize, Timestamp>,
}

impl Unmatched {
    /// Dismisses the clusters whose turn it is. `wave_of` gives the wave of one that may go at all. Returns when to look again.
    pub fn dismiss(
        &mut self,
        clusters: &mut [ClusterState],
        waves: &[WaveRules],
        wave_of: impl Fn(&str) -> Option<usize>,
        now: Timestamp,
    ) -> Option<Timestamp> {
        let is_going = |one: &ClusterState| one.child.as_ref().is_some_and(|child| child.deleting) || one.dismissed;
        let leaving = clusters.iter_mut().filter(|one| !one.placed && (one.is_unplaced() || is_going(one)));
        let mut leaving = Vec::from_iter(leaving.filter_map(|one| Some((wave_of(&one.cluster)?, one))));
        let since = |one: &ClusterState| (one.cluster.clone(), self.since.get(&one.cluster).copied().unwrap_or(now));
        self.since = leaving.iter().map(|(_, one)| since(one)).collect();
        let first = leaving.iter().map(|(wave, _)| *wave).min()?;
        leaving.retain(|(wave, _)| *wave == first);
        let rules = waves.get(first).filter(|rules| !rules.is_manual)?;
        let soaked = self.soaks.range(..first).map(|(_, end)| *end).max().unwrap_or(Timestamp::MIN);
        let due = |one: &ClusterState| (self.since[&one.cluster] + PATIENCE).max(soaked);
        let places = rules.max_concurrent.saturating_sub(leaving.iter().filter(|(_, one)| is_going(one)).count());
        for (_, one) in leaving.iter_mut().filter(|(_, one)| !is_going(one) && due(one) <= now).take(places) {
            one.dismissed = true;
        }
        let next = leaving.iter().map(|(_, one)| due(one)).filter(|due| *due > now).min();
        if leaving.iter().any(|(_, one)| is_going(one)) {
            self.soaks.insert(first, now.checked_add(rules.soak).unwrap_or(Timestamp::MAX));
        }
        next.into_iter().chain(self.soaks.values().copied().filter(|end| *end > now)).min()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fleet::clusters::Child;
    use std::time::Duration;

    #[test]
    fn clusters_go_after_five_minutes_wave_by_wave_and_never_past_an_approval() {
        let wave = |soak, is_manual| WaveRules {
            max_failures: Default::default(),
            name: String::new(),
            max_concurrent: 1,
            soak: Duration::from_secs(soak),
            is_manual,
            is_approved: true,
        };
        let (waves, mut unmatched) =
            ([wave(3600, false), wave(0, false), wave(0, true), wave(0, false)], Unmatched::default());
        for (second, present, expected) in [
            (0, "0a 1b 1c 2d 3e", ""),
            (299, "0a 1b 1c 2d 3e", ""),
            (300, "0a 1b 1c 2d 3e", "0a"),
            (301, "1b 1c 2d 3e", ""),
            (3900, "1b 1c 2d 3e", "1b"),
            (3901, "1c 2d 3e", "1c"),
            (9000, "2d 3e", ""),
            (9001, "0a", ""),
        ] {
            let state = |name: &str| ClusterState {
                cluster: name.into(),
                child: Some(Child::default()),
                ..ClusterState::default()
            };
            let mut clusters = Vec::from_iter(present.split(' ').map(state));
            unmatched.dismiss(
                &mut clusters,
                &waves,
                |name| name[..1].parse().ok(),
                Timestamp::from_second(second).unwrap(),
            );
            assert_eq!(
                String::from_iter(clusters.into_iter().filter(|one| one.dismissed).map(|one| one.cluster)),
                expected,
                "{second}"
            );
        }
    }
}
