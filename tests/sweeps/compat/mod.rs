//! Nothing released breaks: today's binary takes over what each release has stored.
//!
//! These tests see what a user sees: status, live objects and the audit log.

mod audit;
mod carry_on;
mod data;
mod kills;
mod marks;
mod stored;

use crate::support::*;
use audit::Audit;
use std::{
    path::{Path, PathBuf},
    process::Command,
    sync::OnceLock,
};
use stored::Stored;

struct Release {
    version: &'static str,
    built: OnceLock<PathBuf>,
}

static FIRST: Release = Release { version: "0.1.0", built: OnceLock::new() };
static SECOND: Release = Release { version: "0.2.0", built: OnceLock::new() };

impl Release {
    fn binary(&self) -> &Path {
        self.built
            .get_or_init(|| run(Command::new(project("scripts/released")).arg(self.version), "").ok().trim().into())
    }

    /// A stopped lab with this release's binary, on a new cluster with its CRDs.
    fn lab(&self, id: &str) -> Lab {
        let (binary, hub) = (self.binary(), Plane::bare());
        install_crds(&hub, &run(windlass_at(binary).arg("crds"), "").ok());
        let mut lab = Lab::stopped(hub, id);
        lab.program = binary.into();
        lab
    }
}

/// Gives a stopped lab today's binary and CRDs.
fn upgrade_windlass(lab: &mut Lab) {
    lab.program = PROGRAM.into();
    install_crds(&lab.plane, &std::fs::read_to_string(project("crds/windlass.yaml")).unwrap());
}

fn install_crds(plane: &Plane, crds: &str) {
    plane.kubectl(&["apply", "--server-side", "-f", "-"], crds).ok();
    for kind in ["cinst", "fleet", "member", "catalog"] {
        eventually(|| plane.request("GET", &path(kind), "", &Value::Null));
    }
}

#[test]
fn todays_binary_carries_on_from_0_1_0() {
    take_over(&FIRST);
}

#[test]
fn todays_binary_carries_on_from_0_2_0() {
    take_over(&SECOND);
}

#[test]
fn a_kill_after_each_write_loses_nothing_of_0_1_0() {
    take_over_between_kills(&FIRST);
}

#[test]
fn a_kill_after_each_write_loses_nothing_of_0_2_0() {
    take_over_between_kills(&SECOND);
}

fn take_over(release: &Release) {
    let mut stored = Stored::by(release);
    let audit = Audit::begin(&stored);
    stored.lab.start();
    carry_on::everything(&stored, &audit);
    carry_on::uninstall(&stored);
}

fn take_over_between_kills(release: &Release) {
    let mut stored = Stored::by(release);
    let audit = Audit::begin(&stored);
    let kills = kills::after_each_write(&stored.lab, || carry_on::everything(&stored, &audit));
    println!("{kills} kills");
    assert!(kills > 50, "only {kills} kills");
    stored.lab.start();
    carry_on::uninstall(&stored);
}
