//! The admission policy and its binding. Every default is spelled out, so that a live spec is either equal or edited.

use crate::{api::names, manifest::Resource};
use serde_json::{Value, json};

pub const NAME: &str = "windlass-guard";
const GROUP: &str = "admissionregistration.k8s.io";

/// Each with its collection, in the order of their creation.
pub fn objects() -> [(Resource, Value); 2] {
    let binding = json!({"policyName": NAME, "validationActions": ["Deny"]});
    let object = |kind: &str, plural: &str, spec: Value| {
        let resource = Resource::new(GROUP, "v1", plural);
        let body =
            json!({"apiVersion": resource.api_version(), "kind": kind, "metadata": {"name": NAME}, "spec": spec});
        (resource, body)
    };
    [
        object("ValidatingAdmissionPolicy", "validatingadmissionpolicies", policy()),
        object("ValidatingAdmissionPolicyBinding", "validatingadmissionpolicybindings", binding),
    ]
}

/// Whether a label puts a CRD or a namespace under the guard.
pub fn is_mark(label: &str) -> bool {
    label.starts_with(names::OWNER_PREFIX) || label.starts_with(names::GUARDED_PREFIX)
}

/// The request to delete a collection has no name, so all is read from `oldObject`.
fn policy() -> Value {
    let (owner, guarded, confirm) = (names::OWNER_PREFIX, names::GUARDED_PREFIX, names::CONFIRM_DELETE);
    let rule = |group: &str, plural: &str| json!({"apiGroups": [group], "apiVersions": ["*"], "operations": ["DELETE"], "resources": [plural], "scope": "*"});
    let owners = format!(
        "has(oldObject.metadata.labels) ? oldObject.metadata.labels.filter(key, key.startsWith('{owner}') || key.startsWith('{guarded}'))\
         .map(key, key.split('/')[1]) : []"
    );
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
        "matchConstraints": {
            "matchPolicy": "Equivalent",
            "namespaceSelector": {},
            "objectSelector": {},
            "resourceRules": [rule("apiextensions.k8s.io", "customresourcedefinitions"), rule("", "namespaces")],
        },
        "variables": [{"name": "owners", "expression": owners}],
        "validations": [{"expression": passes, "messageExpression": message, "reason": "Forbidden"}],
    })
}
