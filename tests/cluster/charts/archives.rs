//! How often a chart is fetched, and what goes on working without its repository.

use super::*;
use axum::{extract::Request, middleware::map_request};
use parking_lot::Mutex;
use std::time::{Duration, Instant};

fn publish(lab: &Lab, repository: &Repository, version: &str, word: &str) -> Value {
    repository.publish(
        lab,
        version,
        &[("templates/seen.yaml", &probe(&[("word", &format!("{word:?}")), ("a", ".Values.a")]))],
    )
}

fn seen(lab: &Lab) -> [String; 2] {
    ["word", "a"].map(|key| text(&lab.get("cm $/seen")["data"][key]).into())
}

fn valued(spec: &Value, a: &str) -> Value {
    helm_with(spec, json!({"values": {"a": a}}))
}

#[test]
fn the_running_chart_is_rendered_again_after_its_repository_has_dropped_it() {
    let (mut lab, repository) = (Lab::new("trimmed"), Repository::start());
    let spec = publish(&lab, &repository, "1.0.0", "first");
    lab.install("$", valued(&spec, "1"));
    repository.releases.lock().clear();
    let next = publish(&lab, &repository, "2.0.0", "second");
    lab.declare("$", with(next.clone(), json!({"approval": "Manual"})));
    lab.reaches("$", "AwaitingApproval ApprovalRequired", &[]);

    lab.start();
    let asked = repository.answers.lock().len();
    lab.cli("plan -f -", &lab.manifest("$", valued(&spec, "2")).to_string()).ok();
    lab.install("$", valued(&spec, "2"));
    assert_eq!((seen(&lab), repository.answers.lock().len()), (["first", "2"].map(String::from), asked));
    lab.install("$", with(valued(&spec, "3"), json!({"rerender": "1"})));
    assert_eq!(seen(&lab), ["first", "3"]);

    // Only `rerender` takes a version that has been published anew.
    publish(&lab, &repository, "1.0.0", "anew");
    lab.install("$", with(valued(&spec, "4"), json!({"rerender": "1"})));
    assert_eq!(seen(&lab), ["first", "4"]);
    let index = repository.files.lock().remove_entry("index.yaml");
    lab.declare("$", with(valued(&spec, "4"), json!({"rerender": "2"})));
    lab.reaches("$", "Pending SourceUnavailable", &[]);
    repository.files.lock().extend(index);
    lab.ready("$");
    assert_eq!(seen(&lab), ["anew", "4"]);

    for a in ["5", "6"] {
        lab.install("$", valued(&next, a));
    }
    let copies = lab
        .list("secret $-sys/", "")
        .into_iter()
        .filter(|secret| text(&secret["metadata"]["name"]).starts_with("windlass.copy."));
    assert_eq!(copies.count(), 1, "the copies of charts that no longer run are deleted");
    lab.uninstall("$");
    lab.assert_clean("$");
}

#[test]
fn an_installation_that_waits_fetches_its_chart_once() {
    let (lab, repository) = (Lab::new("fetchonce"), Repository::start());
    let spec = publish(&lab, &repository, "1.0.0", "first");
    let needy = repository.publish(&lab, "2.0.0", &[("templates/a.yaml", r#"{{ fail "install the CRDs first" }}"#)]);
    let invalid =
        repository.publish_objects(&lab, "3.0.0", [with(job("a", "j:1"), json!({"spec": {"backoffLimit": -1}}))]);
    let lacking = json!({"sources": [spec["sources"][0], {"configMap": {"name": "absent"}}]});
    for (spec, state) in [
        (with(spec.clone(), json!({"requires": [{"crd": "widgets.$.test"}]})), "Pending RequirementMissing"),
        (helm_with(&spec, json!({"valuesFrom": [{"configMap": {"name": "absent"}}]})), "Pending SourceUnavailable"),
        (lacking, "Pending SourceUnavailable"),
        (needy, "Failed InvalidManifest"),
        (invalid, "Failed InvalidManifest"),
    ] {
        repository.answers.lock().clear();
        lab.declare("$", spec);
        lab.reaches("$", state, &[]);
        let mark = lab.plane.audit_end();
        // A new generation has it built again at once.
        for timeout in ["11m", "12m"] {
            lab.edit("$", json!({"timeout": timeout}));
            lab.reaches("$", state, &[]);
        }
        assert_eq!(*repository.answers.lock(), [200, 200], "{state}");
        assert!(!lab.requests(mark).contains(&"patch secrets".into()), "{state}");
        lab.uninstall("$");
    }
}

#[test]
fn a_server_is_left_alone_for_as_long_as_it_asks() {
    let (lab, repository) = (Lab::new("leftalone"), Repository::start());
    let spec = publish(&lab, &repository, "1.0.0", "first");
    let asking_for = |pause: &'static str| {
        let times = Arc::<Mutex<Vec<Instant>>>::default();
        let noted = times.clone();
        let gate = move |request: Request| {
            noted.lock().push(Instant::now());
            let is_first = noted.lock().len() == 1;
            std::future::ready(if is_first {
                Err((StatusCode::TOO_MANY_REQUESTS, [("retry-after", pause)]))
            } else {
                Ok(request)
            })
        };
        let server = Server::start(serving(&repository.files).layer(map_request(gate)), Some(&IDENTITY));
        (helm_with(&spec, json!({"repository": format!("https://{}", server.address)})), times, server)
    };
    let (spec, times, _server) = asking_for("3");
    lab.install("$", spec);
    let times = times.lock().clone();
    assert!(times[1] - times[0] >= Duration::from_secs(3), "{times:?}");

    let (spec, times, _server) = asking_for("600");
    for name in ["$", "$-other"] {
        lab.declare(name, spec.clone());
        lab.reaches(name, "Pending SourceUnavailable", &["asks for a pause until"]);
    }
    assert_eq!(times.lock().len(), 1);
}
