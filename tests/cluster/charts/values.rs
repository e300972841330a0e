//! Values from the spec, ConfigMaps and Secrets.

use super::*;

#[test]
fn values_are_merged_in_order_and_stay_text() {
    let (lab, repository) = (Lab::new("merged"), Repository::start());
    let odd = "0, {a}: #b \\ \"c\" \u{85}\u{2028}😀\n";
    let spec = repository.publish(
        &lab,
        "1.0.0",
        &[
            ("values.yaml", "{own: chart, gone: chart, map: {a: chart}}"),
            ("templates/seen.yaml", &probe(&[("values", ".Values | toJson | b64enc")])),
        ],
    );
    let from = json!([{"configMap": {"name": "common"}}, {"secret": {"name": "db", "key": "password"}, "path": "map.password"}]);
    lab.declare("$", helm_with(&spec, json!({"valuesFrom": from, "values": {"map": {"c": "spec"}}})));
    lab.reaches("$", "Pending SourceUnavailable", &["ConfigMap $-sys/common does not exist"]);
    lab.apply(config_map("$-sys/common", json!({"values.yaml": "gone: null\r\nmap: {b: common, c: common}\r\n"})));
    lab.apply(secret("$-sys/db", json!({"pass": "misnamed"})));
    lab.reaches("$", "Pending SourceUnavailable", &["no key \"password\"", "pass"]);
    lab.apply(with(object("v1", "Secret", "$-sys/db"), json!({"data": {"password": base64(odd)}})));
    lab.ready("$");
    let values: Value = serde_json::from_slice(&unbase64(&lab.get("cm $/seen")["data"]["values"])).unwrap();
    assert_eq!(values, json!({"own": "chart", "map": {"a": "chart", "b": "common", "c": "spec", "password": odd}}));
}

#[test]
fn a_changed_secret_makes_a_revision_and_its_values_show_nowhere() {
    let (mut lab, repository) = (Lab::new("leaks"), Repository::start());
    let labelled =
        with(deployment("app", "{{ .Values.image }}"), json!({"metadata": {"labels": {"note": "{{ .Values.note }}"}}}));
    let spec = repository.publish(
        &lab,
        "1.0.0",
        &[
            ("templates/all.yaml", &stream([labelled])),
            ("templates/NOTES.txt", "The note is {{ .Values.note }}"),
            ("values.schema.json", r#"{"properties": {"note": {"pattern": "^[^!]*$$"}}}"#),
        ],
    );
    let spec = helm_with(&spec, json!({"valuesFrom": [{"secret": {"name": "vault"}}]}));
    let store = |lab: &Lab, note: &str, image: &str| {
        drop(
            lab.apply(secret("$-sys/vault", json!({"values.yaml": json!({"note": note, "image": image}).to_string()}))),
        )
    };
    let mut shown = String::new();
    let mut look = |lab: &Lab| {
        for line in ["plan -f -", "plan -o json -f -", "status $", "status $ --notes"] {
            let ran = lab.cli(line, &lab.manifest("$", spec.clone()).to_string());
            shown.extend([ran.stdout, ran.stderr]);
        }
        let events = lab.send("GET", "event default/", "?fieldSelector=involvedObject.name=$", "json", &Value::Null);
        shown.extend([lab.get("cinst $").to_string(), events.unwrap().to_string(), lab.running().log()]);
    };
    store(&lab, "hunter-1", "hunter-a");
    let first = lab.install("$", spec.clone())["revision"].clone();
    store(&lab, "hunter-2", "hunter-a");
    lab.await_field("deploy $/app", "/metadata/labels/note", json!("hunter-2"));
    until("there is a new revision", || lab.ready("$")["revision"] != first);
    let draft = secret("vault", json!({"values.yaml": "{note: hunter-draft, image: hunter-a}"}));
    let diff = lab.cli("plan -f -", &stream([draft, lab.manifest("$", spec.clone())])).ok();
    assert_has(&diff, &["metadata.labels.note: \"(hidden)\" -> \"(hidden)\""]);
    for (note, image, state, cause) in [
        ("hunter-3!", "hunter-a", "Failed InvalidManifest", "does not match pattern"),
        ("hunter 4", "hunter-a", "Failed InvalidManifest", "Invalid value: \"(hidden)\""),
        ("hunter-5", "hunter-broken", "Upgrading Progressing", "pulling image \"(hidden)\""),
    ] {
        store(&lab, note, image);
        lab.reaches("$", state, &[cause]);
        look(&lab);
    }
    lab.start();
    lab.edit("$", json!({"timeout": "1ms"}));
    lab.reaches("$", "Failed TimedOut", &["pulling image \"(hidden)\""]);
    look(&lab);
    assert!(!shown.contains("hunter"), "{:?}", shown.lines().find(|line| line.contains("hunter")));
    assert_has(&shown, &["The note is (hidden)"]);
}

#[test]
fn import_prints_a_chart_with_its_values_and_keeps_nulls_from_kubectl() {
    let (lab, repository) = (Lab::new("imported"), Repository::start());
    repository.publish(
        &lab,
        "1.0.0",
        &[("values.yaml", "gone: chart"), ("templates/seen.yaml", &probe(&[("values", ".Values | toJson")]))],
    );
    let file = lab.write("values.yaml", "\u{feff}a: {b: 1, c: file}\r\n");
    let import = |more: &str| {
        let line = format!(
            "import $ --chart widgets --repository {} --version 1.0.0 -n $ --values {file} --set a.c=flag{more}",
            repository.address()
        );
        let printed = lab.cli(&line, "").ok();
        lab.kubectl("apply -f -", &printed).ok();
        lab.kubectl("label cinst $ lab=$", "").ok();
        lab.ready("$");
        (
            documents(&printed).len(),
            serde_json::from_str::<Value>(text(&lab.get("cm $/seen")["data"]["values"])).unwrap(),
        )
    };
    assert_eq!(import(""), (1, json!({"a": {"b": 1, "c": "flag"}, "gone": "chart"})));
    assert_eq!(import(",gone=null"), (2, json!({"a": {"b": 1, "c": "flag"}})));
    for line in ["import a -n a", "import a -n a --chart c --version 1", "import a -n a -f - --set a=b"] {
        assert_eq!(lab.cli(line, "").code, 2, "{line}");
    }
}

#[test]
fn a_value_that_moves_into_a_secret_is_hidden_from_then_on() {
    let (lab, repository) = (Lab::new("moved"), Repository::start());
    let seen = probe(&[("password", ".Values.password")]);
    let spec = repository.publish(
        &lab,
        "1.0.0",
        &[("templates/seen.yaml", &seen), ("templates/NOTES.txt", "Use {{ .Values.password }}")],
    );
    let revision = lab.install("$", helm_with(&spec, json!({"values": {"password": "hunter2"}})))["revision"].clone();
    lab.apply(secret("$-sys/vault", json!({"values.yaml": "password: hunter2"})));
    assert_eq!(
        lab.install("$", helm_with(&spec, json!({"valuesFrom": [{"secret": {"name": "vault"}}]})))["revision"],
        revision
    );
    assert_eq!(lab.cli("status $ --notes", "").ok(), "Use (hidden)\n");
    let next = lab.manifest("$", helm_with(&spec, json!({"values": {"password": "plain"}})));
    assert_has(&lab.cli("plan -f -", &next.to_string()).ok(), &["\"(hidden)\" -> \"plain\""]);
}

#[test]
fn a_null_removes_a_default_whichever_way_it_is_applied() {
    let (lab, repository) = (Lab::new("nulls"), Repository::start());
    let files = [
        ("values.yaml", "{limit: 1Gi, map: {a: 1, b: 2}}"),
        ("templates/seen.yaml", &probe(&[("values", ".Values | toJson")])),
    ];
    let spec = repository.publish(&lab, "1.0.0", &files);
    for values in
        [json!({"limit": null}), json!({"limit": null, "map": {"a": null}}), json!({"map": {"b": null}}), json!({})]
    {
        lab.write("values.json", values.to_string());
        let helms = documents(&helm(&lab, "template a 1.0.0.tgz --values values.json").ok()).remove(0);
        let mut manifest = lab.manifest("$", spec.clone());
        manifest["spec"]["sources"][0]["helm"]["values"] = values;
        let planned = lab.cli("plan -f -", &manifest.to_string()).ok();
        lab.kubectl("apply -f -", &manifest.to_string()).ok();
        lab.await_field("cm $/seen", "/data", helms["data"].clone());
        assert_has(&planned, &[short(&lab.ready("$")["revision"]), "ConfigMap nulls/seen"]);
    }
}
