//! The versions that a chart's upgrade goes through. They follow from the version that runs, so none of this is stored.

use crate::{
    api::{HelmSource, Reason, Steps},
    problem::{Problem, Result},
    version::{self, Range},
};
use semver::Version;
use std::collections::BTreeMap;

/// An upgrade of a chart to a higher version.
pub struct Upgrade<'u> {
    helm: &'u HelmSource,
    from: Version,
    to: Version,
}

impl<'u> Upgrade<'u> {
    pub fn of(helm: &'u HelmSource, from: &str, to: &str) -> Option<Self> {
        let (from, to) = version::parse(from).zip(version::parse(to))?;
        from.cmp_precedence(&to).is_lt().then_some(Self { helm, from, to })
    }

    /// The minor or the major that a version belongs to.
    fn line(&self, version: &Version) -> (u64, u64) {
        (version.major, if self.helm.steps == Some(Steps::Major) { 0 } else { version.minor })
    }

    fn inside<'v>(&self, texts: impl Iterator<Item = &'v str>) -> impl Iterator<Item = (Version, &'v str)> {
        let is_inside =
            |version: &Version| version.cmp_precedence(&self.from).is_gt() && version.cmp_precedence(&self.to).is_lt();
        texts.filter_map(move |text| Some((version::parse(text).filter(is_inside)?, text)))
    }

    /// Whether the repository may have a stop that `through` does not name.
    pub fn needs_listing(&self) -> bool {
        let leaves_major = self.helm.steps == Some(Steps::Minor) && self.from.major != self.to.major;
        leaves_major || self.has_gap()
    }

    /// Whether `through` alone leaves a minor or a major out.
    pub fn has_gap(&self) -> bool {
        self.check(&self.stops(&[])).is_err()
    }

    /// Those in `through`, and the highest of each other minor or major on the way, in ascending order.
    pub fn stops(&self, listed: &[Box<str>]) -> Vec<String> {
        let mut stops = BTreeMap::from_iter(self.inside(self.helm.through.iter().map(String::as_str)));
        let mut taken =
            Vec::from_iter([&self.from, &self.to].into_iter().chain(stops.keys()).map(|version| self.line(version)));
        let mut offered = Vec::from_iter(self.inside(listed.iter().map(|text| &**text)));
        offered.retain(|(version, _)| version.pre.is_empty() && self.helm.steps.is_some());
        // A range may rule a bad patch out.
        let range = Range::parse(&self.helm.version).ok();
        let is_taken = |version: &Version| range.as_ref().is_some_and(|range| range.takes(version));
        offered.sort_by(|(a, _), (b, _)| is_taken(b).cmp(&is_taken(a)).then(b.cmp_precedence(a)));
        for (version, text) in offered {
            if !taken.contains(&self.line(&version)) {
                taken.push(self.line(&version));
                stops.insert(version, text);
            }
        }
        stops.into_values().map(String::from).collect()
    }

    /// Refuses a path that leaves a minor or a major out.
    pub fn check(&self, stops: &[String]) -> Result<()> {
        let Some(steps) = self.helm.steps else { return Ok(()) };
        let stops = Vec::from_iter(stops.iter().filter_map(|stop| version::parse(stop)));
        let lines =
            Vec::from_iter([&self.from].into_iter().chain(&stops).chain([&self.to]).map(|version| self.line(version)));
        let missing = lines.array_windows().find_map(|&[(major, minor), next]| {
            let due = if next.0 == major { (major, minor.saturating_add(1)) } else { (major + 1, 0) };
            (next > due).then_some(due)
        });
        let Some((major, minor)) = missing else { return Ok(()) };
        let Self { helm: HelmSource { chart, .. }, from, to } = self;
        let line = if steps == Steps::Major { format!("{major}.x") } else { format!("{major}.{minor}.x") };
        let way_out =
            "have the repository offer one, or if upstream has none, name the stops in `through` in place of `steps`";
        Err(Problem::new(
            Reason::Unresolvable,
            format!("chart {chart} has no version {line} on the way from {from} to {to}; {way_out}"),
        ))
    }
}

/// A warning about a change of version that few operators support.
pub fn leap(from: &str, to: &str) -> Option<String> {
    let (old, new) = version::parse(from).zip(version::parse(to))?;
    match new.major.saturating_sub(old.major) {
        _ if new.cmp_precedence(&old).is_lt() => Some(format!("this is a downgrade, from {from} to {to}")),
        2.. => Some(format!("this skips major version {}, from {from} to {to}", old.major + 1)),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn each_minor_or_major_on_the_way_is_a_stop_at_its_highest_patch() {
        let listed = "1.9.0 1.9.5 1.10.2 v1.10.10 1.11.0 1.11.1-rc.1 1.12.1 2.0.3 2.1.0 3.0.0-rc.1 3.4.0 4.0.0 6.0.0";
        let listed = Vec::from_iter(listed.split(' ').map(Box::from));
        let (minor, major) = (json!({"steps": "Minor"}), json!({"steps": "Major"}));
        for (fields, from, to, needs_listing, expected) in [
            (&minor, "1.9.0", "1.12.1", true, "v1.10.10 1.11.0"),
            (&minor, "1.9.0", "1.10.2", false, ""),
            (&minor, "1.10.2", "1.10.10", false, ""),
            (&minor, "1.11.0", "2.1.0", true, "1.12.1 2.0.3"),
            (&minor, "1.11.0", "2.0.3", true, "1.12.1"),
            (&minor, "1.7.0", "1.10.2", true, "no version 1.8.x"),
            (&minor, "2.1.0", "3.4.0", true, "no version 3.0.x"),
            (&major, "1.9.0", "4.0.0", true, "2.1.0 3.4.0"),
            (&major, "1.9.0", "2.1.0", false, ""),
            (&major, "4.0.0", "6.0.0", true, "no version 5.x"),
            (&json!({"steps": "Minor", "version": ">=1 !=1.10.10"}), "1.9.0", "1.11.0", true, "1.10.2"),
            (
                &json!({"steps": "Minor", "through": ["1.10.2", "1.9.5"]}),
                "1.9.0",
                "1.12.1",
                true,
                "1.9.5 1.10.2 1.11.0",
            ),
            (&json!({"steps": "Minor", "through": ["1.10.2"]}), "1.9.0", "1.11.0", false, "1.10.2"),
            (&json!({"through": ["1.9.0", "1.11.0", "2.0.3", "5.0.0"]}), "1.9.0", "2.0.3", false, "1.11.0"),
        ] {
            let mut helm = json!({"repository": "", "chart": "w", "version": to});
            json_patch::merge(&mut helm, fields);
            let helm = serde_json::from_value(helm).unwrap();
            let upgrade = Upgrade::of(&helm, from, to).unwrap();
            let stops = upgrade.stops(&listed);
            match upgrade.check(&stops) {
                Ok(()) => assert_eq!(stops.join(" "), expected, "{fields} from {from} to {to}"),
                Err(gap) => assert!(expected.starts_with("no") && gap.message.contains(expected), "{gap}"),
            }
            assert_eq!(upgrade.needs_listing(), needs_listing, "{fields} from {from} to {to}");
            assert!(Upgrade::of(&helm, to, from).is_none());
        }
    }

    #[test]
    fn a_downgrade_and_a_skipped_major_are_leaps() {
        for (from, to, expected) in [
            ("v1.2.0", "1.1.9", Some("downgrade")),
            ("1.2.0", "3.0.0", Some("skips major version 2")),
            ("1.2.0", "2.9.0", None),
            ("1.2.0+b", "1.2.0+a", None),
            ("nightly", "1.0.0", None),
        ] {
            let warning = leap(from, to);
            assert_eq!(warning.is_some(), expected.is_some(), "{from} to {to}");
            assert!(warning.zip(expected).is_none_or(|(warning, part)| warning.contains(part)));
        }
    }
}
