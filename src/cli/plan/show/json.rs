//! A plan as JSON, in which nothing is folded or cut.

use super::text;
use crate::{cli::plan::planner::Planned, install::Review, manifest::Json, problem::Problem, secrets::Secrets};
use serde_json::{Value, json};

pub fn plan(planned: &Planned) -> Value {
    let Planned { name, behaviour, preview, secrets, .. } = planned;
    let mut plan = review(&preview.review, secrets);
    plan["name"] = name.as_str().into();
    plan["changed"] = planned.changes_something().into();
    plan["spec"] = json!(behaviour);
    plan["notices"] = json!(text::notices(planned));
    if let Some(held_back) = &preview.held_back {
        plan["heldBack"] = review(held_back, secrets);
    }
    plan
}

pub fn review(review: &Review, secrets: &Secrets) -> Value {
    let mut plan = review.plan();
    secrets.hide_in(&mut plan);
    let mut plan = json!(plan);
    for (step, planned) in plan.items_mut("/steps").iter_mut().zip(&review.steps) {
        step["changes"] = json!(planned.changes);
    }
    plan["values"] = json!(review.values);
    plan["version"] = json!(review.version);
    plan["unchecked"] = review.unchecked.iter().map(|line| secrets.hide(line)).collect();
    plan["dependencies"] = json!(review.solution);
    let refusal =
        |Problem { reason, message }: &_| json!({"reason": reason.to_string(), "message": secrets.hide(message)});
    plan["refusals"] = review.problems.iter().map(refusal).collect();
    plan
}
