//! How Argo CD and Flux know the objects that they may prune, and the annotations that keep them from it.
//!
//! Removing a tool's marks is not enough: it puts them back for as long as the object is in Git, and a chart may declare the
//! very label that Argo CD tracks by. So an object that a tool claims also gets that tool's own options against pruning.

use super::managed_fields;
use crate::{api::names, manifest::Json};
use serde_json::Value;

/// Argo CD tracks by this label up to version 2, and charts set it to the name of their release.
pub const INSTANCE: &str = "app.kubernetes.io/instance";
pub const ARGO_SYNC_OPTIONS: &str = "argocd.argoproj.io/sync-options";
pub const FLUX_PRUNE: &str = "kustomize.toolkit.fluxcd.io/prune";
pub const ARGO_MANAGERS: [&str; 2] = ["argocd-controller", "argocd-application-controller"];

/// A label or an annotation: its map and its key.
type Mark = (&'static str, &'static str);

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
pub enum Tool {
    ArgoCd,
    Flux,
}

impl Tool {
    const ALL: [Self; 2] = [Self::ArgoCd, Self::Flux];

    /// The marks that an object has by which this tool takes it for its own.
    fn marks_on(self, metadata: &Value) -> Vec<Mark> {
        let mut marks = match self {
            Self::ArgoCd => {
                vec![("annotations", "argocd.argoproj.io/tracking-id"), ("labels", "argocd.argoproj.io/instance")]
            }
            Self::Flux => {
                vec![
                    ("labels", "kustomize.toolkit.fluxcd.io/name"),
                    ("labels", "kustomize.toolkit.fluxcd.io/namespace"),
                ]
            }
        };
        marks.retain(|(map, key)| metadata[map].get(key).is_some());
        let is_argo = |entry: &Value| ARGO_MANAGERS.contains(&entry["manager"].text());
        if self == Self::ArgoCd
            && marks.is_empty()
            && managed_fields::holders(metadata, "labels", INSTANCE).any(is_argo)
        {
            marks.push(("labels", INSTANCE));
        }
        marks
    }

    /// Each annotation with its options.
    fn shield(self) -> &'static [(&'static str, &'static [&'static str])] {
        match self {
            Self::ArgoCd => &[
                (ARGO_SYNC_OPTIONS, &["Prune=false", "Delete=false"]),
                ("argocd.argoproj.io/compare-options", &["IgnoreExtraneous"]),
            ],
            Self::Flux => &[(FLUX_PRUNE, &["disabled"])],
        }
    }
}

/// The marks of all tools that an object has.
pub fn marks(metadata: &Value) -> Vec<Mark> {
    Tool::ALL.into_iter().flat_map(|tool| tool.marks_on(metadata)).collect()
}

/// The tools that have marked an object.
pub fn claimants(metadata: &Value) -> Vec<Tool> {
    Tool::ALL.into_iter().filter(|tool| !tool.marks_on(metadata).is_empty()).collect()
}

/// The options in an annotation, but for those that Windlass has added.
pub fn options_of_others<'m>(metadata: &'m Value, key: &str) -> impl Iterator<Item = &'m str> {
    options(metadata, key).filter(|option| !is_added(metadata, option))
}

/// Whether Flux or Argo CD is told to leave an object that is no longer in Git.
pub fn is_never_pruned(metadata: &Value) -> bool {
    let mut of_flux = options_of_others(metadata, FLUX_PRUNE).chain([metadata["labels"][FLUX_PRUNE].text()]);
    of_flux.any(|option| option.eq_ignore_ascii_case("disabled"))
        || options_of_others(metadata, ARGO_SYNC_OPTIONS).any(|option| option == "Prune=false")
}

/// The words of an annotation that has a list of them.
pub fn options<'m>(metadata: &'m Value, key: &str) -> impl Iterator<Item = &'m str> + use<'m> {
    metadata["annotations"][key].text().split(',').map(str::trim).filter(|option| !option.is_empty())
}

fn is_added(metadata: &Value, option: &str) -> bool {
    options(metadata, names::SHIELD).any(|added| added == option)
}

/// Gives the body of an apply the options against each tool that claims the object, or once did.
///
/// `live` is the metadata of the object, if it exists. `instance` is the label of the installation, and so the name of its
/// Application if Argo CD tracks by label.
pub fn shield(body: &mut Value, live: &Value, instance: Option<&str>) {
    let declared = body["metadata"].clone();
    let claims = |tool: &Tool| {
        let has_instance = |metadata: &Value| instance.is_some_and(|name| metadata["labels"][INSTANCE] == name);
        let is_claimed =
            |metadata| !tool.marks_on(metadata).is_empty() || *tool == Tool::ArgoCd && has_instance(metadata);
        let was_shielded = tool.shield().iter().flat_map(|(_, options)| *options).any(|option| is_added(live, option));
        is_claimed(&declared) || is_claimed(live) || was_shielded
    };
    let mut added = Vec::new();
    for (key, wanted) in Tool::ALL.into_iter().filter(claims).flat_map(Tool::shield) {
        // Its manager changes with a restore, or with a release to Helm.
        let has = |option: &&str| options(live, key).any(|present| present == *option);
        let is_as_added = wanted.iter().all(has) && wanted.iter().any(|option| is_added(live, option));
        // Whoever else has written it would write it again, without end.
        if managed_fields::is_set_by_others(live, "annotations", key) && !is_as_added {
            continue;
        }
        // Flux's annotation is one word, and Argo CD takes the first option of each name.
        let own = Vec::from_iter(options(&declared, key).filter(|own| *key != FLUX_PRUNE || wanted.contains(own)));
        let lacking = Vec::from_iter(wanted.iter().copied().filter(|option| !own.contains(option)));
        if !lacking.is_empty() {
            body.put(&["metadata", "annotations", key], [&lacking[..], &own].concat().join(","));
            added.extend(lacking);
        }
    }
    if !added.is_empty() {
        body.put(&["metadata", "annotations", names::SHIELD], added.join(","));
    }
}

/// The annotations that shield an object which is otherwise left as it is, unless it has had them.
pub fn lacking_shield(live: &Value, instance: Option<&str>) -> Vec<(String, Value)> {
    if live["annotations"].get(names::SHIELD).is_some() {
        return Vec::new();
    }
    let mut body = serde_json::json!({"metadata": {"annotations": live["annotations"]}});
    shield(&mut body, live, instance);
    let changed = body["metadata"]["annotations"].fields().filter(|(key, value)| live["annotations"][key] != **value);
    changed.map(|(key, value)| (key.clone(), value.clone())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::manifest::marks::data;
    use serde_json::json;

    const ARGO: &str = "Prune=false,Delete=false";

    fn shielded(declared: Value, live: &Value) -> Value {
        let mut body = json!({"metadata": declared});
        shield(&mut body, live, Some("app"));
        body
    }

    fn held_by(manager: &str, map: &str, key: &str, value: &str) -> Value {
        let fields = json!({"f:metadata": {format!("f:{map}"): {format!("f:{key}"): {}}}});
        json!({map: {key: value}, "managedFields": [{"manager": manager, "fieldsV1": fields}]})
    }

    #[test]
    fn an_object_is_shielded_from_just_the_tools_that_claim_it() {
        let tracked = json!({"annotations": {"argocd.argoproj.io/tracking-id": "other:/ConfigMap:a/b"}});
        for (declared, live, argo, flux) in [
            (json!({}), json!({}), "", ""),
            (json!({"labels": {INSTANCE: "release"}}), Value::Null, "", ""),
            (json!({"labels": {INSTANCE: "app"}}), Value::Null, ARGO, ""),
            (json!({}), held_by("helm", "labels", INSTANCE, "release"), "", ""),
            (json!({}), held_by("argocd-controller", "labels", INSTANCE, "former"), ARGO, ""),
            (json!({}), json!({"labels": {"argocd.argoproj.io/instance": "former"}}), ARGO, ""),
            (json!({}), tracked.clone(), ARGO, ""),
            (tracked, Value::Null, ARGO, ""),
            (json!({}), json!({"labels": {"kustomize.toolkit.fluxcd.io/name": "apps"}}), "", "disabled"),
            (json!({}), json!({"annotations": {names::SHIELD: "disabled"}}), "", "disabled"),
            (json!({}), json!({"annotations": {names::SHIELD: ARGO, ARGO_SYNC_OPTIONS: ARGO}}), ARGO, ""),
        ] {
            let body = shielded(declared, &live);
            let annotations = &body["metadata"]["annotations"];
            assert_eq!([annotations[ARGO_SYNC_OPTIONS].text(), annotations[FLUX_PRUNE].text()], [argo, flux], "{live}");
            assert!(!data::is_marked(&body), "a shield makes no data of {body}");
        }
    }

    #[test]
    fn the_options_of_a_release_and_of_others_stay_and_count() {
        let with_options =
            |options: &str| json!({"labels": {INSTANCE: "app"}, "annotations": {ARGO_SYNC_OPTIONS: options}});
        for (declared, expected, is_data) in [
            ("Replace=true", "Prune=false,Delete=false,Replace=true", false),
            ("Prune=false", "Delete=false,Prune=false", true),
            ("Delete=confirm", "Prune=false,Delete=false,Delete=confirm", true),
        ] {
            let body = shielded(with_options(declared), &Value::Null);
            assert_eq!(body["metadata"]["annotations"][ARGO_SYNC_OPTIONS], expected);
            assert_eq!(data::is_marked(&body), is_data, "{declared}");
        }
        let live = held_by("kubectl-annotate", "annotations", ARGO_SYNC_OPTIONS, "Prune=false");
        let body = shielded(json!({"labels": {INSTANCE: "app"}}), &live);
        let expected =
            json!({"argocd.argoproj.io/compare-options": "IgnoreExtraneous", names::SHIELD: "IgnoreExtraneous"});
        assert_eq!(body["metadata"]["annotations"], expected);

        let live = held_by("argocd-controller", "annotations", ARGO_SYNC_OPTIONS, "Replace=true");
        let body = shielded(with_options("Replace=true"), &live);
        assert_eq!(body["metadata"]["annotations"][ARGO_SYNC_OPTIONS], "Replace=true", "Argo CD would write it back");
    }

    #[test]
    fn an_object_that_is_used_as_it_is_gets_its_shield_once() {
        let mut live = json!({"labels": {"kustomize.toolkit.fluxcd.io/name": "apps"}});
        live["annotations"] = lacking_shield(&live, None).into_iter().collect();
        assert_eq!(live["annotations"], json!({FLUX_PRUNE: "disabled", names::SHIELD: "disabled"}));
        assert_eq!((lacking_shield(&live, None), lacking_shield(&json!({}), None)), Default::default());
    }
}
