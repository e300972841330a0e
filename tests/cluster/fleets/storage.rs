//! What the hub stores once for all clusters.

use super::*;

fn large(image: &str) -> Value {
    inline([
        deployment("app", image),
        config_map("large", json!({"text": "x".repeat(10_000)})),
        secret("own", json!({"a": "b"})),
    ])
}

fn packs(lab: &Lab) -> Vec<Value> {
    lab.list("secret $-sys/", "windlass.dev/shared,!windlass.dev/installation")
}

#[test]
fn clusters_share_their_revisions_through_rollbacks_and_losses_and_nothing_is_left_at_the_end() {
    let (mut lab, members, _planes) = shared_hub("packs");
    let roll_out = |lab: &Lab, number: usize| {
        declare(lab, large(&format!("a:{number}")), json!({"rollout": {"maxConcurrent": 2}}));
        lab.ready(FLEET);
    };
    (1..=2).for_each(|number| roll_out(&lab, number));
    assert_eq!((packs(&lab).len(), lab.list("secret $-sys/", "windlass.dev/revision").len()), (2, 4));
    lab.start();
    lab.cli("rollback $", "").ok();
    members.iter().for_each(|member| member.await_image("$/app", "a:1"));
    lab.cli("unpin $", "").ok();
    members.iter().for_each(|member| member.await_image("$/app", "a:2"));

    // The history has five revisions.
    (3..=8).for_each(|number| roll_out(&lab, number));
    assert_eq!(lab.list("secret $-sys/", "windlass.dev/revision").len(), 10);
    until("only their packs are left", || packs(&lab).len() == 5);
    packs(&lab).iter().for_each(|pack| lab.delete(&format!("secret $-sys/{}", text(&pack["metadata"]["name"]))));
    members[0].delete("cm $/large");
    until("a revision that has lost its pack is rendered again", || members[0].exists("cm $/large"));

    roll_out(&lab, 9);
    lab.delete(FLEET);
    lab.await_gone(FLEET);
    assert_eq!(lab.list("secret $-sys/", "windlass.dev/shared"), [Value::Null; 0]);
}
