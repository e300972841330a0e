//! All plans of one command, as its output and its exit status.

use super::{
    changes::Length,
    fleets::FleetPlan,
    json,
    planner::{Planned, Unplanned},
    releases, text,
};
use crate::{
    cli::shell::{Format, output},
    installer::plan::ReleasePlan,
    problem::{Problem, Result},
};
use serde_json::json;
use std::{collections::BTreeSet, process::ExitCode};

const WOULD_CHANGE: u8 = 3;

#[derive(Default)]
pub struct Report {
    /// With those of the fleets.
    pub installations: Vec<Planned>,
    pub fleets: Vec<FleetPlan>,
    pub releases: Vec<ReleasePlan>,
    pub unplanned: Vec<Unplanned>,
}

impl Report {
    /// Keeps the failures, and returns the plans.
    pub fn sift<T>(&mut self, outcomes: Vec<Result<T, Unplanned>>) -> Vec<T> {
        outcomes
            .into_iter()
            .filter_map(|outcome| outcome.map_err(|failure| self.unplanned.push(failure)).ok())
            .collect()
    }

    pub fn print(&self, format: Format, length: Length) -> Result<()> {
        let Self { fleets, releases, unplanned, .. } = self;
        let (planned, mut told) = (Vec::from_iter(&self.installations), BTreeSet::new());
        let of_releases = releases.iter().flat_map(|one| {
            one.review
                .warnings
                .iter()
                .map(|warning| output::printable(&one.secrets.hide(&format!("{}: {warning}", one.name))))
        });
        let mut warnings = Vec::from_iter(planned.iter().flat_map(|one| one.warnings()).chain(of_releases));
        warnings.retain(|warning| told.insert(warning.clone()));
        warnings.iter().for_each(|warning| output::warn(warning));
        if format == Format::Text {
            let single = planned.iter().filter(|one| !fleets.iter().any(|fleet| fleet.has(&one.name)));
            let mut texts = Vec::from_iter(single.map(|one| text::plan(one, length)));
            texts.extend(fleets.iter().map(|fleet| fleet.text(&planned, length)));
            texts.extend(releases.iter().map(|one| releases::text(one, length)));
            return output::show(&texts.join("\n"));
        }
        let plans = planned.iter().map(|one| json::plan(one)).chain(releases.iter().map(releases::json));
        let mut all = json!({"installations": Vec::from_iter(plans)});
        if !fleets.is_empty() {
            all["fleets"] = fleets.iter().map(|fleet| fleet.json(&planned)).collect();
        }
        if !warnings.is_empty() {
            all["warnings"] = json!(warnings);
        }
        if !unplanned.is_empty() {
            all["errors"] = json!(unplanned);
        }
        output::json(&all)
    }

    pub fn verdict(&self, tells_of_changes: bool) -> Result<ExitCode> {
        let mut refusals = Vec::from_iter(self.installations.iter().filter_map(Planned::refusal));
        refusals.extend(self.releases.iter().filter_map(releases::refusal));
        refusals.extend(self.unplanned.iter().map(Unplanned::to_string));
        if !refusals.is_empty() {
            return Err(Problem::invalid(refusals.join("\n")));
        }
        let would_change = self.installations.iter().any(Planned::changes_something)
            || self.fleets.iter().any(|fleet| fleet.edits_spec)
            || self.releases.iter().any(|one| one.review.may_change_something());
        Ok(if tells_of_changes && would_change { WOULD_CHANGE.into() } else { ExitCode::SUCCESS })
    }
}
