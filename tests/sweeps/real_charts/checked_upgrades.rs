//! Real charts' stops and tests.

use super::*;

fn created(plane: &Plane, user: &str, mark: u64, resources: &[&str]) -> Vec<String> {
    let is_creation = |entry: &Value| {
        resources.contains(&text(&entry["objectRef"]["resource"]))
            && entry["responseStatus"]["code"] == 201
            && !text(&entry["requestURI"]).contains("dryRun")
    };
    let creations = plane.audit(user, mark).into_iter().filter(is_creation);
    creations.map(|entry| text(&entry["objectRef"]["name"]).into()).collect()
}

#[test]
#[cfg_attr(not(charts), ignore = "needs WINDLASS_CHARTS")]
fn longhorn_goes_over_two_minors_in_one_edit_with_its_hooks_at_each_stop() {
    let chart = Chart::all().0.into_iter().find(|chart| chart.name == "longhorn").unwrap();
    let (lab, repository) = (Lab::on(Plane::start_with(&["--no-webhooks"]), "real"), Repository::start());
    let versions = chart.versions();
    let versions = &versions[versions.len() - 3..];
    let specs = Vec::from_iter(versions.iter().map(|version| chart.publish(&repository, version)));
    lab.install("longhorn", specs[0].clone());
    let (target, mark) = (helm_with(&specs[2], json!({"steps": "Minor"})), lab.plane.audit_end());
    let plan = lab.cli("plan -f -", &lab.manifest("longhorn", target.clone()).to_string()).ok();
    assert_has(&plan, &[&format!("Path: {} -> {}", versions[1], versions[2])]);

    let status = lab.install("longhorn", target);
    let history = items(&status["history"]).iter().rev();
    assert_eq!(Vec::from_iter(history.map(|past| text(&past["version"]))), versions);
    assert_eq!(
        created(&lab.plane, &lab.fill(WINDLASS), mark, &["jobs"]),
        ["longhorn-pre-upgrade", "longhorn-post-upgrade"].repeat(2)
    );
    assert!(lab.image("longhorn-system/longhorn-driver-deployer").ends_with(&versions[2]));
}

/// Does `work`, while each pod in the namespace ends in that phase.
fn with_pods_ending<T: Send>(plane: &Plane, namespace: &str, phase: &str, work: impl FnOnce() -> T + Send) -> T {
    let pods = format!("/api/v1/namespaces/{namespace}/pods");
    std::thread::scope(|scope| {
        let worker = scope.spawn(work);
        until("the work is done", || {
            let list = plane.request("GET", &pods, "application/json", &Value::Null).unwrap();
            for pod in items(&list["items"]).iter().filter(|pod| pod["status"]["phase"] == "Pending") {
                let path = format!("{pods}/{}/status", text(&pod["metadata"]["name"]));
                drop(plane.request(
                    "PATCH",
                    &path,
                    "application/merge-patch+json",
                    &json!({"status": {"phase": phase}}),
                ));
            }
            worker.is_finished()
        });
        worker.join().unwrap()
    })
}

/// Returns a cell of the table.
fn compare_tests(rivals: &Rivals, chart: &Chart, version: &str) -> String {
    let (Rivals { lab, helms, .. }, kinds) = (rivals, ["pods", "jobs"]);
    chart.upgrade(helms, version, &[]).ok();
    let mark = helms.audit_end();
    let mut test = helms.command("helm");
    test.args(["test", &chart.name, "--namespace", &chart.namespace]);
    with_pods_ending(helms, &chart.namespace, "Succeeded", || run(&mut test, "").ok());
    let theirs = created(helms, "admin", mark, &kinds);

    let checks = json!({"checks": [{"name": "tests", "helmTests": true}]});
    lab.declare(&chart.name, with(chart.publish(&rivals.repository, version), checks));
    let await_reason = |phase, expected: &str| {
        let (plane, path) = (&lab.plane, path(&format!("cinst {}", chart.name)));
        with_pods_ending(plane, &chart.namespace, phase, || {
            eventually(|| {
                let ready =
                    plane.request("GET", &path, "application/json", &Value::Null)?["status"]["conditions"][0].clone();
                if ready["reason"] == expected { Ok(()) } else { Err(ready.to_string()) }
            })
        })
    };
    await_reason("Failed", "CheckFailed");
    let mark = lab.plane.audit_end();
    lab.cli(&format!("retry {}", chart.name), "").ok();
    await_reason("Succeeded", "Installed");
    assert_eq!(created(&lab.plane, &lab.fill(WINDLASS), mark, &kinds), theirs, "the tests of {}", chart.name);
    format!("{} tests", theirs.len())
}

/// With `--nocapture`, this prints a row for each chart.
#[test]
#[cfg_attr(not(charts), ignore = "needs WINDLASS_CHARTS")]
fn real_charts_tests_can_fail_and_then_run_as_under_helm() {
    let (rivals, (charts, chosen)) = (Rivals::start(), Chart::all());
    assert!(chosen.iter().any(|chart| chart.has_tests), "none of the charts has tests");
    for chart in chosen.iter().filter(|chart| chart.has_tests) {
        for needed in charts.iter().filter(|other| Some(&other.name) == chart.needs.as_ref()) {
            rivals.step(needed, &needed.versions().pop().unwrap());
        }
        let version = chart.versions().pop().unwrap();
        println!("| {} {version} | {} |", chart.name, compare_tests(&rivals, chart, &version));
    }
}
