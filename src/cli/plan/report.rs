//! All plans of one command, as its output and its exit status.

use super::{
    fleets::FleetPlan,
    planner::{Planned, Unplanned},
    releases,
    show::{
        changes::Length,
        json, markdown,
        summary::{self, Section},
    },
};
use crate::{
    cli::shell::{layout, output},
    installer::plan::ReleasePlan,
    problem::{Problem, Result},
};
use serde_json::{Value, json};
use std::{collections::BTreeSet, process::ExitCode};

const WOULD_CHANGE: u8 = 3;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Form {
    Text,
    Json,
    Markdown,
}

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

    pub fn print(&self, form: Form, length: Length) -> Result<()> {
        let warnings = self.warnings();
        let printed = match form {
            Form::Text => output::show(&summary::text(&self.sections(length))),
            Form::Markdown => output::print(&markdown::of(&self.sections(length), &self.refusals(), &warnings)),
            Form::Json => output::json(&self.json(&warnings)),
        };
        warnings.iter().for_each(|warning| output::warn(&layout::printable(warning)));
        printed
    }

    fn warnings(&self) -> Vec<String> {
        let of_releases = self.releases.iter().flat_map(|one| {
            one.review.warnings.iter().map(|warning| one.secrets.hide(&format!("{}: {warning}", one.name)))
        });
        let of_installations = self.installations.iter().flat_map(|one| {
            let fleet = self.fleets.iter().find(|fleet| fleet.has(&one.name));
            let name = fleet.map_or(&one.name, |fleet| &fleet.name);
            let lead =
                if self.installations.len() + self.releases.len() > 1 { format!("{name}: ") } else { String::new() };
            one.warnings().into_iter().map(move |warning| lead.clone() + &warning)
        });
        let (all, mut told) = (of_installations.chain(of_releases), BTreeSet::new());
        all.filter(|warning| told.insert(warning.clone())).collect()
    }

    /// The gravest first, and otherwise in the order of the input.
    fn sections(&self, length: Length) -> Vec<Section> {
        let planned = Vec::from_iter(&self.installations);
        let single = planned.iter().filter(|one| !self.fleets.iter().any(|fleet| fleet.has(&one.name)));
        let mut sections = Vec::from_iter(self.unplanned.iter().map(Section::of_unplanned));
        sections.extend(single.map(|one| Section::of_installation(one, length)));
        sections.extend(self.fleets.iter().map(|fleet| fleet.section(&planned, length)));
        sections.extend(self.releases.iter().map(|one| Section::of_release(one, length)));
        sections.sort_by_key(|section| section.effect);
        sections
    }

    fn json(&self, warnings: &[String]) -> Value {
        let (Self { fleets, releases, unplanned, .. }, planned) = (self, Vec::from_iter(&self.installations));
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
        all
    }

    fn refusals(&self) -> Vec<String> {
        let mut refusals = Vec::from_iter(self.installations.iter().filter_map(Planned::refusal));
        refusals.extend(self.releases.iter().filter_map(releases::refusal));
        refusals.extend(self.unplanned.iter().map(Unplanned::to_string));
        refusals
    }

    pub fn verdict(&self, tells_of_changes: bool) -> Result<ExitCode> {
        let refusals = self.refusals();
        if !refusals.is_empty() {
            return Err(Problem::invalid(refusals.join("\n")));
        }
        let would_change = self.installations.iter().any(Planned::changes_something)
            || self.fleets.iter().any(|fleet| fleet.edits_spec)
            || self.releases.iter().any(|one| one.review.may_change_something());
        Ok(if tells_of_changes && would_change { WOULD_CHANGE.into() } else { ExitCode::SUCCESS })
    }
}
