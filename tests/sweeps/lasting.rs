//! States that last, on the real clock.

use crate::support::*;
use std::time::{Duration, Instant};

/// Retries have backed off this long before the minute starts.
const SETTLING: Duration = Duration::from_secs(30);
const MINUTE: Duration = Duration::from_secs(60);

fn app(image: &str) -> Value {
    inline([deployment("app", image)])
}

fn with_widget(lab: &Lab, spec: Value) {
    lab.install("$", spec);
    lab.apply(widget("one", json!({"colour": "red"})));
}

fn enter(lab: &Lab, state: &str) {
    match state {
        "Ready Installed" => with_widget(lab, widgets("w:1")),
        "Suspended Suspended" => lab.declare("$", with(app("a:1"), json!({"suspend": true}))),
        "AwaitingApproval ApprovalRequired" => lab.declare("$", with(app("a:1"), json!({"approval": "Manual"}))),
        "Pending RequirementMissing" => {
            lab.declare("$", with(app("a:1"), json!({"requires": [{"crd": "none.$.test"}]})))
        }
        "Pending SourceUnavailable" => lab.declare("$", json!({"sources": [{"configMap": {"name": "none"}}]})),
        "Pending ClusterUnreachable" => lab.declare("$", with(app("a:1"), json!({"cluster": "none"}))),
        "Pending OutsideWindow" => {
            with_widget(lab, widgets("w:1"));
            lab.declare("$", with(widgets("w:2"), json!({"windows": [closed_window()]})));
        }
        "Installing Progressing" => lab.declare("$", app("broken:1")),
        "Upgrading Progressing" => {
            lab.install("$", app("a:1"));
            lab.declare("$", app("broken:2"));
        }
        "Installing Forbidden" => {
            lab.apply(object("v1", "ServiceAccount", "$-sys/tenant"));
            lab.declare("$", with(app("a:1"), json!({"serviceAccount": {"namespace": "$-sys", "name": "tenant"}})));
        }
        "Failed TimedOut" => lab.declare("$", with(app("broken:1"), json!({"timeout": "1s"}))),
        "Failed RolledBack" => {
            lab.install("$", app("a:1"));
            lab.declare("$", with(app("broken:2"), json!({"timeout": "3s", "onFailure": "Rollback"})));
        }
        "Failed InvalidManifest" => lab.declare("$", inline([service("web", 0)])),
        "Failed Conflict" => {
            lab.apply(config_map("$-sys/taken", json!({})));
            lab.declare("$", inline([config_map("$-sys/taken", json!({}))]));
        }
        "Failed HookFailed" => {
            let hook =
                with(job("check", "broken:1"), json!({"metadata": {"annotations": {"helm.sh/hook": "pre-install"}}}));
            lab.declare("$", with(inline([hook, deployment("app", "a:1")]), json!({"hooks": "Run"})));
        }
        "Failed UnsafeCRDChange" => {
            with_widget(lab, widgets("w:1"));
            let colourless = with(sized(), json!({"properties": {"colour": null}}));
            lab.declare("$", operator(crd_of("Widget", [version("v1", true, colourless)]), "app", "w:2"));
        }
        "Degraded WorkloadUnavailable" => {
            lab.install(
                "$",
                with(app("broken:1"), json!({"health": [{"target": {"kind": "Deployment"}, "skip": true}]})),
            );
            lab.edit("$", json!({"health": []}));
        }
        "Degraded Unhealthy" => {
            lab.install("$", inline([crd("Widget"), widget("one", json!({}))]));
            lab.edit("$", json!({"health": [{"target": {"kind": "Widget"}, "condition": "Ready"}]}));
        }
        "Degraded Contested" => {
            lab.install("$", inline([crd("Widget"), widget("one", json!({"size": 0}))]));
            until("the rival has won a round", || {
                write_as_operator(lab);
                lab.get("cinst $")["status"]["phase"] == "Degraded"
            });
        }
        "Terminating CustomResourcesRemain" => {
            with_widget(lab, widgets("w:1"));
            lab.delete("cinst $");
        }
        "Terminating DependentsRemain" => {
            lab.install("$", app("a:1"));
            lab.install(
                "$-user",
                with(inline([config_map("a", json!({}))]), json!({"requires": [{"installation": "$"}]})),
            );
            lab.delete("cinst $");
        }
        "Terminating Progressing" => {
            lab.install("$", inline([config_map("a", json!({}))]));
            lab.merge("cm $/a", json!({"metadata": {"finalizers": ["a.test/never"]}}));
            lab.delete("cinst $");
        }
        _ => panic!("no way into {state}"),
    }
    lab.reaches("$", state, &[]);
}

/// Does nothing where there is no Widget.
fn write_as_operator(lab: &Lab) {
    let patch = json!({"spec": {"size": fastrand::u32(1..)}});
    let _ = lab.send("PATCH", WIDGET, "?fieldManager=operator", "merge-patch+json", &patch);
}

/// The requests of a minute in each state, while an operator writes its object every second.
#[test]
fn no_state_has_unbounded_traffic() {
    let states = [
        ("Ready Installed", 0),
        ("Suspended Suspended", 0),
        ("AwaitingApproval ApprovalRequired", 0),
        ("Pending RequirementMissing", 10),
        ("Pending SourceUnavailable", 10),
        ("Pending ClusterUnreachable", 0),
        ("Pending OutsideWindow", 0),
        ("Installing Progressing", 60),
        ("Upgrading Progressing", 60),
        ("Installing Forbidden", 60),
        ("Failed TimedOut", 12),
        ("Failed RolledBack", 0),
        ("Failed InvalidManifest", 15),
        ("Failed Conflict", 0),
        ("Failed HookFailed", 0),
        ("Failed UnsafeCRDChange", 100),
        ("Degraded WorkloadUnavailable", 20),
        ("Degraded Unhealthy", 35),
        ("Degraded Contested", 50),
        ("Terminating CustomResourcesRemain", 45),
        ("Terminating DependentsRemain", 0),
        ("Terminating Progressing", 60),
    ];
    // A plane of its own, since a CRD that another test creates may be what some state waits for.
    let plane = Plane::start();
    let labs = Vec::from_iter(states.iter().enumerate().map(|(index, (state, _))| {
        let lab = Lab::on(plane.clone(), &format!("lasting{index}"));
        enter(&lab, state);
        lab
    }));
    let operate = |time: Duration| {
        let started = Instant::now();
        while started.elapsed() < time {
            labs.iter().for_each(write_as_operator);
            std::thread::sleep(Duration::from_secs(1));
        }
    };
    operate(SETTLING);
    let mark = plane.audit_end();
    operate(MINUTE);
    let end = plane.audit_end();
    let mut excesses = Vec::new();
    for (lab, (state, most)) in labs.iter().zip(states) {
        let mut requests = lab.requests(mark);
        requests.truncate(requests.len().saturating_sub(lab.requests(end).len()));
        println!("{state}: {}", requests.len());
        if requests.len() > most {
            excesses.push(format!("{state}: {}", tally(requests.iter().map(String::as_str))));
        }
    }
    drop(labs);
    assert!(excesses.is_empty(), "{}", excesses.join("\n"));
}

#[test]
fn time_that_is_spent_suspended_or_stopped_does_not_count_towards_the_timeout() {
    let mut lab = Lab::new("clock");
    let names = ["$-suspended", "$-stopped"];
    for name in names {
        lab.install(name, inline([deployment(name, "a:1")]));
    }
    for name in names {
        lab.declare(name, rolling_back([held(deployment(name, "a:2"))], "30s"));
        lab.await_image(&format!("$/{name}"), "a:2");
    }
    let begun = Instant::now();
    lab.edit(names[0], json!({"suspend": true}));
    lab.reaches(names[0], "Suspended Suspended", &[]);
    lab.process = None;
    until("the timeout has passed on the clock", || begun.elapsed() > Duration::from_secs(31));
    lab.start();
    for name in names {
        lab.edit(name, json!({"suspend": false}));
        let status = lab.reaches(name, "Upgrading Progressing", &["Deployment"]);
        assert_eq!(status["history"][0]["outcome"], "Started", "{status}");
    }
    lab.merge("deploy $/$-suspended", json!({"metadata": {"annotations": {"simulator.windlass.dev/hold": null}}}));
    lab.reaches(names[1], "Failed RolledBack", &[]);
}
