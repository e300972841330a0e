//! `windlass plan` says what would really happen. `model/plans.rs` compares its steps with the audit log.

use crate::support::*;

fn plan(lab: &Lab, flags: &str, spec: Value) -> Ran {
    lab.cli(format!("plan -f - {flags}").trim_end(), &lab.manifest("$", spec).to_string())
}

fn as_json(lab: &Lab, spec: Value) -> Value {
    serde_json::from_str::<Value>(&plan(lab, "-o json", spec).ok()).unwrap()["installations"][0].take()
}

fn app(image: &str) -> Value {
    inline([deployment("app", image)])
}

#[test]
fn a_pin_a_suspension_and_a_failed_release_hold_back_what_the_file_says() {
    let lab = Lab::new("heldback");
    lab.install("$", app("a:1"));
    lab.install("$", app("a:2"));
    lab.cli("rollback $", "").ok();
    lab.reaches("$", "Ready Installed", &["pinned"]);
    let shown = plan(&lab, "", app("a:3")).ok();
    assert_has(
        &shown,
        &["It is pinned", "windlass unpin heldback", "Held back is revision", ": 1 to update.", "no object does"],
    );
    assert!(!shown.contains("a:3"), "{shown}");
    assert_has(&plan(&lab, "--verbose", app("a:3")).ok(), &["Held back:", "\"a:1\" -> \"a:3\""]);
    let unpinned = as_json(&lab, with(app("a:3"), json!({"pinRevision": ""})));
    assert_eq!([&unpinned["spec"][0]["path"], &unpinned["steps"][0]["name"]], ["pinRevision", "app"]);

    lab.cli("unpin $", "").ok();
    lab.await_image("$/app", "a:2");
    lab.cli("suspend $", "").ok();
    lab.reaches("$", "Suspended Suspended", &[]);
    let suspended = as_json(&lab, app("a:3"));
    assert_eq!((&suspended["steps"], &suspended["notices"][0]["reason"]), (&json!([]), &json!("Suspended")));
    assert_eq!(suspended["heldBack"]["steps"][0]["name"], "app");

    lab.cli("resume $", "").ok();
    let failing = with(app("broken:4"), json!({"onFailure": "Rollback", "timeout": "2s"}));
    lab.declare("$", failing.clone());
    lab.reaches("$", "Failed RolledBack", &[]);
    let again = plan(&lab, "--detailed-exitcode", failing).ok();
    assert_has(&again, &["This release has failed", "windlass retry heldback", "No changes."]);
}

#[test]
fn drift_and_a_deletion_under_way_are_steps() {
    let lab = Lab::new("plandrift");
    let spec = with(widgets("w:1"), inline([config_map("settings", json!({"a": "1"}))]));
    lab.install("$", spec.clone());
    assert_eq!(plan(&lab, "--detailed-exitcode", spec.clone()).code, 0);
    lab.cli("suspend $", "").ok();
    lab.reaches("$", "Suspended Suspended", &[]);
    lab.kubectl("-n $ set env deploy/app DEBUG=1", "").ok();
    lab.delete("cm $/settings");
    let resumed = plan(&lab, "--detailed-exitcode", with(spec.clone(), json!({"suspend": false})));
    assert_eq!(resumed.code, 3, "{}", resumed.stderr);
    let steps = [
        "suspend: true -> false",
        "plandrift/settings  # it was deleted",
        "# undoes a change by kubectl-set",
        "env[DEBUG]",
    ];
    assert_has(&resumed.stdout, &steps);

    lab.cli("resume $", "").ok();
    lab.ready("$");
    lab.apply(widget("one", json!({})));
    lab.delete("cinst $");
    lab.reaches("$", "Terminating CustomResourcesRemain", &[]);
    let notice =
        ["It is being uninstalled", "1 widgets.plandrift.test", "windlass undelete plandrift", "- Delete  Deployment"];
    assert_has(&plan(&lab, "", spec.clone()).ok(), &notice);
    let cascading = plan(&lab, "", with(spec, json!({"deletionPolicy": "Cascade"}))).ok();
    assert_has(&cascading, &["\"IfUnused\" -> \"Cascade\"", "- Delete  Widget plandrift/one"]);
}

#[test]
fn a_behaviour_field_that_the_file_drops_shows_whichever_way_it_was_applied() {
    let lab = Lab::new("behaves");
    let careful = with(app("a:1"), json!({"approval": "Manual", "deletionPolicy": "KeepCRDs"}));
    for (name, line) in [("$-client", "apply -f -"), ("$-server", "apply --server-side -f -")] {
        lab.kubectl(line, &lab.manifest(name, careful.clone()).to_string()).ok();
        lab.edit(name, json!({"timeout": "1h"}));
        let careless = lab.manifest(name, app("a:1")).to_string();
        let shown = lab.cli("plan -f -", &careless).ok();
        assert_has(&shown, &["approval: \"Manual\" -> \"Automatic\"", "deletionPolicy: \"KeepCRDs\" -> \"IfUnused\""]);
        assert!(!shown.contains("timeout"), "{shown}");
        lab.kubectl(line, &careless).ok();
        let spec = &lab.get(&format!("cinst {name}"))["spec"];
        assert_eq!((spec.get("approval"), &spec["timeout"]), (None, &json!("1h")));
        lab.uninstall(name);
    }
    assert_has(
        &plan(&lab, "", careful).ok(),
        &["+ approval: \"Manual\"", "waits for approval", "containers[app].image: \"a:1\""],
    );
}

#[test]
fn a_long_text_is_compared_by_line_a_repeated_change_is_folded_and_json_has_it_all() {
    let lab = Lab::new("folded");
    let release = |version: &str, level: &str| {
        let file = format!("{}level = {level}\n", "# a line that stays\n".repeat(50));
        let settings = (0..8)
            .map(|index| config_map(&format!("c{index}"), json!({"app.ini": if index == 0 { &file } else { "" }})));
        inline(settings.map(|object| with(object, json!({"metadata": {"labels": {"version": version}}}))))
    };
    lab.install("$", release("one", "info"));
    let shown = plan(&lab, "", release("two", "debug")).ok();
    assert_has(
        &shown,
        &["@@ line 49", "- level = info\n", "+ level = debug\n", "On each of 8 objects (8 ConfigMap)", "8 to update"],
    );
    assert_eq!((shown.matches("labels.version").count(), shown.matches("Update").count()), (1, 1), "{shown}");
    assert_eq!(plan(&lab, "--verbose", release("two", "debug")).ok().matches("labels.version").count(), 8);
    let whole = as_json(&lab, release("two", "debug"));
    let file: String = serde_json::from_str(text(&whole["steps"][0]["changes"][0]["new"])).unwrap();
    assert_eq!(file.lines().count(), 51);
}

#[test]
fn a_conversion_webhook_that_goes_is_named() {
    let lab = Lab::on(Plane::noisy(), "unhooked");
    let client = json!({"url": "https://127.0.0.1:1/convert", "caBundle": base64(&IDENTITY.0)});
    let webhook =
        json!({"strategy": "Webhook", "webhook": {"conversionReviewVersions": ["v1"], "clientConfig": client}});
    let old = crd_of("Widget", [version("v1", true, sized()), version("v1beta1", false, sized())]);
    lab.install("$", inline([with(old, json!({"spec": {"conversion": webhook}}))]));
    let parts =
        ["its conversion webhook is removed", "spec.conversion.strategy: \"Webhook\" -> \"None\"", "- version v1beta1"];
    assert_has(&plan(&lab, "", inline([crd("Widget")])).ok(), &parts);
    lab.uninstall("$");
}

#[test]
fn installations_in_one_input_satisfy_each_other_in_any_order() {
    let lab = Lab::new("plannedall");
    let base = |release: &str| with(widgets("w:1"), json!({"version": release}));
    let requires = json!([{"installation": "$-base", "version": ">=2"}, {"crd": "widgets.$.test", "version": "v1"}]);
    let user = |spec: Value| with(inline([widget("one", spec)]), json!({"namespace": "$-user", "requires": requires}));
    let top = with(inline([config_map("top", json!({}))]), json!({"requires": [{"installation": "$-user"}]}));
    let input = |base: Value, user: Value| {
        stream([lab.manifest("$-top", top.clone()), lab.manifest("$-user", user), lab.manifest("$-base", base)])
    };
    let plan = |input: &str| lab.cli("plan -f -", input);
    let sound = input(base("2.0.0"), user(json!({"size": 1})));
    assert_has(&plan(&sound).ok(), &["+ Create  Widget plannedall/one", "plannedall-base creates it too"]);
    plan(&input(base("1.0.0"), user(json!({"size": 1})))).fails("to reach >=2");
    plan(&input(base("2.0.0"), user(json!({"size": "big"})))).fails("spec.size");
    let rival = lab.manifest("$-rival", inline([config_map("top", json!({"other": "content"}))]));
    plan(&(sound.clone() + &stream([rival]))).fails("Conflict");
    lab.kubectl("apply -f -", &sound).ok();
    lab.ready("$-top");

    let sharing = |value: &str| {
        stream(["$-a", "$-b"].map(|name| lab.manifest(name, inline([config_map("shared", json!({"a": value}))]))))
    };
    lab.kubectl("apply -f -", &sharing("1")).ok();
    ["$-a", "$-b"].iter().for_each(|name| drop(lab.ready(name)));
    assert_has(&plan(&sharing("2")).ok(), &["data.a: \"1\" -> \"2\""]);
    plan(&stream(documents(&sharing("2")).pop())).fails("Conflict");
}

#[test]
fn an_adoption_gains_and_loses_only_the_rights_that_differ_from_the_clusters() {
    let lab = Lab::new("heldrights");
    let release =
        |verbs: &[&str]| [role("$", json!([rule("", &["pods"], verbs)])), binding("$", "ClusterRole", "$", "$/app")];
    release(&["get", "list"]).into_iter().for_each(|object| drop(lab.apply(object)));
    let rights = |verbs: &[&str]| {
        let plan = as_json(&lab, with(inline(release(verbs)), json!({"adopt": true})));
        ["added", "removed"]
            .map(|change| Vec::from_iter(items(&plan["permissions"][change]).iter().map(text)).join("; "))
    };
    assert_eq!(rights(&["get", "list"]), ["", ""]);
    assert_eq!(
        rights(&["get", "watch"]),
        ["watch", "list"].map(|verb| format!("ServiceAccount heldrights/app: {verb} pods"))
    );
}

#[test]
fn a_crd_that_moves_to_another_installation_of_the_input_is_not_deleted() {
    let lab = Lab::new("movedcrd");
    lab.install("$", inline([crd("Widget"), blank("dropped"), deployment("app", "a:1")]));
    let (heir, uid) = (lab.manifest("$-crds", inline([crd("Widget")])), lab.uid(WIDGETS));
    let rest = |spec: Value| lab.manifest("$", with(inline([deployment("app", "a:1"), blank("added")]), spec));
    let requiring = rest(json!({"requires": [{"installation": "$-crds"}]}));
    for old in [rest(json!({})), requiring.clone()] {
        for (input, place) in [([old.clone(), heir.clone()], 0), ([heir.clone(), old], 1)] {
            let plans: Value = serde_json::from_str(&lab.cli("plan -f - -o json", &stream(input)).ok()).unwrap();
            let steps = items(&plans["installations"][place]["steps"]).iter();
            let steps = Value::from_iter(steps.map(|step| (text(&step["name"]), step["action"].clone())));
            assert_eq!(
                steps,
                json!({"added": "Create", "dropped": "Delete", "widgets.movedcrd.test": "Keep"}),
                "{plans:#}"
            );
        }
    }
    lab.kubectl("apply --server-side --field-manager test -f -", &stream([requiring, heir])).ok();
    lab.ready("$");
    assert_eq!(lab.uid(WIDGETS), uid);
}

#[test]
fn what_cannot_be_planned_is_listed_in_json_beside_the_plans_of_the_others() {
    let lab = Lab::new("unplanned");
    let missing = lab.manifest("$-missing", json!({"sources": [{"configMap": {"name": "missing"}}]}));
    let fleet = json!({"template": missing["spec"], "placement": {"clusters": []}});
    let input = stream([lab.resource("FleetInstallation", "$-fleet", fleet), missing, lab.manifest("$", app("a:1"))]);
    let printed = lab.cli("plan -f - -o json", &input).fails("unplanned-missing would be refused (SourceUnavailable)");
    let plans: Value = serde_json::from_str(&printed).unwrap();
    let column = |list: &str, key: &str| Vec::from_iter(items(&plans[list]).iter().map(|item| text(&item[key])));
    assert_eq!(column("installations", "name"), ["unplanned"]);
    assert_eq!(column("errors", "name"), ["unplanned-fleet", "unplanned-missing"]);
    assert_eq!(column("errors", "reason"), ["SourceUnavailable"; 2]);
}

#[test]
fn with_only_the_right_to_read_a_plan_finds_lost_fields_and_lists_what_it_could_not_check() {
    let lab = Lab::new("planreader");
    lab.install("$", widgets("w:1"));
    lab.apply(widget("one", json!({"size": 100, "colour": "red"})));
    lab.apply(config_map("$/theirs", json!({})));
    let read = |spec: Value| lab.cli_as_reader("plan -f -", &lab.manifest("$", spec).to_string());
    let shaped = |fields: Value| operator(crd_of("Widget", [version("v1", true, fields)]), "app", "w:2");

    let stricter = shaped(with(sized(), json!({"properties": {"size": {"maximum": 50}}})));
    let shown = read(with(stricter.clone(), inline([config_map("new", json!({}))]))).ok();
    assert_has(&shown, &["\"w:1\" -> \"w:2\"", "+ Create  ConfigMap planreader/new", "Not checked:"]);
    assert_has(&shown, &["are valid under a new schema", "accepts a write", "does not show that the change is safe"]);
    let in_full = plan(&lab, "", stricter).fails("it would be invalid");
    assert!(!in_full.contains("Not checked"), "{in_full}");

    read(shaped(json!({"properties": {"size": {"type": "integer"}}}))).fails("spec.colour: the field would be lost");
    read(with(widgets("w:1"), inline([config_map("theirs", json!({}))]))).fails("set adopt: true");
    let scoped = with(widgets("w:2"), json!({"serviceAccount": {"namespace": "$", "name": "installer"}}));
    assert_has(&read(scoped).ok(), &["\"w:2\"", "impersonate it: ServiceAccount planreader/installer"]);
}
