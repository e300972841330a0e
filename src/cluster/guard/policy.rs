//! The admission policies and their bindings. Every default is spelled out, so that a live spec is either equal or edited.

use crate::{api::names, manifest::Resource};
use serde_json::{Value, json};

pub const NAME: &str = "windlass-guard";
const GROUP: &str = "admissionregistration.k8s.io";

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Policy {
    /// For the CRDs and namespaces that have some installation's label.
    Labelled,
    /// For the CRDs of the groups that one installation claims.
    Claimed { installation: String, groups: Vec<String> },
}

/// Those of policies and of bindings, in the order of their creation.
pub fn collections() -> [Resource; 2] {
    ["validatingadmissionpolicies", "validatingadmissionpolicybindings"]
        .map(|plural| Resource::new(GROUP, "v1", plural))
}

pub fn name_for_claims(installation: &str) -> String {
    format!("{NAME}.{installation}")
}

/// Whether a label puts a CRD or a namespace under the guard.
pub fn is_mark(label: &str) -> bool {
    label.starts_with(names::OWNER_PREFIX) || label.starts_with(names::GUARDED_PREFIX)
}

impl Policy {
    pub fn name(&self) -> String {
        match self {
            Self::Labelled => NAME.into(),
            Self::Claimed { installation, .. } => name_for_claims(installation),
        }
    }

    /// The policy and its binding.
    pub fn objects(&self) -> [Value; 2] {
        let (name, api_version) = (self.name(), format!("{GROUP}/v1"));
        let binding = json!({"policyName": name, "validationActions": ["Deny"]});
        [("ValidatingAdmissionPolicy", self.spec()), ("ValidatingAdmissionPolicyBinding", binding)].map(
            |(kind, spec)| json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec}),
        )
    }

    /// The request to delete a collection has no name, so all is read from `oldObject`.
    fn spec(&self) -> Value {
        let (owner, guarded, confirm) = (names::OWNER_PREFIX, names::GUARDED_PREFIX, names::CONFIRM_DELETE);
        let rule = |group: &str, plural: &str| json!({"apiGroups": [group], "apiVersions": ["*"], "operations": ["DELETE"], "resources": [plural], "scope": "*"});
        let mut rules = vec![rule("apiextensions.k8s.io", "customresourcedefinitions")];
        let owners = match self {
            Self::Labelled => {
                rules.push(rule("", "namespaces"));
                format!(
                    "has(oldObject.metadata.labels) ? oldObject.metadata.labels.filter(key, key.startsWith('{owner}') || key.startsWith('{guarded}'))\
                     .map(key, key.split('/')[1]) : []"
                )
            }
            // A CRD that has an owner is under the other policy, and is that owner's to delete.
            Self::Claimed { installation, groups } => format!(
                "oldObject.spec.group in {} && !oldObject.metadata.?labels.orValue({{}}).exists(key, key.startsWith('{owner}')) ? {} : []",
                json!(groups),
                json!([installation])
            ),
        };
        // Deleting the CRD of the installations is how Windlass is removed, also one that manages itself.
        let passes = format!(
            "size(variables.owners) == 0 || has(oldObject.metadata.deletionTimestamp) \
             || oldObject.metadata.name == 'controllerinstallations.windlass.dev' \
             || oldObject.metadata.?annotations[?'{confirm}'].orValue('') == 'true'"
        );
        let message = format!(
            "'it belongs to the Windlass installation ' + variables.owners[0] + (size(variables.owners) > 1 ? ' and others' : '') \
             + ', and deleting it erases all of its objects. To delete it anyway, first run: kubectl annotate --overwrite ' \
             + (request.resource.resource == 'namespaces' ? 'namespace ' : 'crd ') + oldObject.metadata.name + ' {confirm}=true'"
        );
        json!({
            "failurePolicy": "Fail",
            "matchConstraints": {"matchPolicy": "Equivalent", "namespaceSelector": {}, "objectSelector": {}, "resourceRules": rules},
            "variables": [{"name": "owners", "expression": owners}],
            "validations": [{"expression": passes, "messageExpression": message, "reason": "Forbidden"}],
        })
    }
}
