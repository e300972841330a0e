//! Hooks are created and deleted in the order in which Helm does it.

use super::*;
use crate::support::hook_order::{assert_like_helm, under_helm, under_windlass};

#[test]
fn an_install_an_upgrade_a_rollback_and_an_uninstall_do_what_helm_does() {
    let mut lab = Lab::new("hookorder");
    let ours = under_windlass(&mut lab, |lab, is_settled| until("it settles", || is_settled(lab)));
    assert_like_helm(&lab, ours, under_helm("order-helm"));
}

#[test]
fn after_a_failure_the_delete_policies_do_what_helms_do() {
    let (lab, repository) = (Lab::new("orderfails"), Repository::start());
    let theirs = Lab::stopped(Plane::main(), "orderfails-helm");
    let objects = || {
        let hooks = [
            ("a", "j:1", "hook-succeeded"),
            ("b", "j:1", "hook-failed"),
            ("c", "j:1", "hook-succeeded"),
            ("d", "broken", "hook-failed"),
            ("e", "j:1", "hook-failed"),
        ];
        hooks
            .map(|(name, image, policy)| hook(job(name, image), "pre-install", Some(policy)))
            .into_iter()
            .chain([deployment("app", "a:1")])
    };
    repository.publish_objects(&theirs, "1.0.0", objects());
    helm(&theirs, "install $ 1.0.0.tgz --create-namespace").fails("pre-install");
    lab.declare("$", repository.publish_objects(&lab, "1.0.0", objects()));
    lab.reaches("$", "Failed HookFailed", &["pre-install hook Job $/d", "BackoffLimitExceeded"]);
    assert_eq!(changes(&lab, WINDLASS, 0), changes(&theirs, "admin", 0));
}
