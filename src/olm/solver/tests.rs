use super::*;
use crate::manifest::{
    Json,
    text::{
        files::File,
        limits::{Allowance, Meter},
    },
};
use serde_json::{Value, json};

/// A package, its version, the rest of its channel entry, and the packages that it needs.
///
/// The entry may also hold the bundle's `properties`, and why it is `deprecated`.
type Row<'a> = (&'a str, &'a str, Value, &'a [(&'a str, &'a str)]);

fn catalogs(rows: &[Row]) -> Catalogs {
    let (mut blobs, mut channels) = (Vec::new(), BTreeMap::<&str, Vec<Value>>::new());
    for (package, version, entry, needs) in rows {
        let mut entry = entry.clone();
        entry["name"] = format!("{package}.{version}").into();
        let needs = needs.iter().map(|(name, range)| json!({"type": "olm.package.required", "value": {"packageName": name, "versionRange": range}}));
        let mut properties =
            Vec::from_iter(needs.chain([json!({"type": "olm.package", "value": {"version": version}})]));
        properties.extend_from_slice(entry["properties"].items());
        if let Some(message) = entry.get("deprecated") {
            let notice = json!({"reference": {"schema": "olm.bundle", "name": entry["name"]}, "message": message});
            blobs.push(json!({"schema": "olm.deprecations", "package": package, "entries": [notice]}));
        }
        blobs
            .push(json!({"schema": "olm.bundle", "package": package, "name": entry["name"], "properties": properties}));
        channels.entry(package).or_default().push(entry);
    }
    for (name, entries) in channels {
        blobs.push(json!({"schema": "olm.package", "name": name, "defaultChannel": "stable"}));
        blobs.push(json!({"schema": "olm.channel", "package": name, "name": "stable", "entries": entries}));
    }
    load(&[File { name: "catalog.json".into(), bytes: blobs.iter().map(Value::to_string).collect::<String>().into() }])
}

pub(super) fn load(files: &[File]) -> Catalogs {
    Catalogs::from([("only".into(), Some(Arc::new(Index::read(files, &Meter::new(Allowance::CATALOG)).unwrap())))])
}

fn chosen(catalogs: &Catalogs, installed: Option<&str>, range: &str) -> Result<String, String> {
    let wanted = PackageSource { name: "app".into(), version: Some(range.into()), ..PackageSource::default() };
    let package = |it: &str| Package { name: "app".into(), version: it.into(), bundle: format!("app.{it}") };
    let installed = installed.map(package);
    let request = SolverRequest::alone(&wanted, installed.as_ref());
    let choice = choose(&request, catalogs).0.map_err(|problem| problem.message)?;
    Ok(Vec::from_iter([choice.package].into_iter().chain(choice.solution).map(|package| package.bundle)).join(" "))
}

#[test]
fn an_upgrade_takes_the_longest_single_step_that_can_end_inside_the_range() {
    let catalogs = catalogs(&[
        ("app", "1.0.0", json!({}), &[]),
        ("app", "1.1.0", json!({"replaces": "app.1.0.0"}), &[]),
        ("app", "1.2.0", json!({"replaces": "app.1.1.0", "skips": ["app.1.0.0"]}), &[]),
        ("app", "2.0.0", json!({"replaces": "app.1.2.0", "skipRange": ">=1.1.0 <2.0.0"}), &[]),
    ]);
    for (installed, range, expected) in [
        (None, "*", "app.2.0.0"),
        (None, "<2", "app.1.2.0"),
        (Some("1.0.0"), "*", "app.1.2.0"),
        (Some("1.0.0"), "<1.2", "app.1.1.0"),
        (Some("1.0.0"), ">=2", "app.1.2.0"),
        (Some("1.1.0"), "*", "app.2.0.0"),
        (Some("1.2.0"), "<2", "app.1.2.0"),
    ] {
        assert_eq!(chosen(&catalogs, installed, range).unwrap(), expected, "{installed:?} {range}");
    }
    assert!(chosen(&catalogs, Some("2.0.0"), "<2").unwrap_err().contains("reached from the installed 2.0.0"));
}

#[test]
fn the_solver_backtracks_and_explains_a_clash() {
    let catalogs = catalogs(&[
        ("app", "1.0.0", json!({}), &[("base", "*"), ("tool", "*")]),
        ("app", "2.0.0", json!({}), &[("base", ">=2"), ("tool", "*")]),
        ("base", "1.0.0", json!({}), &[]),
        ("base", "2.0.0", json!({}), &[]),
        ("tool", "1.0.0", json!({}), &[("base", "<2")]),
    ]);
    assert_eq!(chosen(&catalogs, None, "*").unwrap(), "app.1.0.0 base.1.0.0 tool.1.0.0");
    let clash = chosen(&catalogs, None, ">=2").unwrap_err();
    assert!(clash.contains("app 2.0.0 requires base 2.0.0"), "{clash}");
    assert!(clash.contains("tool 1.0.0 requires base 1.0.0"), "{clash}");
}

/// The versions that an installation goes through until it rests.
fn course(catalogs: &Catalogs, start: &str, range: &str) -> String {
    let mut versions = vec![start.to_owned()];
    for _ in 0..10 {
        let next = chosen(catalogs, versions.last().map(String::as_str), range).unwrap().replace("app.", "");
        if versions.last() == Some(&next) {
            return versions.join(" ");
        }
        versions.push(next);
    }
    panic!("it does not rest: {versions:?}");
}

#[test]
fn no_edge_leads_down_unless_the_range_asks_for_that() {
    let catalogs = catalogs(&[
        ("app", "0.12.0", json!({}), &[]),
        ("app", "0.13.0", json!({"skipRange": ">=0.12.0"}), &[]),
        ("app", "0.14.0", json!({"replaces": "app.0.13.0", "skips": ["app.1.0.0"]}), &[]),
        ("app", "1.0.0", json!({"replaces": "app.0.14.0"}), &[]),
    ]);
    assert_eq!(course(&catalogs, "0.12.0", "*"), "0.12.0 0.13.0 0.14.0 1.0.0");
    assert_eq!(course(&catalogs, "1.0.0", "<1"), "1.0.0 0.14.0");
}

#[test]
fn rebuilds_of_one_version_are_followed_but_never_in_a_circle() {
    let catalogs = catalogs(&[
        ("app", "1.0.0+1", json!({"skipRange": "<=1.0.0"}), &[]),
        ("app", "1.0.0+2", json!({"skipRange": "<=1.0.0"}), &[]),
        ("app", "2.0.0+a", json!({"replaces": "app.2.0.0+b"}), &[]),
        ("app", "2.0.0+b", json!({"replaces": "app.2.0.0+a"}), &[]),
    ]);
    assert_eq!(course(&catalogs, "1.0.0+1", "*"), "1.0.0+1 1.0.0+2");
    assert_eq!(course(&catalogs, "2.0.0+a", "*"), "2.0.0+a");
}

#[test]
fn a_long_step_into_a_dead_end_loses_to_a_short_one_that_leads_on() {
    let catalogs = catalogs(&[
        ("app", "1.0.0", json!({}), &[]),
        ("app", "1.1.0", json!({"replaces": "app.1.0.0"}), &[]),
        ("app", "1.5.0", json!({"skips": ["app.1.0.0"]}), &[]),
        ("app", "2.0.0", json!({"replaces": "app.1.1.0"}), &[]),
    ]);
    assert_eq!(course(&catalogs, "1.0.0", "*"), "1.0.0 1.1.0 2.0.0");
}

#[test]
fn a_deprecated_bundle_is_only_a_stepping_stone_or_the_last_resort() {
    let catalogs = catalogs(&[
        ("app", "1.0.0", json!({}), &[]),
        ("app", "1.1.0", json!({"replaces": "app.1.0.0", "deprecated": "it leaks"}), &[]),
        ("app", "1.2.0", json!({"replaces": "app.1.1.0"}), &[]),
        ("app", "2.0.0", json!({"replaces": "app.1.2.0", "properties": [{"type": "olm.deprecated"}]}), &[]),
    ]);
    assert_eq!(chosen(&catalogs, None, "*").unwrap(), "app.1.2.0");
    assert_eq!(chosen(&catalogs, None, ">=2").unwrap(), "app.2.0.0");
    assert_eq!(course(&catalogs, "1.0.0", "*"), "1.0.0 1.1.0 1.2.0");
    assert_eq!(course(&catalogs, "1.2.0", ">=2"), "1.2.0 2.0.0");
    let listing = &catalogs["only"].as_ref().unwrap().packages["app"];
    assert_eq!(listing.deprecations("app", None, "app.1.1.0"), ["bundle app.1.1.0 is deprecated: it leaks"]);
}

#[test]
fn a_constraint_brings_a_bundle_that_passes_it() {
    let package = |name: &str| json!({"package": {"packageName": name, "versionRange": "*"}});
    let wanting = |value: Value| json!({"properties": [{"type": "olm.constraint", "value": value}]});
    let certified = json!({"cel": {"rule": "properties.exists(p, p.type == 'certified')"}});
    let newer_base = json!({"package": {"packageName": "base", "versionRange": ">=2"}});
    let absent = json!({"failureMessage": "ask us", "any": {"constraints": [package("absent")]}});
    let labelled = |kind: &str| json!({"type": kind, "value": {"label": "lts"}});
    let catalogs = catalogs(&[
        ("app", "1.0.0", wanting(json!({"any": {"constraints": [package("absent"), package("base")]}})), &[]),
        ("app", "2.0.0", wanting(certified), &[]),
        ("app", "3.0.0", json!({"properties": [labelled("olm.label.required")]}), &[]),
        ("app", "4.0.0", wanting(absent), &[]),
        ("app", "0.1.0", wanting(json!({"not": {"constraints": [newer_base]}})), &[("base", "*")]),
        ("base", "1.0.0", json!({"properties": [{"type": "certified", "value": true}]}), &[]),
        ("base", "2.0.0", json!({}), &[]),
        ("tool", "1.0.0", json!({"properties": [labelled("olm.label")]}), &[]),
    ]);
    for (range, expected) in [
        ("1", "app.1.0.0 base.2.0.0"),
        ("2", "app.2.0.0 base.1.0.0"),
        ("0", "app.0.1.0 base.1.0.0"),
        ("*", "app.3.0.0 tool.1.0.0"),
    ] {
        assert_eq!(chosen(&catalogs, None, range).unwrap(), expected);
    }
    let lack = chosen(&catalogs, None, "4").unwrap_err();
    assert!(lack.contains(r#"any of [package absent *] ("ask us")"#), "{lack}");
}
