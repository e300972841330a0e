//! The rules of a sync by Argo CD 3, which renders with `helm template` and writes as kubectl does.

use super::tool::{Method, Start, Tool, Treatment, Wanted, Write};
use crate::{
    chart::Sight,
    cluster::{Client, Detail, Path, discovery},
    installer::{Release, argocd, release::SyncSettings},
    manifest::{Class, Json, Moment, ObjectId, Resource, marks::tracking, rendered::hook},
    problem::{Problem, Result},
    resources::LAST_APPLIED,
};
use serde_json::{Value, json};

/// All annotations of an object together.
const MAX_ANNOTATION_BYTES: usize = 256 << 10;

pub struct ArgoCd {
    start: Start,
    name: String,
    settings: SyncSettings,
}

impl ArgoCd {
    pub async fn read(release: &Release, settings: &SyncSettings, client: &Client) -> Result<Self> {
        let live = match discovery::any_version(client, argocd::GROUP, "Application").await? {
            Some(served) => {
                let named = Path::within(&served.resource, &settings.namespace).named_only(&release.name);
                match &mut client.list(named, Detail::Full).await?[..] {
                    [] => Value::Null,
                    [only] => only.take(),
                    _ => {
                        return Err(Problem::invalid(
                            "it has no metadata.namespace, and the cluster has several of its name",
                        ));
                    }
                }
            }
            None => Value::Null,
        };
        let stub = |listed: &Value| {
            let api = Resource::new(listed["group"].text(), listed["version"].text(), "").api_version();
            let metadata = json!({"namespace": listed["namespace"], "name": listed["name"]});
            json!({"apiVersion": api, "kind": listed["kind"], "metadata": metadata})
        };
        let listed = live["status"]["resources"].items().iter().filter(|listed| listed["hook"] != true);
        let start = Start {
            values: None,
            version: argocd::synced_version(&live).map(String::from),
            objects: listed.map(stub).collect(),
            namespace: release.namespace.clone(),
            number: 1,
            sight: Sight::apis_of(client).await?,
            manager: "argocd-controller",
            creates_namespace: settings.options.iter().any(|option| option == "CreateNamespace=true"),
            is_helms: false,
            prunes: settings.prunes,
            warning: None,
            refusal: None,
        };
        Ok(Self { start, name: release.name.clone(), settings: settings.clone() })
    }

    /// Whether the Application or one of these objects has an option.
    fn has(&self, option: &str, objects: &[Option<&Value>]) -> bool {
        self.settings.options.iter().any(|own| own == option)
            || objects.iter().flatten().any(|one| has_option(one, option))
    }

    /// Argo CD's own marks are as they were, and so are the fields that it is told to ignore.
    fn body(&self, object: &Wanted, live: &Value) -> Value {
        let (mut body, metadata) = (object.body.clone(), &live["metadata"]);
        let mut marks = tracking::marks(metadata);
        marks.retain(|(map, key)| key.starts_with("argocd.") || metadata[map][key] == self.name);
        marks.push(("annotations", "argocd.argoproj.io/installation-id"));
        for (map, key) in marks.into_iter().filter(|(map, key)| metadata[map].get(key).is_some()) {
            body.put(&["metadata", map, key], metadata[map][key].clone());
        }
        let ObjectId { group, kind, namespace, name } = &object.id;
        let is_for_it = |entry: &&Value| {
            [("group", group), ("kind", kind)].iter().all(|(key, own)| ["*", own].contains(&entry[key].text()))
                && [("namespace", namespace), ("name", name)]
                    .iter()
                    .all(|(key, own)| ["", own].contains(&entry[key].text()))
        };
        for pointer in self.settings.ignored.iter().filter(is_for_it).flat_map(|entry| entry["jsonPointers"].strings())
        {
            if let Some((declared, kept)) = body.pointer_mut(pointer).zip(live.pointer(pointer)) {
                declared.clone_from(kept);
            }
        }
        body
    }
}

fn words<'o>(object: &'o Value, annotation: &str) -> Vec<&'o str> {
    tracking::options(&object["metadata"], annotation).collect()
}

fn has_option(object: &Value, option: &str) -> bool {
    words(object, tracking::ARGO_SYNC_OPTIONS).contains(&option)
}

/// `None` unless it is a hook. Helm's hooks of an install run at every sync, as those of an upgrade do.
fn as_hook(object: &Value) -> Option<Treatment> {
    let mut phases = words(object, "argocd.argoproj.io/hook");
    if phases.is_empty() {
        hook::annotation(object).filter(|named| *named != "crd-install")?;
        let own_word = |word: &str| match word {
            "pre-install" | "pre-upgrade" => "PreSync",
            "post-install" | "post-upgrade" => "PostSync",
            _ => "",
        };
        phases = words(object, "helm.sh/hook").into_iter().map(own_word).collect();
    }
    let moments =
        [("PreSync", Moment::BeforeRollout), ("Sync", Moment::AfterRollout), ("PostSync", Moment::AfterRollout)];
    let runs = moments.into_iter().filter(|(phase, _)| phases.contains(phase));
    let runs = Vec::from_iter(runs.map(|(phase, moment)| (moment, phase.into())));
    let policies =
        ["argocd.argoproj.io/hook-delete-policy", "helm.sh/hook-delete-policy"].map(|key| words(object, key)).concat();
    let deletes_first = policies.is_empty()
        || policies.iter().any(|policy| ["BeforeHookCreation", "before-hook-creation"].contains(policy));
    Some(if runs.is_empty() { Treatment::Ignore } else { Treatment::Hook { runs, deletes_first } })
}

impl Tool for ArgoCd {
    fn start(&self) -> &Start {
        &self.start
    }

    fn treat(&self, object: &Wanted, _: Option<&Value>, live: Option<&Value>) -> Treatment {
        if let Some(hook) = as_hook(&object.body) {
            return hook;
        }
        let (declared, current) = (Some(&object.body), live.unwrap_or(&Value::Null));
        let method = if self.has("Replace=true", &[declared, live]) {
            Method::Replace
        } else if self.has("ServerSideApply=true", &[declared]) && !has_option(&object.body, "ServerSideApply=false") {
            Method::ForcedApply
        } else {
            Method::ThreeWay
        };
        let (body, may_recreate) = (self.body(object, current), self.has("Force=true", &[declared, live]));
        let is_updated_in_place = matches!(object.id.class(), Class::Crd | Class::Namespace);
        if method == Method::Replace && may_recreate && live.is_some() && !is_updated_in_place {
            return Treatment::Recreate("it has Replace=true and Force=true");
        }
        if method == Method::ThreeWay && body.to_string().len() > MAX_ANNOTATION_BYTES {
            let why =
                "it is too large for the annotation of a client-side apply; add the sync option ServerSideApply=true";
            return Treatment::Refuse(Problem::invalid(why));
        }
        let old = serde_json::from_str(current["metadata"]["annotations"][LAST_APPLIED].text()).ok();
        Treatment::Write(Write { method, body, old, adopts: false, may_recreate })
    }

    fn spares(&self, id: &ObjectId, _: &Value, live: &Value) -> Option<&'static str> {
        let metadata = &live["metadata"];
        let is_tracked = tracking::claimants(metadata).contains(&tracking::Tool::ArgoCd)
            || metadata["labels"][tracking::INSTANCE] == self.name;
        match id.class() {
            Class::Crd if !is_tracked => Some("Argo CD prunes no CRD that lacks its mark"),
            _ if !is_tracked => Some("it lacks Argo CD's mark"),
            _ if self.has("Prune=false", &[Some(live)]) => Some("it has Prune=false"),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::manifest::text::yaml;

    #[test]
    fn hooks_are_mapped_to_the_phases_of_a_sync() {
        let hook = |phase: &str, moment, deletes_first| {
            Some(Treatment::Hook { runs: vec![(moment, phase.into())], deletes_first })
        };
        for (annotations, expected) in [
            ("{}", None),
            ("{helm.sh/hook: crd-install}", None),
            ("{helm.sh/hook: test}", Some(Treatment::Ignore)),
            ("{helm.sh/hook: 'pre-install,pre-upgrade'}", hook("PreSync", Moment::BeforeRollout, true)),
            (
                "{helm.sh/hook: post-install, helm.sh/hook-delete-policy: hook-succeeded}",
                hook("PostSync", Moment::AfterRollout, false),
            ),
            ("{helm.sh/hook: pre-install, argocd.argoproj.io/hook: Skip}", Some(Treatment::Ignore)),
        ] {
            assert_eq!(
                as_hook(&json!({"metadata": {"annotations": yaml::value(annotations)}})),
                expected,
                "{annotations}"
            );
        }
    }
}
