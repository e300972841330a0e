//! Keeping a Windlass that manages itself from applying a revision after which nothing could apply another.

use crate::{
    manifest::{Json, Revision},
    problem::{Problem, Result},
    runtime::shard::Shard,
};
use serde_json::Value;
use std::collections::BTreeMap;

/// `labels` are those of Windlass's own installation.
pub fn check(revision: &Revision, labels: &BTreeMap<String, String>) -> Result<()> {
    let deployments =
        revision.objects.iter().filter(|object| object.id.kind == "Deployment").map(|object| object.body());
    let controllers: Vec<Value> = deployments
        .filter(|deployment| deployment["metadata"]["labels"]["app.kubernetes.io/name"] == "windlass")
        .collect();
    let running = Vec::from_iter(controllers.iter().filter(|controller| controller["spec"]["replicas"] != 0));
    let is_selected = running.iter().filter_map(|controller| shard_of(controller)).any(|shard| shard.has(labels));
    if controllers.is_empty() || is_selected {
        return Ok(());
    }
    let flaw = match running[..] {
        [] => "this revision scales it to zero",
        _ => "no shard of this revision selects this installation's labels",
    };
    Err(Problem::invalid(format!("this is Windlass itself, and {flaw}, so nothing could apply a later change")))
}

/// `None` if the selector is one that the controller would not start with.
fn shard_of(controller: &Value) -> Option<Shard> {
    let arguments: Vec<&str> = controller["spec"]["template"]["spec"]["containers"][0]["args"].strings().collect();
    let joined = arguments.iter().find_map(|argument| argument.strip_prefix("--selector="));
    let apart = arguments.windows(2).find(|pair| pair[0] == "--selector").map(|pair| pair[1]);
    joined.or(apart).map_or(Some(Shard::default()), |selector| Shard::parse(selector).ok())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::manifest::Declared;
    use serde_json::json;

    #[test]
    fn some_running_controller_must_select_the_installation() {
        let controller = |replicas: u8, arguments: &[&str]| {
            let metadata = json!({"name": "windlass", "labels": {"app.kubernetes.io/name": "windlass"}});
            let spec = json!({"replicas": replicas, "template": {"spec": {"containers": [{"args": arguments}]}}});
            Declared::new(
                &json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": spec}),
                None,
            )
        };
        for (objects, expected) in [
            (vec![], ""),
            (vec![controller(2, &["run"])], ""),
            (vec![controller(0, &["run"])], "scales it to zero"),
            (vec![controller(1, &["--selector=shard=b"]), controller(1, &["--selector", "shard=a"])], ""),
            (vec![controller(1, &["--selector", "shard=b"]), controller(0, &["--selector=shard=a"])], "no shard"),
            (vec![controller(1, &["--selector=a=b=c d"])], "no shard"),
        ] {
            let outcome = check(&Revision { objects, ..Revision::default() }, &[("shard".into(), "a".into())].into());
            let message = outcome.err().map(|problem| problem.message).unwrap_or_default();
            assert!(message.contains(expected) && message.is_empty() == expected.is_empty(), "{message}");
        }
    }
}
