//! Choosing the bundle for a `package` source.

use crate::{
    api::PackageSource,
    context::Peer,
    install::{installation::Installation, sharing::requirements::find_api},
    manifest::Need,
    olm::solver::{self, Choice, Neighbour, SolverRequest},
    problem::Result,
    store::Inventory,
};
use jiff::Timestamp;
use std::collections::BTreeSet;

/// Picks the bundle to run. The solver is run again whenever an API that it looked for turns out to be served.
pub async fn choose(installation: &Installation, wanted: &PackageSource, inventory: &Inventory) -> Result<Choice> {
    let catalogs = installation.view.catalogs();
    let (mut request, mut looked_up) = (request(installation, wanted, inventory), BTreeSet::new());
    loop {
        let (choice, sought) = tokio::task::block_in_place(|| solver::choose(&request, &catalogs));
        let known = request.served.len();
        for need in sought {
            if let Need::Api { group, version, kind } = &need
                && looked_up.insert(need.clone())
                && find_api(installation, group, version, kind).await?.is_some()
            {
                request.served.insert(need);
            }
        }
        if request.served.len() == known {
            return choice;
        }
    }
}

/// The solver's view of this installation and its cluster.
fn request<'r>(installation: &Installation, wanted: &'r PackageSource, inventory: &'r Inventory) -> SolverRequest<'r> {
    let neighbours = installation.neighbours();
    let timed_out = inventory.is_overdue(installation.spec().timeout(), Timestamp::now());
    let as_neighbour = |peer: &Peer| {
        Some(Neighbour {
            package: peer.package()?.to_owned(),
            installed: peer.inventory.package().cloned(),
            properties: peer.inventory.properties().unwrap_or_default(),
            source: peer.summary.spec.package().cloned(),
            needs: peer.inventory.needs().to_vec(),
            solution: peer.inventory.waiting.solution.clone(),
            installation: peer.name.clone(),
        })
    };
    let mut ranges = neighbours.ranges_on(&installation.as_peer(inventory), Some(&wanted.name));
    let release = installation.summary.release();
    ranges
        .extend(release.and_then(|release| Some((release.fleet.clone(), format!("<={}", release.highest.as_ref()?)))));
    SolverRequest {
        wanted,
        installed: inventory.package().filter(|package| package.name == wanted.name),
        may_move: inventory.is_complete() || timed_out,
        ranges,
        neighbours: neighbours
            .peers
            .iter()
            .filter(|peer| !peer.summary.meta.deleting)
            .filter_map(as_neighbour)
            .collect(),
        served: BTreeSet::new(),
    }
}
