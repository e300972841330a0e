//! The roles that let a namespace's admins, editors and viewers use a bundle's custom resources. The names are OLM's.

use crate::manifest::{
    Class, ContentDigest, Declared, Json,
    kinds::rbac::{role, rule},
};
use serde_json::{Value, json};
use std::collections::BTreeSet;

/// Kubernetes aggregates `view` into `edit`, and `edit` into `admin`.
const VERBS: [(&str, &[&str]); 3] =
    [("admin", &["*"]), ("edit", &["create", "update", "patch", "delete"]), ("view", &["get", "list", "watch"])];

pub(super) fn render(csv: &Value) -> impl Iterator<Item = Value> {
    let owned = |list: &str| csv["spec"][list]["owned"].items().iter();
    let crds = owned("customresourcedefinitions").map(|crd| (crd["name"].text(), crd["version"].text()));
    let apis = owned("apiservicedefinitions").map(|api| ["name", "group", "version"].map(|field| api[field].text()));
    let apis = BTreeSet::from_iter(apis.filter(|[plural, ..]| !plural.is_empty()));
    let of_apis = apis.into_iter().flat_map(|[plural, group, version]| for_resource(plural, group, version));
    BTreeSet::from_iter(crds).into_iter().flat_map(|(name, version)| for_crd(name, version)).chain(of_apis)
}

fn for_crd(name: &str, version: &str) -> impl Iterator<Item = Value> + use<> {
    let (plural, group) = name.split_once('.').unwrap_or_default();
    let mut read_crd = rule("apiextensions.k8s.io", &["customresourcedefinitions"], &["get"]);
    read_crd["resourceNames"] = json!([name]);
    let crd_view = aggregated(&format!("{name}-{version}-crdview"), "view", read_crd);
    for_resource(plural, group, version).into_iter().chain([crd_view])
}

fn for_resource(plural: &str, group: &str, version: &str) -> [Value; 3] {
    VERBS.map(|(to, verbs)| aggregated(&format!("{plural}.{group}-{version}-{to}"), to, rule(group, &[plural], verbs)))
}

fn aggregated(name: &str, to: &str, rule: Value) -> Value {
    let mut role = role("ClusterRole", name, json!([rule]));
    role["metadata"]["labels"] = json!({format!("rbac.authorization.k8s.io/aggregate-to-{to}"): "true"});
    role
}

/// The name of the CRD that an object is one of these roles for. By content, so that no patch can smuggle rules into it.
pub fn crd_of_user_role(declared: &Declared) -> Option<String> {
    let name = Some(&declared.id).filter(|id| id.class() == Class::Role && id.name.contains('.'))?.name.as_str();
    let rule = &declared.body()["rules"][0];
    let by_resource = || format!("{}.{}", rule["resources"][0].text(), rule["apiGroups"][0].text());
    let crd = rule["resourceNames"][0].as_str().map_or_else(by_resource, String::from);
    let (version, _) = name.strip_prefix(&crd)?.strip_prefix('-')?.rsplit_once('-')?;
    // `*.example.com` would give rights on a whole group, but no CRD has such a name.
    for_crd(&crd, version).any(|role| ContentDigest::of(&role) == declared.digest).then_some(crd)
}
