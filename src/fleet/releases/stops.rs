//! The stops of a fleet's stepped upgrade. The release fixes them, so that the last wave walks the path that the first did.

use crate::{
    api::HelmSource,
    context::Follower,
    fleet::{FleetStore, children},
    install::{
        ranges,
        resolve::versions::{path::Upgrade, start},
    },
    manifest::Digest,
    problem::Result,
    version,
};

/// A choice holds for one target, and one way of getting there.
pub fn key(helm: &HelmSource) -> String {
    format!("stops {}", Digest::of(&(&helm.repository, &helm.chart, &helm.version, helm.steps, &helm.through)))
}

/// The stops from the lowest version that a cluster runs up to the one that was taken from `range`. Those that are `known`
/// stay, or the release would change as it spreads. A cluster whose path has a gap says so itself.
pub fn choose(
    store: &FleetStore,
    helm: &HelmSource,
    range: &str,
    follower: Option<&Follower>,
    known: Option<&String>,
) -> Result<Vec<String>> {
    let mut stops = Vec::from_iter(known.iter().flat_map(|known| known.split(' ')).map(String::from));
    let running = children::of(&store.context, &store.fleet).into_values().filter_map(|(name, _)| {
        let inventory = store.context.store.inventory(&name).ok()?;
        start::running(&inventory, helm).map(String::from)
    });
    let named = HelmSource { version: range.into(), through: [&helm.through[..], &stops].concat(), ..helm.clone() };
    let lowest = running.min_by_key(|text| version::parse(text));
    let Some(upgrade) = lowest.and_then(|lowest| Upgrade::of(&named, &lowest, &helm.version)) else { return Ok(stops) };
    let listed = follower.and_then(Follower::versions);
    if let Some(follower) = follower.filter(|_| listed.is_none() && known.is_none() && upgrade.needs_listing()) {
        return Err(follower.lack());
    }
    // A listing from before the target was published may lack stops too, and the release would change once they are known.
    let lacks_target = |listed: &[Box<str>]| !listed.iter().any(|text| version::names(&helm.version, text));
    if known.is_none() && upgrade.needs_listing() && listed.as_deref().is_some_and(lacks_target) {
        follower.inspect(|follower| follower.hurry());
        return Err(ranges::unlisted(helm, &helm.version));
    }
    stops.extend(upgrade.stops(&listed.unwrap_or_default()));
    stops.sort_by_cached_key(|stop| version::parse(stop));
    stops.dedup();
    Ok(stops)
}
