//! Whether an operator can run on a version of Kubernetes.

use super::operator::{Operator, Reason};
use crate::version::{self, Range};
use semver::Version;

/// The newest minor version whose removals are certain. The table has the later ones that are announced.
const KNOWN_UP_TO: u64 = 37;

/// Each API with the minor version that no longer serves it, from the life cycles in `k8s.io/api`. Without kinds, all go.
const REMOVED: [(u64, &str, &str); 30] = [
    (16, "apps/v1beta1", ""),
    (16, "apps/v1beta2", ""),
    (16, "extensions/v1beta1", "DaemonSet Deployment NetworkPolicy PodSecurityPolicy ReplicaSet"),
    (22, "admissionregistration.k8s.io/v1beta1", "MutatingWebhookConfiguration ValidatingWebhookConfiguration"),
    (22, "apiextensions.k8s.io/v1beta1", ""),
    (22, "apiregistration.k8s.io/v1beta1", ""),
    (22, "certificates.k8s.io/v1beta1", "CertificateSigningRequest"),
    (22, "coordination.k8s.io/v1beta1", "Lease"),
    (22, "extensions/v1beta1", "Ingress"),
    (22, "networking.k8s.io/v1beta1", "Ingress IngressClass"),
    (22, "rbac.authorization.k8s.io/v1beta1", ""),
    (22, "scheduling.k8s.io/v1beta1", "PriorityClass"),
    (22, "storage.k8s.io/v1beta1", "CSIDriver CSINode StorageClass VolumeAttachment"),
    (25, "autoscaling/v2beta1", ""),
    (25, "batch/v1beta1", ""),
    (25, "discovery.k8s.io/v1beta1", ""),
    (25, "node.k8s.io/v1beta1", ""),
    (25, "policy/v1beta1", ""),
    (26, "autoscaling/v2beta2", ""),
    (26, "flowcontrol.apiserver.k8s.io/v1beta1", ""),
    (27, "storage.k8s.io/v1beta1", "CSIStorageCapacity"),
    (29, "flowcontrol.apiserver.k8s.io/v1beta2", ""),
    (32, "flowcontrol.apiserver.k8s.io/v1beta3", ""),
    (34, "admissionregistration.k8s.io/v1beta1", "ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding"),
    (37, "networking.k8s.io/v1beta1", "IPAddress ServiceCIDR"),
    (37, "storage.k8s.io/v1beta1", "VolumeAttributesClass"),
    (38, "resource.k8s.io/v1beta1", ""),
    (39, "resource.k8s.io/v1beta2", "DeviceClass ResourceClaim ResourceClaimTemplate ResourceSlice"),
    (40, "admissionregistration.k8s.io/v1beta1", "MutatingAdmissionPolicy MutatingAdmissionPolicyBinding"),
    (40, "certificates.k8s.io/v1beta1", "ClusterTrustBundle"),
];

/// `is_asked` if the user has named the version, and so should hear where there is no answer.
pub(super) fn check(operator: &mut Operator, kubernetes: &str, is_asked: bool) {
    let Some(target) = version::parse(kubernetes) else { return };
    match operator.traits.kubernetes.clone() {
        Some(range) if !allows(&range, &target, version::is_exact(kubernetes)) => operator
            .find(Reason::KubernetesUnsupported, format!("it needs Kubernetes {range}, which rules out {kubernetes}")),
        None if is_asked => {
            operator.unknown.push(format!("whether it runs on Kubernetes {kubernetes}: no chart tells"))
        }
        _ => {}
    }
    for (kind, api) in std::mem::take(&mut operator.traits.apis) {
        let is_it = |(_, removed, kinds): &&(u64, &str, &str)| {
            *removed == api && (kinds.is_empty() || kinds.split(' ').any(|one| one == kind))
        };
        if let Some((minor, ..)) = REMOVED.iter().find(is_it).filter(|(minor, ..)| *minor <= target.minor) {
            operator.find(
                Reason::KubernetesUnsupported,
                format!("it has a {kind} of {api}, which Kubernetes 1.{minor} does not serve"),
            );
        }
    }
}

/// A version without its patch stands for all its patches.
fn allows(range: &str, target: &Version, has_patch: bool) -> bool {
    let late = Version { patch: if has_patch { target.patch } else { 99 }, ..target.clone() };
    Range::parse(range).ok().is_none_or(|range| range.takes(target) || range.takes(&late))
}

pub(super) fn limit_of_knowledge(kubernetes: &str) -> Option<String> {
    let is_beyond = version::parse(kubernetes)?.minor > KNOWN_UP_TO;
    is_beyond.then(|| format!("which APIs Kubernetes removes after 1.{KNOWN_UP_TO}: this Windlass is older than that"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_and_a_removed_api_rule_a_version_out() {
        for (range, api, kubernetes, findings) in [
            ("", "policy/v1", "1.35", 0),
            (">=1.22.0-0 <1.35.0-0", "policy/v1", "1.35", 1),
            (">=1.35.2", "policy/v1", "1.35", 0),
            (">=1.35.2", "policy/v1", "1.35.1", 1),
            ("", "policy/v1beta1", "1.24.9", 0),
            ("", "policy/v1beta1", "1.25", 1),
        ] {
            let mut operator = Operator::default();
            operator.traits.kubernetes = Some(range.into());
            operator.traits.apis.insert(("PodDisruptionBudget".into(), api.into()));
            check(&mut operator, kubernetes, true);
            assert_eq!(operator.findings.len(), findings, "{range} {api} {kubernetes}");
        }
    }
}
