//! Helm's hooks: objects that are created at a point of an install, upgrade, rollback or uninstall, and not kept.

use crate::{
    api::Reason,
    manifest::{Declared, Json},
};
use derive_more::Display;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub const HOOK: &str = "helm.sh/hook";
const WEIGHT: &str = "helm.sh/hook-weight";
pub const DELETE_POLICY: &str = "helm.sh/hook-delete-policy";
const TEST: [&str; 2] = ["test", "test-success"];

/// The order in which Helm creates kinds. All others follow, by name.
const KIND_ORDER: &str = "PriorityClass Namespace NetworkPolicy ResourceQuota LimitRange PodSecurityPolicy \
    PodDisruptionBudget ServiceAccount Secret ConfigMap StorageClass PersistentVolume PersistentVolumeClaim \
    CustomResourceDefinition ClusterRole ClusterRoleBinding Role RoleBinding Service DaemonSet Pod \
    ReplicationController ReplicaSet Deployment HorizontalPodAutoscaler StatefulSet Job CronJob IngressClass Ingress \
    APIService MutatingWebhookConfiguration ValidatingWebhookConfiguration";

/// Part of a stored revision.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Hook {
    /// One with only a `generateName` has that for its name.
    pub object: Declared,
    pub phases: Vec<HookPhase>,
    pub deletion: Deletion,
    #[serde(default)]
    pub generated: bool,
    /// The check that it runs for, in the phase `Test`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub check: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, Display)]
#[serde(rename_all = "kebab-case")]
#[display(rename_all = "kebab-case")]
pub enum HookPhase {
    PreInstall,
    PostInstall,
    PreUpgrade,
    PostUpgrade,
    PreRollback,
    PostRollback,
    PreDelete,
    PostDelete,
    /// Only the tests that a check asks for have it.
    Test,
}

/// Where among the steps a phase comes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Moment {
    BeforeRollout,
    AfterRollout,
    Check,
    BeforeUninstall,
    AfterUninstall,
}

/// A hook's delete policies.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Deletion {
    pub before_creation: bool,
    pub on_success: bool,
    pub on_failure: bool,
}

impl HookPhase {
    pub fn moment(self) -> Moment {
        match self {
            Self::PreInstall | Self::PreUpgrade | Self::PreRollback => Moment::BeforeRollout,
            Self::PostInstall | Self::PostUpgrade | Self::PostRollback => Moment::AfterRollout,
            Self::Test => Moment::Check,
            Self::PreDelete => Moment::BeforeUninstall,
            Self::PostDelete => Moment::AfterUninstall,
        }
    }

    pub fn is_of_rollout(self) -> bool {
        matches!(self.moment(), Moment::BeforeRollout | Moment::AfterRollout | Moment::Check)
    }

    pub fn failure_reason(self) -> Reason {
        if self == Self::Test { Reason::CheckFailed } else { Reason::HookFailed }
    }
}

impl Hook {
    pub fn new(object: Declared) -> Self {
        let body = object.body();
        let policies = words(&body, DELETE_POLICY).unwrap_or_else(|| vec!["before-hook-creation".into()]);
        let has = |policy: &str| policies.iter().any(|listed| listed == policy);
        let deletion = Deletion {
            before_creation: has("before-hook-creation"),
            on_success: has("hook-succeeded"),
            on_failure: has("hook-failed"),
        };
        Self { object, phases: phases(&body), deletion, generated: has_generated_name(&body), check: None }
    }

    /// Helm runs hooks by weight, then name, then kind.
    pub fn order(&self) -> impl Ord + use<> {
        let (id, body) = (&self.object.id, self.object.body());
        let name = if self.generated { String::new() } else { id.name.to_string() };
        (
            weight(&body),
            name,
            KIND_ORDER.split(' ').position(|kind| kind == id.kind).unwrap_or(usize::MAX),
            id.kind.clone(),
        )
    }
}

/// One that is not a number counts as 0.
pub fn weight(object: &Value) -> i64 {
    object["metadata"]["annotations"][WEIGHT].text().parse().unwrap_or(0)
}

/// The text of the annotation that makes an object a hook.
pub fn annotation(object: &Value) -> Option<&str> {
    object["metadata"]["annotations"][HOOK].as_str()
}

/// Empty for a test, and for a hook that names a phase which Helm does not know.
pub fn phases(object: &Value) -> Vec<HookPhase> {
    let named = words(object, HOOK).into_iter().flatten().filter(|word| !TEST.contains(&&**word));
    named.map(|word| HookPhase::deserialize(json!(word)).ok()).collect::<Option<_>>().unwrap_or_default()
}

pub fn is_test(object: &Value) -> bool {
    words(object, HOOK).into_iter().flatten().any(|word| TEST.contains(&&*word))
}

/// Gives a hook that has only a `generateName` that as its name, since every object needs one on the way.
pub fn name_if_generated(object: &mut Value) {
    let metadata = &object["metadata"];
    if annotation(object).is_some() && metadata["name"].text().is_empty() && metadata["generateName"].is_string() {
        object.put(&["metadata", "name"], metadata["generateName"].clone());
    }
}

pub fn has_generated_name(object: &Value) -> bool {
    object["metadata"]["name"] == object["metadata"]["generateName"]
}

fn words(object: &Value, key: &str) -> Option<Vec<String>> {
    let text = object["metadata"]["annotations"][key].as_str()?;
    Some(text.split(',').map(|word| word.trim().to_lowercase()).collect())
}

#[cfg(test)]
mod tests {
    use super::{HookPhase::*, *};

    fn hook(kind: &str, metadata: Value) -> Hook {
        let mut body = json!({"apiVersion": "v1", "kind": kind, "metadata": metadata});
        name_if_generated(&mut body);
        Hook::new(Declared::new(&body, None))
    }

    #[test]
    fn annotations_are_read_as_helm_reads_them() {
        for (phases, policy, expected, [before_creation, on_success, on_failure]) in [
            ("pre-install", None, &[PreInstall][..], [true, false, false]),
            (" Post-Upgrade ,test", Some("Hook-Failed, hook-succeeded"), &[PostUpgrade], [false, true, true]),
            ("pre-install,crd-install", Some(""), &[], [false; 3]),
        ] {
            let hook = hook("Job", json!({"name": "a", "annotations": {HOOK: phases, DELETE_POLICY: policy}}));
            assert_eq!(
                (&hook.phases[..], hook.deletion),
                (expected, Deletion { before_creation, on_success, on_failure })
            );
        }
    }

    #[test]
    fn hooks_run_by_weight_then_name_then_kind() {
        let ordered = [
            ("Job", "name", "z", "-10"),
            ("Job", "name", "z", "-9"),
            ("Job", "generateName", "z-", "heavy"),
            ("ServiceAccount", "name", "a", "0"),
            ("Job", "name", "a", ""),
            ("Gadget", "name", "a", "0"),
            ("Widget", "name", "a", "0"),
            ("ServiceAccount", "name", "b", "0"),
            ("Job", "name", "a", "+2"),
        ];
        let keys = ordered.map(|(kind, key, name, weight)| {
            hook(kind, json!({key: name, "annotations": {HOOK: "pre-install", WEIGHT: weight}})).order()
        });
        assert!(keys.is_sorted_by(|earlier, later| earlier < later));
    }
}
