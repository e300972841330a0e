use super::*;
use crate::manifest::{
    files::File,
    limits::{Allowance, Meter},
};
use serde_json::{Value, json};

/// A package, its version, the rest of its channel entry, and the packages that it needs.
type Row<'a> = (&'a str, &'a str, Value, &'a [(&'a str, &'a str)]);

fn catalogs(rows: &[Row]) -> Catalogs {
    let (mut blobs, mut channels) = (Vec::new(), BTreeMap::<&str, Vec<Value>>::new());
    for (package, version, entry, needs) in rows {
        let mut entry = entry.clone();
        entry["name"] = format!("{package}.{version}").into();
        let needs = needs.iter().map(|(name, range)| json!({"type": "olm.package.required", "value": {"packageName": name, "versionRange": range}}));
        let properties = Vec::from_iter(needs.chain([json!({"type": "olm.package", "value": {"version": version}})]));
        blobs
            .push(json!({"schema": "olm.bundle", "package": package, "name": entry["name"], "properties": properties}));
        channels.entry(package).or_default().push(entry);
    }
    for (name, entries) in channels {
        blobs.push(json!({"schema": "olm.package", "name": name, "defaultChannel": "stable"}));
        blobs.push(json!({"schema": "olm.channel", "package": name, "name": "stable", "entries": entries}));
    }
    let file =
        File { name: "catalog.json".into(), bytes: blobs.iter().map(Value::to_string).collect::<String>().into() };
    Catalogs::from([("only".into(), Some(Arc::new(Index::read(&[file], &Meter::new(Allowance::CATALOG)).unwrap())))])
}

fn chosen(catalogs: &Catalogs, installed: Option<&str>, range: &str) -> Result<String, String> {
    let wanted = PackageSource { name: "app".into(), version: Some(range.into()), ..PackageSource::default() };
    let installed = installed.map(|version| Package {
        name: "app".into(),
        version: version.into(),
        bundle: format!("app.{version}"),
    });
    let request = Request {
        wanted: &wanted,
        installed: installed.as_ref(),
        may_move: true,
        ranges: vec![],
        neighbours: vec![],
        served: BTreeSet::new(),
    };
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
    assert!(
        clash.contains("app 2.0.0 requires base 2.0.0") && clash.contains("tool 1.0.0 requires base 1.0.0"),
        "{clash}"
    );
}
