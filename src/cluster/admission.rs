//! Whether anything could refuse the namespace, the cluster-wide roles and the Deployment that Windlass generates for an installation.
//!
//! Dry runs tell that for one installation. When many come at once, a few lists tell it for all of them.

use super::{Client, Detail, Error, Path, client::coalescer::Coalescer, discovery};
use crate::{
    api::names,
    manifest::{Json, ObjectId, Resource},
};
use parking_lot::Mutex;
use serde_json::Value;
use std::{
    collections::{HashSet, VecDeque},
    sync::Arc,
    time::{Duration, Instant},
};

/// So many installations within a second make the lists worth their while.
const CROWD: usize = 6;
/// How long the first of them waits for others to share the lists with.
const GATHERING: Duration = Duration::from_millis(500);
const GROUP: &str = "admissionregistration.k8s.io";
const RBAC: &str = "rbac.authorization.k8s.io";
const KINDS: [(&str, &str, &str); 3] = [
    ("", "Namespace", "namespaces"),
    (RBAC, "ClusterRole", "clusterroles"),
    (RBAC, "ClusterRoleBinding", "clusterrolebindings"),
];

pub struct Admission {
    /// When the last few installations asked.
    asked: Mutex<VecDeque<Instant>>,
    looks: Coalescer<Clearance>,
}

/// The objects that Windlass does not manage. `None` if a creation might be refused for more than its name.
pub struct Clearance(Option<HashSet<ObjectId>>);

impl Clearance {
    pub fn is_given(&self) -> bool {
        self.0.is_some()
    }

    /// Whether a valid object can be created, given that no managed one has its name.
    pub fn covers(&self, id: &ObjectId) -> bool {
        let is_listed = KINDS.iter().any(|(group, kind, _)| (*group, *kind) == (&id.group, &id.kind));
        self.0.as_ref().is_some_and(|taken| is_listed && !taken.contains(id))
    }
}

impl Admission {
    pub(super) fn new() -> Self {
        Self { asked: Mutex::default(), looks: Coalescer::new() }
    }

    /// `None` if dry runs must tell. `client` acts as Windlass. No answer is older than its question.
    pub async fn clearance(&self, client: &Client) -> Option<Arc<Clearance>> {
        let is_crowded = {
            let mut asked = self.asked.lock();
            asked.retain(|at| at.elapsed() < Duration::from_secs(1));
            asked.push_back(Instant::now());
            asked.len() > CROWD && asked.pop_front().is_some()
        };
        if !is_crowded {
            return None;
        }
        self.looks.share_after(GATHERING, String::new(), Value::Null, |_| look(client)).await.ok()
    }
}

async fn look(client: &Client) -> Result<Clearance, Error> {
    let fixed = ["mutatingwebhookconfigurations", "validatingwebhookconfigurations", "validatingadmissionpolicies"];
    let mutating =
        discovery::any_version(client, GROUP, "MutatingAdmissionPolicy").await?.map(|served| served.resource);
    for resource in fixed.map(|plural| Resource::new(GROUP, "v1", plural)).into_iter().chain(mutating) {
        if client.list(Path::all(&resource), Detail::Full).await?.iter().any(has_a_say) {
            return Ok(Clearance(None));
        }
    }
    if !client.may("*", &Resource::new("*", "", "*"), "", "").await? {
        return Ok(Clearance(None));
    }
    let mut taken = HashSet::new();
    for (group, kind, plural) in KINDS {
        let unmanaged =
            Path::all(&Resource::new(group, "v1", plural)).with("labelSelector", &format!("{}!=true", names::MANAGED));
        let page = client.list_page(&unmanaged.with("limit", "2000")).await?;
        if !page["metadata"]["continue"].text().is_empty() {
            return Ok(Clearance(None));
        }
        taken.extend(
            page["items"].items().iter().map(|item| ObjectId::new(group, kind, "", item["metadata"]["name"].text())),
        );
    }
    Ok(Clearance(Some(taken)))
}

/// Whether a webhook configuration or a policy may be asked about the creation of one of these kinds, or of a Deployment.
fn has_a_say(object: &Value) -> bool {
    let of_webhooks = object["webhooks"].items().iter().flat_map(|webhook| webhook["rules"].items());
    let is_meant = |plural: &str| {
        plural.starts_with('*') || plural == "deployments" || KINDS.iter().any(|(.., own)| *own == plural)
    };
    of_webhooks.chain(object["spec"]["matchConstraints"]["resourceRules"].items()).any(|rule| {
        rule["operations"].strings().any(|operation| operation != "DELETE")
            && rule["resources"].strings().any(is_meant)
            && rule["apiGroups"].strings().any(|group| ["", "*", "apps", RBAC].contains(&group))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn only_a_rule_about_writing_these_kinds_has_a_say() {
        for (operation, group, plural, expected) in [
            ("CREATE", "", "namespaces", true),
            ("*", "*", "*/*", true),
            ("UPDATE", RBAC, "clusterroles", true),
            ("CREATE", "apps", "deployments", true),
            ("DELETE", "", "namespaces", false),
            ("CREATE", "", "pods", false),
            ("CREATE", "cert-manager.io", "*", false),
        ] {
            let rules = json!([{"operations": [operation], "apiGroups": [group], "resources": [plural]}]);
            let forms = [
                json!({"webhooks": [{}, {"rules": rules}]}),
                json!({"spec": {"matchConstraints": {"resourceRules": rules}}}),
            ];
            assert_eq!(forms.each_ref().map(has_a_say), [expected; 2], "{rules}");
        }
    }
}
