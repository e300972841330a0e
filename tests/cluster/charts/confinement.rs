//! A chart that is broken or hostile is stopped and named, and the running revision stays.

use super::*;
use std::sync::atomic::{AtomicUsize, Ordering};

#[test]
fn bad_values_and_hostile_templates_are_named_and_change_nothing() {
    let (lab, repository) = (Lab::new("hostilechart"), Repository::start());
    let app = stream([deployment("app", "a:1")]);
    let revision =
        lab.install("$", repository.publish(&lab, "1.0.0", &[("templates/app.yaml", &app)]))["revision"].clone();
    let requests = Arc::new(AtomicUsize::new(0));
    let counter = requests.clone();
    let bait = Server::start(
        Router::new().fallback(move || async move { counter.fetch_add(1, Ordering::SeqCst).to_string() }),
        None,
    );
    let fetching = format!(r#"{{"$$ref": "http://{}/schema.json"}}"#, bait.address);
    let cases = [
        (
            "templates/a.yaml",
            r#"{{ required "clusterName must be set" .Values.clusterName }}"#,
            "clusterName must be set",
        ),
        ("values.schema.json", r#"{"required": ["region"]}"#, "missing property 'region'"),
        ("templates/a.yaml", r#"{{ env "KUBECONFIG" }}"#, r#"function "env" not defined"#),
        (
            "templates/a.yaml",
            r#"{{ $$a := "a" }}{{ range until 40 }}{{ $$a = print $$a $$a }}{{ end }}"#,
            "256 MiB of memory, the limit",
        ),
        ("values.schema.json", &fetching, "a chart may fetch nothing"),
    ];
    let mut spec = Value::Null;
    for (index, (file, content, cause)) in cases.into_iter().enumerate() {
        let version = format!("2.{index}.0");
        spec = repository.publish(
            &lab,
            &version,
            &[("templates/app.yaml", &stream([deployment("app", "a:2")])), (file, content)],
        );
        lab.declare("$", spec.clone());
        assert_eq!(
            lab.reaches("$", "Failed InvalidManifest", &[&format!("chart widgets {version}"), cause])["revision"],
            revision
        );
    }
    lab.await_passes("deploy $/app");
    assert_eq!(lab.image("$/app"), "a:1");
    lab.install("$", helm_with(&spec, json!({"skipSchemaValidation": true})));
    assert_eq!(requests.load(Ordering::SeqCst), 0);
}

const LOOP: &str =
    "{{ $$many := until 100000 }}{{ range $$many }}{{ range $$many }}{{ range $$many }}{{ end }}{{ end }}{{ end }}";

/// The processes that this Windlass has started and that still run.
fn children(lab: &Lab) -> usize {
    let tasks = std::fs::read_dir(format!("/proc/{}/task", lab.running().child.id())).unwrap();
    let listed =
        tasks.filter_map(|task| std::fs::read_to_string(task.ok()?.path().join("children")).ok()).collect::<String>();
    let runs = |pid: &&str| std::fs::read(format!("/proc/{pid}/cmdline")).is_ok_and(|line| !line.is_empty());
    listed.split_whitespace().filter(runs).count()
}

#[test]
fn a_chart_that_loops_is_stopped_by_a_newer_spec_or_by_the_timeout() {
    let (mut lab, repository) = (Lab::new("loops"), Repository::start());
    let [looping, sound] = [("1.0.0", LOOP), ("2.0.0", &stream([deployment("app", "a:1")]))]
        .map(|(version, text)| repository.publish(&lab, version, &[("templates/a.yaml", text)]));
    lab.declare("$", looping.clone());
    lab.reaches("$", "Installing Progressing", &["rendering the chart"]);
    lab.install("$-other", with(sound.clone(), json!({"namespace": "$-other"})));
    assert_eq!(children(&lab), 1);
    lab.install("$", sound);
    assert_eq!(children(&lab), 0);

    lab.flags = vec!["--render-timeout=1s".into()];
    lab.start();
    lab.declare("$", looping);
    lab.reaches("$", "Failed InvalidManifest", &["chart widgets 1.0.0", "stopped after 1s, the limit"]);
}

#[test]
fn a_missing_or_old_helm_is_named_and_matters_only_to_charts() {
    let (lab, repository) = (Lab::stopped(Plane::main(), "nohelm"), Repository::start());
    let chart = lab.manifest("a", repository.publish_objects(&lab, "1.0.0", [deployment("app", "a:1")]));
    let render = |installation: &Value| {
        let mut command = lab.client_command();
        run(command.args(["render", "-f", "-"]).env("PATH", lab.folder.path()), lab.filled(installation).to_string())
    };
    render(&chart).fails("there is no helm program; charts need Helm 4 or later on the PATH");
    render(&lab.manifest("a", inline([deployment("app", "a:1")]))).ok();
    // Written by another process, since a file that this one has open for writing could not be run.
    let script = "printf '#!/bin/sh\\nprintf v3.19.0\\n' >helm && chmod +x helm";
    run(std::process::Command::new("sh").args(["-c", script]).current_dir(&lab.folder), "").ok();
    render(&chart).fails("is version 3.19.0; charts need Helm 4");
}

#[test]
fn the_folder_of_a_render_that_is_killed_is_gone_after_the_next_start() {
    let (mut lab, repository) = (Lab::new("leftfolder"), Repository::start());
    lab.flags = vec!["--render-timeout=5s".into()];
    lab.start();
    lab.declare("$", repository.publish(&lab, "1.0.0", &[("templates/a.yaml", LOOP)]));
    until("helm runs", || children(&lab) == 1);
    let is_chart = |path: &std::path::PathBuf| path.join("chart.tgz").exists();
    let folder = std::fs::read_dir(&lab.folder).unwrap().map(|entry| entry.unwrap().path()).find(is_chart).unwrap();
    lab.process = None;
    assert!(folder.exists());
    lab.delete("cinst $");
    lab.start();
    assert!(!folder.exists());
}
