//! What today's binary has written since it took over.

use super::stored::{MEMBER_INSTALLATION, Stored};
use crate::support::*;
use std::collections::BTreeSet;

pub struct Audit(Vec<Account>);

struct Account {
    name: &'static str,
    cluster: Api,
    /// The end of the cluster's audit log at the takeover.
    mark: u64,
    /// A ConfigMap that this account repairs.
    canary: &'static str,
}

impl Audit {
    pub fn begin(stored: &Stored) -> Self {
        let account = |name, cluster: &Api, canary| Account {
            name,
            cluster: cluster.clone(),
            mark: cluster.plane.audit_end(),
            canary,
        };
        let mut accounts = vec![
            account("$-sys:windlass", &stored.lab, "canary"),
            account("windlass-system:windlass-member-edge", &stored.member, "canary"),
        ];
        if stored.has_hooks_and_waves() {
            accounts.push(account("windlass-system:windlass-member-home", &stored.lab, "staged"));
        }
        Self(accounts)
    }

    /// Deletes each account's canary, and asserts that its repair is the only write to a managed object.
    ///
    /// The repair proves that the account's writes show in the audit log, and that the log has caught up.
    pub fn assert_only_repairs_are_written(&self, stored: &Stored) {
        for Account { name, cluster, mark, canary } in &self.0 {
            cluster.delete(&format!("cm $/{canary}"));
            let repair = format!("configmaps {canary}");
            let written = eventually(|| {
                let entries = cluster.plane.audit(&cluster.fill(&format!("system:serviceaccount:{name}")), *mark);
                let targets = entries
                    .iter()
                    .filter(|entry| writes_a_managed_object(stored, entry))
                    .map(|entry| &entry["objectRef"]);
                let written = BTreeSet::from_iter(
                    targets.map(|target| format!("{} {}", text(&target["resource"]), text(&target["name"]))),
                );
                if written.contains(&repair) { Ok(written) } else { Err(format!("no repair in {written:?}")) }
            });
            assert_eq!(Vec::from_iter(written), [repair], "written by {name}");
        }
    }
}

fn writes_a_managed_object(stored: &Stored, entry: &Value) -> bool {
    let (lab, target) = (&stored.lab, &entry["objectRef"]);
    let only_reads = ["get", "list", "watch"].contains(&text(&entry["verb"]))
        || text(&entry["requestURI"]).contains("dryRun")
        || target["apiGroup"] == "authorization.k8s.io";
    // A Secret that is created under a generated name has none in the log.
    let is_of_account = text(&target["name"]).starts_with("windlass-member-") || entry["verb"] == "create";
    let is_of_token = is_of_account && (target["resource"] == "secrets" || target["subresource"] == "token");
    let is_windlasss_own = target["resource"] == "events"
        || target["apiGroup"] == "windlass.dev" && target["subresource"] == "status"
        // A fleet of 0.1.0 adds its release to this one's spec.
        || target["apiGroup"] == "windlass.dev" && target["name"] == lab.fill(MEMBER_INSTALLATION)
        || target["apiGroup"] == "admissionregistration.k8s.io" && target["name"] == "windlass-guard"
        || target["resource"] == "secrets" && target["namespace"] == lab.fill("$-sys")
        // A member's token that never ends is replaced.
        || target["namespace"] == "windlass-system" && is_of_token
        || text(&target["name"]).ends_with(".scratch.windlass.dev");
    !only_reads && !is_windlasss_own
}
