//! Who changed what, and digests by their first ten digits.

use crate::support::*;

fn chart(lab: &Lab, repository: &Repository, version: &str) -> Value {
    let app =
        stream([deployment("app", "{{ .Values.image }}"), secret("login", json!({"word": "{{ .Values.word }}"}))]);
    repository.publish(lab, version, &[("templates/all.yaml", &app), ("values.yaml", "{image: 'a:1', word: none}")])
}

fn await_revisions(lab: &Lab, count: usize) -> Value {
    until("the revision has begun", || items(&lab.get("cinst $")["status"]["history"]).len() == count);
    lab.ready("$")
}

#[test]
fn each_revision_names_the_manager_and_the_way_of_its_change() {
    let (lab, repository) = (Lab::new("whodidit"), Repository::start());
    lab.apply(config_map("$-sys/common", json!({"values.yaml": "image: a:2"})));
    let from = json!({"version": "^1", "valuesFrom": [{"configMap": {"name": "common"}}]});
    let spec = helm_with(&chart(&lab, &repository, "1.0.0"), from);
    lab.install("$", spec.clone());
    let newest = |count| {
        let past = await_revisions(&lab, count)["history"][0].take();
        format!("{} {}", text(&past["changedBy"]), text(&past["via"]))
    };
    chart(&lab, &repository, "1.1.0");
    lab.cli("retry $", "").ok();
    assert_eq!(newest(2), "windlass new version");
    let edit = json!({"data": {"values.yaml": "image: a:3"}});
    lab.merge_as("editor", "cm $-sys/common", edit);
    assert_eq!(newest(3), "editor ConfigMap common");
    lab.merge_as(
        "author",
        "cinst $",
        json!({"spec": with(valued(&spec, json!({"image": "a:4"})), json!({"approval": "Manual"}))}),
    );
    let waiting = lab.reaches("$", "AwaitingApproval ApprovalRequired", &[])["plan"]["revision"].take();
    let live = lab.get("cinst $").to_string();
    assert_has(&run(lab.client_command().args(["plan", "-f", "-"]), live).ok(), &["~ image: \"a:3\" -> \"a:4\""]);
    lab.merge_as("approver", "cinst $", json!({"spec": {"approvedRevision": text(&waiting)[..10]}}));
    assert_eq!(newest(4), "author ");

    // The way back moves an entry to the top, and each other keeps its own changes.
    let third = text(&lab.ready("$")["history"][1]["revision"])[..10].to_owned();
    lab.merge_as("rescuer", "cinst $", json!({"spec": {"pinRevision": third, "approvedRevision": third}}));
    lab.await_image("$/app", "a:3");
    assert_eq!(newest(4), "rescuer rollback");
    let history: Value = serde_json::from_str(&lab.cli("history $ -o json", "").ok()).unwrap();
    let change =
        |old: &str, new: &str| json!([{"path": "image", "old": json!(old).to_string(), "new": json!(new).to_string()}]);
    let values = Vec::from_iter(items(&history["history"]).iter().map(|past| past["values"].clone()));
    assert_eq!(values, [change("a:4", "a:3"), change("a:3", "a:4"), json!([]), json!([])]);

    lab.edit("$", json!({"pinRevision": "0123456789"}));
    lab.reaches("$", "Pending SourceUnavailable", &["revision 0123456789 is not stored"]);
    assert_eq!(lab.image("$/app"), "a:3");
    let blind = lab.cli_with(json!([rule("windlass.dev", &["*"], &["get"])]), "history $", "");
    assert!(blind.stderr.contains("values cannot be shown") && blind.ok().contains("rescuer (rollback)"));
}

#[test]
fn no_plan_history_or_comparison_shows_a_secret_value() {
    let (lab, repository) = (Lab::new("hushed"), Repository::start());
    let base = chart(&lab, &repository, "1.0.0");
    let release = |number: u8| {
        lab.apply(secret(
            &format!("$-sys/v{number}"),
            json!({"values.yaml": format!("{{pin: 77{number}, key: from-secret-{number}}}")}),
        ));
        let values = json!({"image": format!("a:{number}"), "word": format!("in-secret-{number}"), "db": {"password": format!("named-{number}")}});
        helm_with(&base, json!({"values": values, "valuesFrom": [{"secret": {"name": format!("v{number}")}}]}))
    };
    let first = lab.install("$", release(1))["revision"].take();
    let planned = lab.cli("plan -f - --verbose", &lab.manifest("$", release(2)).to_string()).ok();
    lab.install("$", release(2));
    let diff = format!("history $ --diff {:.10}", text(&first));
    let shown = ["history $", &diff, "rollback $ --dry-run"].map(|line| lab.cli(&format!("{line} --verbose"), "").ok());
    for text in shown.iter().chain([&planned]) {
        let hidden = ["db.password", "key", "pin", "word"].map(|path| format!("~ {path}: (hidden) -> (hidden)"));
        assert_has(text, &hidden.each_ref().map(|line| &**line));
        assert_has(text, &["~ image: \"a:"]);
        assert!(["-secret-", "named-", ": 77"].iter().all(|secret| !text.contains(secret)), "{text}");
    }
    assert_eq!(lab.get("cinst $")["spec"].get("pinRevision"), None, "a dry run pins nothing");
    lab.declare("$", valued(&release(2), json!({"image": "\"'{["})));
    lab.reaches("$", "Failed InvalidManifest", &[]);
    assert_has(&lab.cli("rollback $ --dry-run", "").stderr, &["the latest change has not begun"]);
}
