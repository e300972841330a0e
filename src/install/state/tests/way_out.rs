//! Whatever has happened to an installation, each pass ends, and each failure and wait has a way out.

use super::*;
use crate::api::{Approval, DeletionPolicy, OnFailure};
use proptest::{prelude::*, sample::select};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Flaw {
    #[default]
    None,
    Refused,
    NeverReady,
    Hook(Moment),
}

/// An event, and the revision that it is about, if any.
type Event = (&'static str, u8);

const EVENTS: [&str; 22] = [
    "pass",
    "pass",
    "jobs",
    "jobs",
    "settle",
    "settle",
    "ask",
    "ask",
    "ask",
    "pin",
    "unpin",
    "manual",
    "approve",
    "onFailure",
    "rerender",
    "suspend",
    "retry",
    "hour",
    "restart",
    "lose",
    "rebuild",
    "dismantle",
];

/// A cluster in which each revision has one flaw or none, and the least that performs the actions on it.
#[derive(Default)]
struct World {
    spec: InstallationSpec,
    asked: u8,
    flaws: [Flaw; 5],
    inventory: Inventory,
    facts: Facts,
    /// By track.
    candidates: [Option<Candidate>; 2],
    now: Timestamp,
}

impl World {
    fn flaw(&self, revision: Option<RevisionId>) -> Flaw {
        (0..5)
            .find(|number| Some(id(*number)) == revision)
            .map_or(Flaw::Refused, |number| self.flaws[usize::from(number)])
    }

    fn wanted(&self) -> Candidate {
        self.spec.pin_revision.parse().map_or(forward(self.asked), |id| Candidate::new(id, Route::Pinned, None))
    }

    fn happen(&mut self, (event, number): Event) {
        let (spec, inventory) = (&mut self.spec, &self.inventory);
        match event {
            "pass" => return drop(self.pass(false)),
            "jobs" => return drop(self.pass(true)),
            "settle" => return (0..12).for_each(|_| drop(self.pass(true))),
            "hour" => return self.now += std::time::Duration::from_secs(3600),
            "ask" => self.asked = number,
            "pin" => spec.pin_revision = id(number).to_string(),
            "unpin" => spec.pin_revision.clear(),
            "manual" => spec.approval = Approval::Manual,
            "approve" => self.spec.approved_revision = self.wanted().id.to_string(),
            "onFailure" => spec.on_failure = if number == 0 { OnFailure::Stay } else { OnFailure::Rollback },
            "rerender" => spec.rerender.push('x'),
            "suspend" => spec.suspend = number == 0,
            "retry" => self.facts.retry.get_or_insert_default().push('x'),
            "rebuild" => self.inventory = start_afresh(inventory.clone()),
            "dismantle" => self.inventory = reinstate(give_up(inventory, Teardown::Rest)),
            "lose" => {
                let shown = |past: &crate::store::Past| json!({"revision": past.revision, "startedAt": "1970-01-01T00:00:00Z", "outcome": past.outcome, "appliedBefore": past.was_applied});
                let status = json!({"history": Value::from_iter(inventory.history.iter().map(shown)), "revision": inventory.last_applied});
                self.inventory = recall::recall(Inventory::default(), spec, &serde_json::from_value(status).unwrap());
            }
            _ => {}
        }
        (self.facts.wanted, self.facts.fallback) = Default::default();
    }

    /// Returns the action that ends it.
    fn pass(&mut self, jobs_end: bool) -> Action {
        self.facts.start_pass();
        for track in [Track::Wanted, Track::Fallback].into_iter().filter(|_| jobs_end) {
            let Some(candidate) = self.candidates[track as usize].clone().map(Box::new) else { continue };
            match self.facts[track] {
                Candidacy::Building => self.facts[track] = Candidacy::Built(candidate),
                Candidacy::Checking => self.facts[track] = self.checked(candidate),
                _ => {}
            }
        }
        for _ in 0..30 {
            match next_action(&self.spec, &self.inventory, &self.facts, self.now) {
                last @ (Action::Suspend | Action::Uninstall(_) | Action::Rest) => {
                    if fallback(&self.spec, &self.inventory, &self.facts, Timestamp::UNIX_EPOCH).is_none() {
                        self.facts.fallback = Candidacy::Unknown;
                    }
                    return last;
                }
                action => self.perform(action),
            }
        }
        panic!("the pass does not end");
    }

    fn checked(&self, candidate: Box<Candidate>) -> Candidacy {
        let problems = Vec::from_iter((self.flaw(Some(candidate.id)) == Flaw::Refused).then(|| Problem::invalid("no")));
        let hook_runs = vec![hook_run(HookPhase::PreUpgrade), hook_run(HookPhase::PostUpgrade)];
        let review = Review { revision: candidate.id, problems, hook_runs, ..review(&revision(0, &[("a", 1)])) };
        Candidacy::Checked(candidate, Box::new(review))
    }

    fn aim(&mut self, track: Track, candidate: Candidate) {
        self.facts[track] = Candidacy::Unbuilt(Some(Box::new(candidate.clone())));
        self.candidates[track as usize] = Some(candidate);
    }

    fn perform(&mut self, action: Action) {
        let (wanted, Self { spec, inventory, facts, now, .. }) = (self.wanted(), &mut *self);
        match action {
            Action::Open => facts.record = RecordState::Sound,
            Action::Retry => {
                *inventory = Inventory { retried: facts.retry.clone(), ..retry::retry(inventory, spec, None, *now) };
                (facts.wanted, facts.fallback) = Default::default();
            }
            Action::FinishHooks => facts.hooks = Try::Done,
            Action::Resolve => self.aim(Track::Wanted, wanted),
            Action::RollBack(id) => self.aim(Track::Fallback, Candidate::new(id, Route::Fallback, None)),
            Action::Build(track) => facts[track] = Candidacy::Building,
            Action::Check(track) => facts[track] = Candidacy::Checking,
            Action::Settle => {
                (*inventory, facts.wanted) = (settle(inventory, spec, &wanted), Candidacy::Settled(wanted.id))
            }
            Action::Hold(track, _) => facts[track] = Candidacy::Held,
            Action::Begin(track) => {
                let Candidacy::Checked(candidate, review) = &facts[track] else { panic!("it is not checked") };
                *inventory =
                    begin(inventory, candidate, &Revision { id: candidate.id, ..Revision::default() }, review, *now);
                facts.begun(track, candidate.id);
            }
            Action::Continue => {
                self.facts.steps = self.roll_out().map_or(Try::Done, |reason| Try::Stopped(Problem::new(reason, "no")))
            }
            Action::Repair(_) => facts.repair = Try::Done,
            Action::Abandon(abandoned) => *inventory = abandon(inventory, abandoned),
            other => panic!("nothing calls for {other:?}"),
        }
    }

    /// Returns why it stops. A hook takes two passes.
    fn roll_out(&mut self) -> Option<Reason> {
        let flaw = self.flaw(self.inventory.revision());
        for moment in [Moment::BeforeRollout, Moment::AfterRollout] {
            if (moment, flaw) == (Moment::AfterRollout, Flaw::NeverReady) {
                return Some(Reason::Progressing);
            }
            if self.inventory.hook_run(moment).is_some_and(|run| run.started.is_none()) {
                self.inventory = hooks::start(&self.inventory, moment, self.now);
                return Some(Reason::MigratingStorage);
            }
            if self.inventory.hooks_under_way() == Some(moment) {
                self.inventory = end_hook(&self.inventory, &self.spec, moment, flaw == Flaw::Hook(moment));
            }
            if self.inventory.hook_run(moment).and_then(HookRun::final_failure).is_some() {
                return Some(Reason::HookFailed);
            }
        }
        self.inventory = complete(&self.inventory);
        None
    }

    fn after(mut self, events: &[Event]) -> Self {
        events.iter().for_each(|event| self.happen(*event));
        self
    }

    fn runs(&self) -> Option<RevisionId> {
        self.inventory.revision().filter(|_| self.inventory.is_complete())
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn every_failure_and_wait_has_a_way_out(
        flaws in prop::array::uniform3(select(vec![Flaw::None, Flaw::Refused, Flaw::NeverReady, Flaw::Hook(Moment::BeforeRollout), Flaw::Hook(Moment::AfterRollout)])),
        history in prop::collection::vec((select(EVENTS.to_vec()), 0..4u8), 0..40),
    ) {
        let flaws = [Flaw::None, flaws[0], flaws[1], flaws[2], Flaw::None];
        let world = || World { flaws, ..World::default() }.after(&[("settle", 0)]).after(&history);

        // With no one's help, no failed revision stays under onFailure: Rollback.
        let left = world().after(&[("suspend", 1), ("onFailure", 1), ("settle", 0), ("hour", 0), ("settle", 0)]);
        let has_way_back = left.inventory.current.is_some() && left.inventory.last_applied.is_some();
        prop_assert!(left.runs().is_some() || !has_way_back, "{:?}", left.inventory);

        // A release that works takes over, with no retry.
        let mended = world().after(&[("suspend", 1), ("unpin", 0), ("ask", 4), ("approve", 0), ("settle", 0)]);
        prop_assert_eq!(mended.runs(), Some(id(4)));

        // Once the cause is gone, a retry brings what the spec asks for. A way back that has failed takes one of its own.
        let cured = World { flaws: Default::default(), ..world() };
        let retries = 1 + usize::from(retry::way_back_has_failed(&cured.inventory));
        let cured = cured.after(&[("suspend", 1), ("approve", 0), ("retry", 0), ("settle", 0)].repeat(retries));
        prop_assert_eq!(cured.runs(), Some(cured.wanted().id));

        let (mut deleted, departure) = (world(), Departure::Uninstall(DeletionPolicy::IfUnused));
        deleted.facts.departure = Some(departure);
        prop_assert_eq!(deleted.pass(false), Action::Uninstall(departure));
    }
}
