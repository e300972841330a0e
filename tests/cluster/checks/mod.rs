//! What a revision must prove before it is Ready.

mod claims;
mod jobs;
mod queries;
mod refusals;
mod resources;

use crate::support::*;

fn scoped(spec: Value) -> Value {
    with(spec, json!({"serviceAccount": {"namespace": "$", "name": "installer"}}))
}

fn job_check(name: &str, image: &str) -> Value {
    json!({"name": name, "job": {"template": {"spec": {"containers": [{"name": "main", "image": image}]}}}})
}

fn app(image: &str, checks: Value) -> Value {
    with(inline([deployment("app", image)]), json!({"checks": checks}))
}
