//! Choosing a chart's version from a range or a path, and telling of newer ones.

use super::{
    path::Upgrade,
    start::{self, running},
};
use crate::{
    api::HelmSource,
    apply::Direction,
    context::Follower,
    install::{access, installation::Installation},
    manifest::Digest,
    problem::{Problem, Result, some_of},
    store::Inventory,
    version::{self, Range},
};
use semver::Version;
use std::sync::Arc;

/// What status says about a chart's repository.
#[derive(Default)]
pub struct News {
    /// The newest version, if the spec does not take it.
    pub available: Option<String>,
    pub failure: Option<Problem>,
}

/// Returns where a stepped upgrade starts, and the versions from the next one up to the spec's. These are none if the spec
/// names one version, and no stops.
pub async fn choose(installation: &Installation, inventory: &Inventory) -> Result<(Option<String>, Vec<String>)> {
    let (from, follower) = follow(installation, inventory).await?;
    let versions = versions_ahead(installation, inventory, from.as_deref(), follower)?;
    Ok((from, versions))
}

fn versions_ahead(
    installation: &Installation,
    inventory: &Inventory,
    from: Option<&str>,
    follower: Option<Arc<Follower>>,
) -> Result<Vec<String>> {
    let Some(helm) = installation.spec().helm() else { return Ok(Vec::new()) };
    let target = match range_of(helm)?.zip(follower.as_ref()) {
        None if !helm.has_stops() => return Ok(Vec::new()),
        None => helm.version.clone(),
        Some((range, follower)) => match follower.versions() {
            Some(listed) => {
                pick(helm, &range, &acceptable(installation, inventory, &range, &listed), running(inventory, helm))?
            }
            None => last_choice(inventory, helm, &range).ok_or_else(|| follower.lack())?,
        },
    };
    let Some(upgrade) = from.and_then(|from| Upgrade::of(helm, from, &target)) else { return Ok(vec![target]) };
    let listed = match follower.filter(|_| upgrade.needs_listing()) {
        Some(follower) => follower.versions().ok_or_else(|| follower.lack())?,
        None => Arc::default(),
    };
    let mut path = upgrade.stops(&listed);
    let lacks_target = !listed.is_empty() && !listed.iter().any(|text| version::names(&target, text));
    // The listing may be minutes old.
    if lacks_target { Err(unlisted(helm, &target)) } else { upgrade.check(&path) }
        .inspect_err(|_| hurry(installation))?;
    path.push(target);
    Ok(path)
}

pub fn unlisted(helm: &HelmSource, version: &str) -> Problem {
    Problem::unavailable(format!("its repository lists no chart {} {version}", helm.chart))
}

/// After a restart, and while the repository is down, this stands, unless a pin has overruled it.
fn last_choice(inventory: &Inventory, helm: &HelmSource, range: &Range) -> Option<String> {
    let was_pinned = inventory.current.as_ref().is_some_and(|current| current.direction == Direction::Back)
        && inventory.abandoned.is_none();
    let pins = inventory.resolved.iter().filter(|_| !was_pinned).flat_map(|resolved| &resolved.sources);
    let chosen = pins.filter_map(|pin| pin.version.as_deref().filter(|version| pin.entry == entry(helm, version)));
    highest(range, chosen.chain(running(inventory, helm)))
}

/// For a command, which has no later pass in which to learn the versions.
pub async fn await_versions(installation: &Installation, inventory: &Inventory) -> Result<()> {
    let (from, follower) = follow(installation, inventory).await?;
    match follower.zip(installation.spec().helm()) {
        Some((follower, helm)) if is_range(helm) || lacks_stops(installation, helm, from.as_deref()) => {
            follower.listed().await
        }
        _ => Ok(()),
    }
}

/// `None` until the repository has been asked.
pub fn news(installation: &Installation, inventory: &Inventory) -> Option<News> {
    let follower = installation.memory.repository.lock().clone();
    let (Some(follower), Some(helm)) = (follower, installation.spec().helm()) else { return Some(News::default()) };
    let failure = follower.failure();
    let Some(listed) = follower.versions() else {
        return failure.is_some().then(|| News { available: installation.summary.status.available.clone(), failure });
    };
    let running = running(inventory, helm);
    let taken = match range_of(helm).ok()? {
        Some(range) => pick(helm, &range, &acceptable(installation, inventory, &range, &listed), running).ok(),
        None => Some(helm.version.clone()),
    };
    Some(News { available: newer(&listed, taken.as_deref()), failure })
}

pub fn unfollow(installation: &Installation) {
    installation.memory.repository.lock().take();
}

pub fn hurry(installation: &Installation) {
    installation.memory.repository.lock().iter().for_each(|follower| follower.hurry());
}

/// Returns the version that a stepped upgrade starts from, and the follower of the repository if that must be asked.
async fn follow(installation: &Installation, inventory: &Inventory) -> Result<(Option<String>, Option<Arc<Follower>>)> {
    let helm = installation.spec().helm();
    let from = match helm.filter(|helm| helm.has_stops()) {
        Some(helm) => start::version(installation, inventory, helm).await?,
        None => None,
    };
    // A fleet chooses for its installations.
    let is_free = installation.summary.release().is_none();
    match helm.filter(|helm| is_free && is_followed(helm) || lacks_stops(installation, helm, from.as_deref())) {
        Some(helm) => Ok((from, Some(follower_of(installation, helm).await?))),
        None => {
            unfollow(installation);
            Ok((from, None))
        }
    }
}

/// A fleet's release names the stops from the versions that it knows of. It cannot know one that Helm has installed.
fn lacks_stops(installation: &Installation, helm: &HelmSource, from: Option<&str>) -> bool {
    let are_named = installation.summary.release().is_some() && !helm.through.is_empty();
    let upgrade = from.and_then(|from| Upgrade::of(helm, from, &helm.version));
    upgrade.is_some_and(|upgrade| if are_named { upgrade.has_gap() } else { upgrade.needs_listing() })
}

async fn follower_of(installation: &Installation, helm: &HelmSource) -> Result<Arc<Follower>> {
    range_of(helm)?;
    let wish = installation.view.wish_for(helm)?;
    if let Some(follower) = installation.memory.repository.lock().clone().filter(|follower| follower.wish == wish) {
        return Ok(follower);
    }
    // Otherwise any author could have any Secret sent to a server of their own.
    if let Some(secret) = &helm.secret {
        access::demand_read(installation, "secrets", secret).await.inspect_err(|_| unfollow(installation))?;
    }
    Ok(installation.memory.repository.lock().insert(installation.view.follow(wish)).clone())
}

/// What `status.sources` knows one version of the chart by. New values do not resolve a registry's tag anew.
pub fn entry(helm: &HelmSource, version: &str) -> Digest {
    Digest::of(&(&helm.repository, &helm.chart, version))
}

/// The versions that the installations which require this one can live with, unless the range has none of them.
fn acceptable(installation: &Installation, inventory: &Inventory, range: &Range, listed: &[Box<str>]) -> Vec<Box<str>> {
    let wishes = installation.neighbours().ranges_on(&installation.as_peer(inventory), None);
    let fits = |text: &str| wishes.iter().all(|(_, wish)| version::satisfies(text, wish));
    let fitting = Vec::from_iter(listed.iter().filter(|text| fits(text)).cloned());
    let counts = installation.spec().version.is_none() && highest(range, fitting.iter().map(|text| &**text)).is_some();
    if counts { fitting } else { listed.into() }
}

pub fn is_followed(helm: &HelmSource) -> bool {
    is_range(helm) || helm.interval.is_some()
}

/// The newest version that is no pre-release, if it is past the one that is taken.
pub fn newer(listed: &[Box<str>], taken: Option<&str>) -> Option<String> {
    let newest = highest(&Range::parse("*").ok()?, listed.iter().map(|text| &**text));
    let is_past =
        |newest: Version| taken.and_then(version::parse).is_none_or(|old| newest.cmp_precedence(&old).is_gt());
    newest.filter(|newest| version::parse(newest).is_some_and(is_past))
}

fn is_range(helm: &HelmSource) -> bool {
    !version::is_exact(&helm.version)
}

pub fn range_of(helm: &HelmSource) -> Result<Option<Range>> {
    let range = is_range(helm).then(|| Range::parse(&helm.version)).transpose();
    range.map_err(|why| Problem::invalid(format!("chart {}: {why}, nor one version such as 1.4.0", helm.chart)))
}

/// The running version counts even if it has been withdrawn, so that a range never goes down by itself.
pub fn pick(helm: &HelmSource, range: &Range, listed: &[Box<str>], running: Option<&str>) -> Result<String> {
    // As for Helm, `1.4` is that very version if one is listed so.
    if listed.iter().any(|text| **text == helm.version) {
        return Ok(helm.version.clone());
    }
    // Only an index tells which of two builds of one version is the newer.
    let stands = |running: &&str| helm.is_in_registry() || !listed.iter().any(|text| **text == **running);
    highest(range, running.filter(stands).into_iter().chain(listed.iter().map(|text| &**text))).ok_or_else(|| {
        let mut newest = Vec::from_iter(listed);
        newest.sort_by_cached_key(|text| std::cmp::Reverse(version::parse(text)));
        Problem::unavailable(match some_of(newest, 5, ", ") {
            newest if newest.is_empty() => format!("its repository lists no chart {}", helm.chart),
            newest => format!("chart {} has no version in {:?}; it has {newest}", helm.chart, helm.version),
        })
    })
}

/// Of those that differ only in build metadata, the first counts.
fn highest<'v>(range: &Range, versions: impl Iterator<Item = &'v str>) -> Option<String> {
    let taken = versions.filter_map(|text| Some((version::parse(text).filter(|version| range.takes(version))?, text)));
    taken.min_by(|(a, _), (b, _)| b.cmp_precedence(a)).map(|(_, text)| text.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_takes_the_highest_match_and_never_goes_down_by_itself() {
        let listed = ["1.9.0", "v1.10.0", "1.11.0-rc.1", "2.0.0", "0.1.0+up10", "0.1.0+up9"].map(Box::from);
        for (range, running, expected) in [
            ("^1", None, "v1.10.0"),
            ("1.x", Some("1.9.0"), "v1.10.0"),
            (">=1.0.0-0 <2", None, "1.11.0-rc.1"),
            ("^1 || >=3.0.0-0", None, "v1.10.0"),
            ("^1", Some("1.12.0"), "1.12.0"),
            ("~1.9", Some("1.12.0"), "1.9.0"),
            ("0.x", Some("0.1.0+up9"), "0.1.0+up10"),
            ("0.x", Some("0.1.0+gone"), "0.1.0+gone"),
            (
                "^3",
                None,
                "chart w has no version in \"^3\"; it has 2.0.0, 1.11.0-rc.1, v1.10.0, 1.9.0, 0.1.0+up9, and 1 more",
            ),
        ] {
            let helm = HelmSource { chart: "w".into(), version: range.into(), ..HelmSource::default() };
            let picked = pick(&helm, &range_of(&helm).unwrap().unwrap(), &listed, running);
            assert_eq!(picked.unwrap_or_else(|problem| problem.message), expected, "{range}");
        }
    }
}
