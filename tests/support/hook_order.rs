//! The life of a chart with hooks of every phase and delete policy, under Helm and under Windlass.

use super::*;

const ALL: &str = "pre-install,post-install,pre-upgrade,post-upgrade,pre-rollback,post-rollback,pre-delete,post-delete";
const BEFORE: &str = "pre-install,pre-upgrade,pre-rollback";

fn weighing(weight: i32, hook: Value) -> Value {
    with(hook, json!({"metadata": {"annotations": {"helm.sh/hook-weight": weight.to_string()}}}))
}

fn release(image: &str) -> Vec<Value> {
    let account = |name| object("v1", "ServiceAccount", name);
    let generated = with(job("any", "j:1"), json!({"metadata": {"name": null, "generateName": "generated-"}}));
    vec![
        deployment("app", image),
        account("namesake"),
        hook(account("namesake"), BEFORE, Some("before-hook-creation,hook-succeeded")),
        weighing(10, hook(job("a-last", "j:1"), ALL, Some("hook-succeeded"))),
        hook(job("default", "j:1"), BEFORE, None),
        hook(account("default-too"), "post-install,post-upgrade", None),
        hook(job("pair", "j:1"), "post-upgrade,pre-delete", Some("hook-succeeded,hook-failed")),
        hook(account("pair"), "post-upgrade,pre-delete", Some("hook-succeeded")),
        weighing(-5, hook(config_map("z-first", json!({})), "pre-install,post-rollback", Some("before-hook-creation"))),
        weighing(2, hook(generated, "pre-upgrade,post-rollback", Some("hook-failed"))),
        hook(job("test", "j:1"), "test", None),
    ]
}

/// What each of an install, an upgrade, a rollback and an uninstall changes under Helm.
pub fn under_helm(id: &str) -> Vec<Vec<String>> {
    let (lab, repository) = (Lab::stopped(Plane::main(), id), Repository::start());
    lab.apply(object("v1", "Namespace", "$"));
    repository.publish_objects(&lab, "1.0.0", release("a:1"));
    repository.publish_objects(&lab, "2.0.0", release("a:2"));
    // Helm's server-side apply cannot create an object that has no name.
    let lines = ["install $ 1.0.0.tgz --server-side=false", "upgrade $ 2.0.0.tgz", "rollback $ 1", "uninstall $"];
    let changed = lines.map(|line| {
        let mark = lab.plane.audit_end();
        helm(&lab, &format!("{line} --wait")).ok();
        changes(&lab, "admin", mark)
    });
    changed.into()
}

/// The same under Windlass. `endure` runs after each request until it has taken effect.
pub fn under_windlass(lab: &mut Lab, mut endure: impl FnMut(&mut Lab, &dyn Fn(&Lab) -> bool)) -> Vec<Vec<String>> {
    let repository = Repository::start();
    let [first, second] = [("1.0.0", "a:1"), ("2.0.0", "a:2")]
        .map(|(version, image)| repository.publish_objects(lab, version, release(image)));
    let is_settled = |lab: &Lab| {
        let object = lab.get("cinst $");
        let status = &object["status"];
        object.is_null()
            || status["phase"] == "Ready" && status["observedGeneration"] == object["metadata"]["generation"]
    };
    let requests: [&dyn Fn(&Lab); 4] = [
        &|lab| lab.declare("$", first.clone()),
        &|lab| lab.declare("$", second.clone()),
        &|lab| drop(lab.cli("rollback $", "").ok()),
        &|lab| lab.delete("cinst $"),
    ];
    let changed = requests.map(|request| {
        let mark = lab.plane.audit_end();
        request(lab);
        endure(lab, &is_settled);
        changes(lab, WINDLASS, mark)
    });
    changed.into()
}

/// Helm leaves the objects of some hooks for good. Windlass deletes them once the last hook has run.
#[track_caller]
pub fn assert_like_helm(lab: &Lab, mut ours: Vec<Vec<String>>, theirs: Vec<Vec<String>>) {
    let uninstall = &mut ours[3];
    let mut leftovers = uninstall.split_off(theirs[3].len().min(uninstall.len()));
    assert_eq!(ours, theirs);
    leftovers.sort();
    leftovers.dedup();
    assert_eq!(
        leftovers,
        [
            "delete configmaps z-first",
            "delete jobs default",
            "delete jobs generated",
            "delete serviceaccounts default-too"
        ]
    );
    lab.assert_clean("$");
}
