//! `olm.constraint` and `olm.label.required`: a test that some other bundle must pass. This is a stored format.

use super::{api_need, rule::CelRule};
use crate::{
    manifest::{Json, Need, text::limits::Size},
    problem::clip,
    version::{self, Range},
};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::fmt;

const MAX_VALUES: usize = 1000;

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Constraint {
    /// The author's words for when nothing passes.
    message: String,
    test: Predicate,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Predicate {
    Has(Need),
    Label(String),
    Cel(String),
    All(Vec<Predicate>),
    Any(Vec<Predicate>),
    Not(Vec<Predicate>),
}

impl Constraint {
    /// The needs that a property's value amounts to.
    pub fn parse(value: &Value) -> Result<Vec<Need>, String> {
        if Size::of(value).values > MAX_VALUES {
            return Err(format!("more than {MAX_VALUES} values, the limit"));
        }
        Ok(Predicate::parse(value)?.into_needs(&clip(value["failureMessage"].text(), 300)))
    }

    pub fn label(label: &str) -> Need {
        Need::Constraint(Box::new(Self { message: String::new(), test: Predicate::Label(label.into()) }))
    }

    /// Whether a bundle with these properties passes.
    pub fn accepts(&self, properties: &[Value]) -> bool {
        self.test.passes(properties)
    }

    /// A bare `not` asks for nothing, and all other bundles must pass it.
    pub fn is_exclusion(&self) -> bool {
        matches!(self.test, Predicate::Not(_))
    }

    /// Whether it is for these very properties that a bundle passes.
    pub fn relies_on(&self, properties: &[Value]) -> bool {
        self.accepts(properties) && !self.accepts(&[])
    }

    pub fn rules(&self) -> usize {
        self.test.leaves(&|_| true).into_iter().filter(|test| matches!(test, Predicate::Cel(_))).count()
    }

    /// Whether it holds among these bundles, each given by its properties.
    pub fn holds_among<P: AsRef<[Value]>>(&self, others: impl IntoIterator<Item = P>) -> bool {
        let mut verdicts = others.into_iter().map(|properties| self.accepts(properties.as_ref()));
        if self.is_exclusion() { verdicts.all(|passes| passes) } else { verdicts.any(|passes| passes) }
    }

    /// The APIs that it names, whether it wants them or not.
    pub fn apis(&self) -> Vec<&Need> {
        let leaves = self.test.leaves(&|_| true).into_iter().filter_map(Predicate::need);
        leaves.filter(|need| matches!(need, Need::Api { .. })).collect()
    }

    /// The versions of a package that it asks for, if the `running` one is among them.
    pub(in crate::manifest) fn range_on(&self, package: &str, running: &str) -> Option<String> {
        let wanted =
            self.test.leaves(&|test| !matches!(test, Predicate::Not(_))).into_iter().filter_map(Predicate::need);
        let ranges = wanted.filter_map(|need| need.range_on(package, None));
        ranges.reduce(|ranges, range| format!("{ranges} || {range}")).filter(|range| version::satisfies(running, range))
    }
}

impl Predicate {
    fn parse(value: &Value) -> Result<Self, String> {
        let mut tests = value.fields().filter(|(key, _)| *key != "failureMessage");
        let (Some((key, inner)), None) = (tests.next(), tests.next()) else {
            return Err("it must have exactly one of package, gvk, cel, all, any and not".into());
        };
        let members = || inner["constraints"].items().iter().map(Self::parse).collect::<Result<_, _>>();
        Ok(match key.as_str() {
            "package" => {
                let range = inner["versionRange"].text();
                Range::parse(range)?;
                Self::Has(Need::Package { name: inner["packageName"].text().into(), range: range.into() })
            }
            "gvk" => Self::Has(api_need(inner["group"].text(), inner)),
            "cel" => CelRule::compile(inner["rule"].text()).map(|_| Self::Cel(inner["rule"].text().into()))?,
            "all" => Self::All(members()?),
            "any" => Self::Any(members()?),
            "not" => Self::Not(members()?),
            other => return Err(format!("{:?} is no kind of constraint", clip(other, 100))),
        })
    }

    /// Authors write `all` for several dependencies, which no one bundle could be. With `not` or `cel` they describe one.
    fn into_needs(self, message: &str) -> Vec<Need> {
        match self {
            Self::Has(need) => vec![need],
            Self::All(tests) if !tests.iter().any(|test| matches!(test, Self::Not(_) | Self::Cel(_))) => {
                tests.into_iter().flat_map(|test| test.into_needs(message)).collect()
            }
            test => vec![Need::Constraint(Box::new(Constraint { message: message.into(), test }))],
        }
    }

    fn passes(&self, properties: &[Value]) -> bool {
        let has = |kind: &str, fits: &dyn Fn(&Value) -> bool| {
            properties.iter().any(|property| property["type"] == kind && fits(&property["value"]))
        };
        match self {
            Self::Has(Need::Package { name, range }) => has("olm.package", &|package| {
                package["packageName"] == **name && version::satisfies(package["version"].text(), range)
            }),
            Self::Has(need) => has("olm.gvk", &|api| api_need(api["group"].text(), api) == *need),
            Self::Label(label) => has("olm.label", &|value| value["label"] == **label),
            Self::Cel(rule) => CelRule::holds(rule, properties),
            Self::All(tests) => tests.iter().all(|test| test.passes(properties)),
            Self::Any(tests) => tests.iter().any(|test| test.passes(properties)),
            Self::Not(tests) => !tests.iter().any(|test| test.passes(properties)),
        }
    }

    fn leaves(&self, enters: &dyn Fn(&Self) -> bool) -> Vec<&Self> {
        match self {
            Self::All(tests) | Self::Any(tests) | Self::Not(tests) => {
                tests.iter().filter(|_| enters(self)).flat_map(|test| test.leaves(enters)).collect()
            }
            leaf => vec![leaf],
        }
    }

    fn need(&self) -> Option<&Need> {
        if let Self::Has(need) = self { Some(need) } else { None }
    }
}

impl fmt::Display for Constraint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&clip(&self.test.to_string(), 1000))?;
        if self.message.is_empty() { Ok(()) } else { write!(f, " ({:?})", self.message) }
    }
}

impl fmt::Display for Predicate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (word, tests) = match self {
            Self::Has(need) => return need.fmt(f),
            Self::Label(label) => return write!(f, "a bundle with the label {label}"),
            Self::Cel(rule) => return write!(f, "a bundle for which {rule}"),
            Self::All(tests) => ("all", tests),
            Self::Any(tests) => ("any", tests),
            Self::Not(tests) => ("none", tests),
        };
        write!(f, "{word} of [{}]", Vec::from_iter(tests.iter().map(Self::to_string)).join(", "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::olm::format::{api_property, package_property};
    use serde_json::json;

    fn package(name: &str, range: &str) -> Value {
        json!({"package": {"packageName": name, "versionRange": range}})
    }

    fn of(word: &str, members: &[Value]) -> Value {
        json!({word: {"constraints": members}})
    }

    #[test]
    fn a_constraint_is_a_test_of_one_other_bundle() {
        let old_api = json!({"group": "a.test", "version": "v1alpha1", "kind": "Widget"});
        let base = vec![package_property("base", "1.5.0"), api_property(&api_need("a.test", &old_api))];
        let others = [base, vec![package_property("tool", "2.0.0"), json!({"type": "certified", "value": true})]];
        let (old_api, cel) = (json!({"gvk": old_api}), |rule: &str| json!({"cel": {"rule": rule}}));
        let newer = "properties.exists(p, p.type == 'olm.package' && semver_compare(p.value.version, '1.9') > 0)";
        for (constraint, expected) in [
            (of("any", &[package("other", "*"), package("base", ">=1")]), true),
            (of("any", &[package("other", "*"), package("base", ">=2")]), false),
            (of("any", &[of("all", &[package("tool", "*"), old_api.clone()])]), false),
            (of("all", &[package("base", "*"), of("not", std::slice::from_ref(&old_api))]), false),
            (of("all", &[package("tool", "*"), of("not", &[old_api])]), true),
            (of("not", &[package("other", "*")]), true),
            (of("not", &[package("tool", "*")]), false),
            (cel("properties.exists(p, p.type == 'certified')"), true),
            (cel("!properties.exists(p, p.type == 'certified')"), true),
            (cel("properties.filter(p, p.type == 'certified').size() == 2"), false),
            (of("all", &[package("tool", "*"), cel(newer)]), true),
            (of("all", &[package("base", "*"), cel(newer)]), false),
        ] {
            let [Need::Constraint(parsed)] = &Constraint::parse(&constraint).unwrap()[..] else {
                panic!("{constraint}")
            };
            assert_eq!(parsed.holds_among(&others), expected, "{parsed}");
        }
    }

    #[test]
    fn an_alternative_holds_a_package_to_its_range_only_while_that_is_inside() {
        let need = Constraint::parse(&of("any", &[package("a", ">=2"), package("b", "*")])).unwrap().remove(0);
        assert_eq!(
            [None, Some("1.0.0"), Some("2.0.0")].map(|running| need.range_on("a", running)),
            [None, None, Some(">=2".into())]
        );
    }

    #[test]
    fn all_of_several_dependencies_needs_each() {
        let needs = Constraint::parse(&of("all", &[package("base", ">=1"), package("tool", "*")])).unwrap();
        assert_eq!(Vec::from_iter(needs.iter().map(Need::to_string)), ["package base >=1", "package tool *"]);
    }

    #[test]
    fn a_constraint_that_cannot_be_judged_says_why() {
        for (constraint, expected) in [
            (json!({}), "exactly one of"),
            (json!({"label": {}}), "no kind of constraint"),
            (package("base", "newest"), "not a version range"),
            (of("any", &vec![package("base", "*"); 200]), "the limit"),
            (json!({"cel": {"rule": "properties.exists("}}), "not valid CEL"),
            (json!({"cel": {"rule": "properties.exists(p, p.type.matches('a'))"}}), "`matches`"),
            (json!({"cel": {"rule": "['a'].map(a, a + a).size() > 0"}}), "builds"),
            (json!({"cel": {"rule": "properties.exists(p, [p, p].size() > 0)"}}), "builds"),
            (json!({"cel": {"rule": "(".repeat(1000) + "true" + &")".repeat(1000)}}), "not valid CEL"),
        ] {
            let message = Constraint::parse(&constraint).unwrap_err();
            assert!(message.contains(expected), "{message}");
        }
    }
}
