//! Versions and ranges as Helm, operators and OLM write them, which is looser than Cargo's dialect.

use semver::{Prerelease, Version};
use std::cmp::Ordering;

/// Reads `1.4.0`, `v1.4.0`, `1.4` and `2024.01.15`.
pub fn parse(text: &str) -> Option<Version> {
    Spelling::of(text).filter(|spelling| !spelling.has_wildcard).map(|spelling| spelling.floor)
}

/// Whether the text names one version. To Helm, `1.4` is a range.
pub fn is_exact(text: &str) -> bool {
    Spelling::of(text).is_some_and(|spelling| spelling.given == 3)
}

/// Whether `found` is the version that `wanted` asks for. Build metadata counts only if `wanted` has some.
pub fn names(wanted: &str, found: &str) -> bool {
    parse(wanted).zip(parse(found)).is_some_and(|(wanted, found)| {
        wanted.cmp_precedence(&found).is_eq() && (wanted.build.is_empty() || wanted.build == found.build)
    })
}

/// A version whose last numbers may be missing, or be wildcards.
#[derive(Clone, Debug)]
struct Spelling {
    /// With zeros for those.
    floor: Version,
    /// How many numbers come before them.
    given: usize,
    has_wildcard: bool,
}

impl Spelling {
    fn of(text: &str) -> Option<Self> {
        let text = text.trim().trim_start_matches('v');
        let (core, rest) = text.split_at(text.find(['-', '+']).unwrap_or(text.len()));
        let part = |part: &str| if ["*", "x", "X"].contains(&part) { Some(None) } else { part.parse().ok().map(Some) };
        let parts: Vec<Option<u64>> = core.split('.').map(part).collect::<Option<_>>()?;
        let numbers = Vec::from_iter(parts.iter().map_while(|part| *part));
        let [major, minor, patch] = [0, 1, 2].map(|index| numbers.get(index).unwrap_or(&0));
        let floor = Version::parse(&format!("{major}.{minor}.{patch}{rest}")).ok().filter(|_| parts.len() <= 3)?;
        Some(Self { floor, given: numbers.len(), has_wildcard: numbers.len() < parts.len() })
    }
}

/// Alternatives joined by `||`, each a list of comparisons. A bare version means exactly that one.
#[derive(Clone, Debug)]
pub struct Range(Vec<Vec<Test>>);

#[derive(Clone, Debug)]
struct Test(Operator, Spelling);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Operator {
    Equal,
    NotEqual,
    Greater,
    AtLeast,
    Less,
    AtMost,
    Tilde,
    Caret,
}

impl Range {
    pub fn parse(text: &str) -> Result<Self, String> {
        // A stray `||` must not let every version in.
        let written = text.split("||").filter(|part| part.len() == text.len() || !part.trim().is_empty());
        let alternatives = written.map(alternative).collect::<Option<_>>();
        alternatives.map(Self).ok_or_else(|| format!("{text:?} is not a version range such as \">=1.2 <2\""))
    }

    /// As OLM has it: a pre-release is ordered among whole versions, and counts as its release for `1.x` or `^1.2.0`.
    pub fn contains(&self, version: &Version) -> bool {
        let release = Version { pre: Prerelease::EMPTY, ..version.clone() };
        let passes = |test: &Test| {
            let Test(operator, Spelling { floor, given, .. }) = test;
            let is_span = *given < 3 || matches!(operator, Operator::Tilde | Operator::Caret);
            test.passes(if is_span && floor.pre.is_empty() { &release } else { version })
        };
        self.0.iter().any(|tests| tests.iter().all(passes))
    }

    /// As Helm has it: a pre-release is taken only by an alternative that names one.
    pub fn takes(&self, version: &Version) -> bool {
        let names_one = |tests: &[Test]| tests.iter().any(|test| !test.1.floor.pre.is_empty());
        let mut alternatives = self.0.iter().filter(|tests| version.pre.is_empty() || names_one(tests));
        alternatives.any(|tests| tests.iter().all(|test| test.passes(version)))
    }
}

/// Whether `version` is inside `range`. What cannot be read is not.
pub fn satisfies(version: &str, range: &str) -> bool {
    parse(version).zip(Range::parse(range).ok()).is_some_and(|(version, range)| range.contains(&version))
}

fn alternative(text: &str) -> Option<Vec<Test>> {
    let (mut tests, mut signs) = (Vec::<Test>::new(), String::new());
    for word in text.split(|letter: char| letter == ',' || letter.is_whitespace()).filter(|word| !word.is_empty()) {
        if word == "-" && signs.is_empty() {
            tests.last_mut().filter(|lowest| lowest.0 == Operator::Equal)?.0 = Operator::AtLeast;
            signs.push_str("<=");
            continue;
        }
        let version = word.trim_start_matches(['<', '>', '=', '!', '~', '^']);
        signs.push_str(&word[..word.len() - version.len()]);
        if !version.is_empty() {
            tests.push(Test(Operator::of(&std::mem::take(&mut signs))?, Spelling::of(version)?));
        }
    }
    signs.is_empty().then_some(tests)
}

impl Operator {
    fn of(signs: &str) -> Option<Self> {
        Some(match signs {
            "" | "=" | "==" => Self::Equal,
            "!=" | "!" => Self::NotEqual,
            ">" => Self::Greater,
            ">=" | "=>" => Self::AtLeast,
            "<" => Self::Less,
            "<=" | "=<" => Self::AtMost,
            "~" | "~>" => Self::Tilde,
            "^" => Self::Caret,
            _ => return None,
        })
    }
}

impl Test {
    fn passes(&self, version: &Version) -> bool {
        let Self(operator, Spelling { floor, given, .. }) = self;
        let order = version.cmp_precedence(floor);
        let leading = |count: usize| -> Ordering {
            let [ours, theirs] = [version, floor].map(|version| [version.major, version.minor, version.patch]);
            ours[..count].cmp(&theirs[..count])
        };
        let shares = |count: usize| order.is_ge() && leading(count).is_eq();
        match (operator, *given) {
            (Operator::Equal, 3) => order.is_eq(),
            (Operator::Tilde, 3) if (floor.major, floor.minor, floor.patch) == (0, 0, 0) => order.is_ge(),
            (Operator::Equal | Operator::Tilde, given) => shares(given.min(2)),
            (Operator::Caret, given) if floor.major > 0 || given == 1 => shares(1),
            (Operator::Caret, given) if floor.minor > 0 || given == 2 => shares(2),
            (Operator::Caret, _) => shares(3),
            (Operator::NotEqual, 1) => leading(1).is_ne(),
            (Operator::NotEqual, 2) => leading(2).is_ne() || version.pre != floor.pre,
            (Operator::NotEqual, _) => order.is_ne(),
            (Operator::Greater, given @ (1 | 2)) => leading(given).is_gt(),
            (Operator::Greater, _) => order.is_gt(),
            (Operator::AtLeast, _) => order.is_ge(),
            (Operator::Less, _) => order.is_lt(),
            (Operator::AtMost, 1) => leading(1).is_le(),
            (Operator::AtMost, 3) => order.is_le(),
            (Operator::AtMost, _) => leading(2).is_le(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_read_as_olm_and_admins_write_them() {
        for (version, range, inside) in [
            ("v1.14.2", ">=1.14", true),
            ("1.13", ">= v1.14", false),
            ("1.9.9", "<2", true),
            ("2.0.0", ">=1.0.0 <2.0.0", false),
            ("1.5.0-rc.1", ">=1.0.0, <2.0.0", true),
            ("0.25.3", "0.25.2", false),
            ("1.2.7", "1.2.x", true),
            ("3.1.0", "<2 || >=3", true),
            ("1.2.3", ">1.0.0 !=1.2.3", false),
            ("1.0.0", "*", true),
            ("2.0.0", "^1 ||", false),
            ("1.5.0-rc.1", "^1.5.0-rc.2", false),
            ("1.4.9", "1.2 - 1.4", true),
            ("latest", ">=1", false),
            ("1.14.0-rc.1", ">=1.14", true),
            ("2024.01.15", ">=2023", true),
        ] {
            assert_eq!(satisfies(version, range), inside, "{version} in {range}");
        }
        assert!(Range::parse(">=").is_err());
        assert!(Range::parse("newest").is_err());
    }

    #[test]
    fn build_metadata_counts_only_where_it_is_asked_for() {
        assert!(names("1.0.0", "v1.0.0+a") && names("v1.0.0+a", "1.0.0+a") && names("2024.1.15", "2024.01.15"));
        assert!(!names("1.0.0+a", "1.0.0+b") && !names("1.0.0+a", "1.0.0") && !names("1.x", "1.0.0"));
    }
}
