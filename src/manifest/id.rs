//! What names an object, and the kinds that get special treatment.

use super::{Json, Name};
use crate::api::{PlanStep, StepAction, StepState, Target};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::fmt;

/// An object's identity, which its API version is no part of. A cluster-scoped object's namespace is empty.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ObjectId {
    #[serde(default, skip_serializing_if = "Name::is_empty")]
    pub group: Name,
    pub kind: Name,
    #[serde(default, skip_serializing_if = "Name::is_empty")]
    pub namespace: Name,
    pub name: Name,
}

/// Kinds by the part they play.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Namespace,
    Crd,
    Account,
    Role,
    Binding,
    Secret,
    Service,
    Volume,
    /// Runs pods until they roll out or finish.
    Workload,
    CronJob,
    Webhook,
    ApiService,
    /// Any other kind that Kubernetes itself serves.
    Configuration,
    Custom,
}

pub const RBAC: &str = "rbac.authorization.k8s.io";

/// Kubernetes' own groups, each with its cluster-scoped kinds.
const BUILT_IN: &[(&str, &[&str])] = &[
    ("", &["Namespace", "Node", "PersistentVolume", "ComponentStatus"]),
    ("apps", &[]),
    ("autoscaling", &[]),
    ("batch", &[]),
    ("extensions", &["PodSecurityPolicy"]),
    ("policy", &["PodSecurityPolicy"]),
    (RBAC, &["ClusterRole", "ClusterRoleBinding"]),
    (
        "admissionregistration.k8s.io",
        &[
            "MutatingWebhookConfiguration",
            "ValidatingWebhookConfiguration",
            "MutatingAdmissionPolicy",
            "MutatingAdmissionPolicyBinding",
            "ValidatingAdmissionPolicy",
            "ValidatingAdmissionPolicyBinding",
        ],
    ),
    ("apiextensions.k8s.io", &["CustomResourceDefinition"]),
    ("apiregistration.k8s.io", &["APIService"]),
    ("certificates.k8s.io", &["CertificateSigningRequest", "ClusterTrustBundle"]),
    ("coordination.k8s.io", &[]),
    ("discovery.k8s.io", &[]),
    ("events.k8s.io", &[]),
    ("flowcontrol.apiserver.k8s.io", &["FlowSchema", "PriorityLevelConfiguration"]),
    ("networking.k8s.io", &["IngressClass", "IPAddress", "ServiceCIDR"]),
    ("node.k8s.io", &["RuntimeClass"]),
    ("resource.k8s.io", &["DeviceClass", "ResourceSlice"]),
    ("scheduling.k8s.io", &["PriorityClass"]),
    ("storage.k8s.io", &["StorageClass", "CSIDriver", "CSINode", "VolumeAttachment", "VolumeAttributesClass"]),
];

impl ObjectId {
    pub fn new(group: &str, kind: &str, namespace: &str, name: &str) -> Self {
        Self { group: group.into(), kind: kind.into(), namespace: namespace.into(), name: name.into() }
    }

    pub fn crd(name: &str) -> Self {
        Self::new("apiextensions.k8s.io", "CustomResourceDefinition", "", name)
    }

    pub fn api_service(group: &str, version: &str) -> Self {
        Self::new("apiregistration.k8s.io", "APIService", "", &format!("{version}.{group}"))
    }

    pub fn of(object: &Value) -> Self {
        let group = object["apiVersion"].text().rsplit_once('/').map_or("", |(group, _)| group);
        let metadata = &object["metadata"];
        Self::new(group, object["kind"].text(), metadata["namespace"].text(), metadata["name"].text())
    }

    /// What an ownerReference names, if that is in `namespace`.
    pub fn of_owner(reference: &Value, namespace: &str) -> Self {
        Self { namespace: namespace.into(), name: reference["name"].text().into(), ..Self::of(reference) }
    }

    pub fn class(&self) -> Class {
        match (self.group.as_str(), self.kind.as_str()) {
            ("", "Namespace") => Class::Namespace,
            ("", "ServiceAccount") => Class::Account,
            ("", "Secret") => Class::Secret,
            ("", "Service") => Class::Service,
            ("", "PersistentVolume" | "PersistentVolumeClaim") => Class::Volume,
            ("", "Pod") | ("apps", "Deployment" | "StatefulSet" | "DaemonSet" | "ReplicaSet") | ("batch", "Job") => {
                Class::Workload
            }
            ("batch", "CronJob") => Class::CronJob,
            (RBAC, "Role" | "ClusterRole") => Class::Role,
            (RBAC, "RoleBinding" | "ClusterRoleBinding") => Class::Binding,
            ("apiextensions.k8s.io", "CustomResourceDefinition") => Class::Crd,
            ("apiregistration.k8s.io", "APIService") => Class::ApiService,
            ("admissionregistration.k8s.io", "MutatingWebhookConfiguration" | "ValidatingWebhookConfiguration") => {
                Class::Webhook
            }
            _ if self.built_in_cluster_scoped().is_some() => Class::Configuration,
            _ => Class::Custom,
        }
    }

    /// Whether it is a Secret or a ConfigMap.
    pub fn has_keys(&self) -> bool {
        self.group.is_empty() && ["Secret", "ConfigMap"].contains(&self.kind.as_str())
    }

    pub fn is_job(&self) -> bool {
        self.group == "batch" && self.kind == "Job"
    }

    /// Whether the kind is cluster-scoped, if Kubernetes itself serves its group.
    pub fn built_in_cluster_scoped(&self) -> Option<bool> {
        let (_, kinds) = BUILT_IN.iter().find(|(group, _)| *group == self.group)?;
        Some(kinds.contains(&self.kind.as_str()))
    }

    /// A step of a plan, on this object.
    pub fn step(&self, action: StepAction, state: StepState, note: Option<String>) -> PlanStep {
        let Self { group, kind, namespace, name } = self.clone();
        PlanStep {
            action,
            group: group.into(),
            kind: kind.into(),
            namespace: namespace.into(),
            name: name.into(),
            state,
            note,
        }
    }

    /// As `matches`, but in a name, `*` stands for any text.
    pub fn is_among(&self, targets: &[Target]) -> bool {
        let fits = |pattern: &str| {
            let mut parts = pattern.split('*');
            let rest = self.name.strip_prefix(parts.next().unwrap_or_default());
            let Some(last) = parts.next_back() else { return rest == Some("") };
            let rest = rest.and_then(|rest| rest.strip_suffix(last));
            rest.and_then(|rest| parts.try_fold(rest, |rest, part| Some(rest.split_once(part)?.1))).is_some()
        };
        targets.iter().any(|target| {
            self.matches(&Target { name: None, ..target.clone() }) && target.name.as_deref().is_none_or(fits)
        })
    }

    pub fn matches(&self, target: &Target) -> bool {
        let fits = |wanted: &Option<String>, actual: &str| wanted.as_ref().is_none_or(|wanted| wanted == actual);
        target.kind == self.kind
            && fits(&target.name, &self.name)
            && fits(&target.group, &self.group)
            && fits(&target.namespace, &self.namespace)
    }
}

impl fmt::Display for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.namespace.as_str() {
            "" => write!(f, "{} {}", self.kind, self.name),
            namespace => write!(f, "{} {namespace}/{}", self.kind, self.name),
        }
    }
}
