//! Large indexes, many installations and many resources.

use crate::support::*;

#[test]
fn an_index_of_30_mb_is_never_in_memory() {
    let (lab, repository) = (Lab::new("bigindex"), Repository::start());
    lab.install("$", repository.publish_objects(&lab, "1.0.0", [deployment("app", "a:1")]));
    let spec = repository.publish_objects(&lab, "2.0.0", [deployment("app", "a:2")]);
    let mut index = "apiVersion: v1\nentries:\n  other:\n".to_owned();
    for number in 0.. {
        let (digest, words) = (sha256(format!("{number}").as_bytes()), "A chart that does little. ".repeat(20));
        index += &format!(
            "  - version: 1.0.{number}\n    digest: '{digest}'\n    description: {words}\n    urls:\n    - other-{number}.tgz\n"
        );
        if index.len() > 30_000_000 {
            break;
        }
    }
    index += &format!("  widgets: {}\n", json!(repository.releases.lock()["widgets"]));
    repository.files.lock().insert("index.yaml".into(), index.into());
    let before = lab.peak_kib();
    lab.install("$", spec);
    assert!(lab.peak_kib() - before < 20_000, "the peak has risen by {} KiB", lab.peak_kib() - before);
}

#[test]
fn a_hundred_installations_share_one_conditional_request_and_ask_the_api_server_nothing() {
    let (lab, repository) = (Lab::on(Plane::start(), "hundred"), Repository::start());
    let template = "{apiVersion: v1, kind: ConfigMap, metadata: {name: {{ .Release.Name }} } }";
    let spec = repository.publish(&lab, "1.0.0", &[("templates/all.yaml", template)]);
    lab.apply(secret("$-sys/login", json!({"token": "sesame"})));
    let spec = helm_with(&spec, json!({"version": "1.x", "interval": "2s", "secret": "login"}));
    let names = Vec::from_iter((0..100).map(|number| format!("n{number}")));
    names.iter().for_each(|name| lab.declare(name, spec.clone()));
    names.iter().for_each(|name| drop(lab.ready(name)));
    // Work that is left over from the installs may spoil a try.
    eventually(|| {
        let (started, mark, before) =
            (std::time::Instant::now(), lab.plane.audit_end(), repository.answers.lock().len());
        until("three polls", || repository.answers.lock().len() >= before + 3);
        assert!(started.elapsed().as_secs() >= 4, "more than one request an interval");
        assert!(repository.answers.lock()[before..].iter().all(|status| *status == 304));
        let requests = Vec::from_iter(lab.requests(mark).into_iter().filter(|request| !request.starts_with("watch ")));
        if requests.is_empty() { Ok(()) } else { Err(format!("{requests:?}")) }
    });
}

#[test]
fn one_regression_among_fifty_thousand_resources_is_found_across_a_restart_in_little_memory() {
    let mut lab = Lab::on(Plane::start(), "myriad");
    let release = |image| {
        let objects = inline([crd_with_status("Widget"), deployment("app", image)]);
        with(objects, json!({"resources": {"tolerate": 0, "settle": "0s"}}))
    };
    lab.install("$", release("w:1"));
    let (plane, place) = (&lab.plane, path(&lab.fill("widgets.$.test/v1 $/")));
    let ready = json!({"status": {"conditions": [{"type": "Ready", "status": "True", "message": "a".repeat(500)}]}});
    let model = &lab.filled(&with(widget("model", json!({})), ready));
    std::thread::scope(|scope| {
        for first in 0..16 {
            let place = &place;
            scope.spawn(move || {
                for number in (first..50_000).step_by(16) {
                    let widget = with(model.clone(), json!({"metadata": {"name": format!("w{number}")}}));
                    plane.request("POST", place, "application/json", &widget).unwrap();
                }
            });
        }
    });
    let before = lab.peak_kib();
    lab.merge_as("test", "deploy $/app", held(json!({})));
    lab.declare("$", release("w:2"));
    lab.await_image("$/app", "w:2");
    let noting = lab.peak_kib();
    lab.process = None;
    report_widgets(&lab, &["w31415"], false);
    let_run(&lab, "deploy $/app");
    lab.start();
    lab.reaches("$", "Failed ResourcesRegressed", &["1 of the 50000", "Widget $/w31415"]);
    let peaks = [noting, lab.peak_kib()];
    println!("peaks in KiB: {before} at first, then {peaks:?}");
    assert!(peaks.iter().all(|peak| *peak < before + 30_000), "from {before} KiB to {peaks:?}");
    assert!(!lab.requests(0).contains(&"watch widgets".into()));
}
