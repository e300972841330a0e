//! Where two parts of the life cycle meet: a rollback and a hold, a hook and a lost record, a prune and a replacement.

mod holds;
mod hooks;
mod previews;
mod repair;
mod rollbacks;
mod sharing;

use crate::support::*;

const INVENTORY: &str = "secret $-sys/windlass.inventory.$";

/// Deployment `$/app` alone.
fn app(image: &str) -> Value {
    inline([deployment("app", image)])
}

/// A spec with these objects, whose hooks run.
fn hooked(objects: impl IntoIterator<Item = Value>) -> Value {
    with(inline(objects), json!({"hooks": "Run"}))
}

/// The API server refuses its name.
fn misnamed() -> Value {
    config_map("Not_A_Name", json!({}))
}

/// Makes the rollout that is under way outlast its timeout, and waits until `deployment` has gone back to `image`.
#[track_caller]
fn time_out_and_roll_back(lab: &Lab, name: &str, deployment: &str, image: &str) {
    lab.edit(name, json!({"onFailure": "Rollback", "timeout": "1s"}));
    lab.await_image(deployment, image);
    lab.edit(name, json!({"timeout": "10m"}));
}
