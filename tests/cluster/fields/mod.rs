//! Whatever changes in an object, an upgrade ends as a fresh install would, or does not start.

mod addresses;
mod leftovers;
mod quotas;
mod repeats;

use crate::support::*;

/// Deployment `name`, with this merged into its one container and into its pod's spec.
fn app_with(name: &str, container: Value, pod: Value) -> Value {
    let mut app = with(deployment(name, "a:1"), json!({"spec": {"template": {"spec": pod}}}));
    json_patch::merge(&mut app["spec"]["template"]["spec"]["containers"][0], &container);
    app
}

fn claim(name: &str, size: &str) -> Value {
    let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}});
    with(object("v1", "PersistentVolumeClaim", name), json!({"spec": spec}))
}

/// Gives an account exactly these verbs on Services and Deployments in namespace `$`. Returns the spec that uses it.
fn scoped(lab: &Lab, verbs: &[&str]) -> Value {
    lab.apply(object("v1", "Namespace", "$"));
    lab.apply(object("v1", "ServiceAccount", "$/tenant"));
    lab.apply(role("$/tenant", json!([rule("", &["services"], verbs), rule("apps", &["deployments"], verbs)])));
    lab.apply(binding("$/tenant", "Role", "tenant", "$/tenant"));
    until("the role is in force", || {
        let answer = lab.kubectl("auth can-i create services -n $ --as system:serviceaccount:$:tenant", "");
        (answer.code == 0) == verbs.contains(&"create")
    });
    json!({"serviceAccount": {"namespace": "$", "name": "tenant"}})
}
