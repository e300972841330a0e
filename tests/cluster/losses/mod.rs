//! Under default settings, nothing is lost that the spec and its sources cannot make again.

mod hand_over;
mod removal;

use crate::support::*;

fn annotated(object: Value, key: &str, value: &str) -> Value {
    with(object, json!({"metadata": {"annotations": {key: value}}}))
}

/// A Deployment `app` whose pods have these fields too.
fn app_with(image: &str, pod: Value) -> Value {
    with(deployment("app", image), json!({"spec": {"template": {"spec": pod}}}))
}

fn mounting(secret: &str) -> Value {
    json!({"volumes": [{"name": "login", "secret": {"secretName": secret}}]})
}

/// The decoded value of a key, once the Secret in the lab's namespace has it.
#[track_caller]
fn value_of(lab: &Lab, secret: &str, key: &str) -> String {
    eventually(|| {
        let value = lab.get(&format!("secret $/{secret}"))["data"][key].take();
        value.is_string().then(|| String::from_utf8_lossy(&unbase64(&value)).into()).ok_or(format!("no {secret} {key}"))
    })
}

/// Sets a key as `kubectl patch` does.
fn set_by_hand(lab: &Lab, secret: &str, key: &str, value: &str) {
    lab.merge_as("kubectl-patch", &format!("secret $/{secret}"), json!({"data": {key: base64(value)}}));
}
