//! An OLM `registry+v1` bundle as plain objects.

use super::{
    Draft, Drafts, Packed,
    controllers::{binding, role},
    webhooks,
};
use crate::{
    manifest::{
        Json, ObjectId, Package, Revision,
        olm::{self, api_need, needs_of},
    },
    problem::{Problem, Result},
};
use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet};

/// Each entry of a ClusterServiceVersion grows into much more, and all of that is parsed at once.
const MAX_ENTRIES: usize = 1000;

/// Replaces the ClusterServiceVersion among `drafts`, if there is one, by what it describes.
pub(super) fn expand(
    installation: &str,
    namespace: &str,
    drafts: &mut Drafts<'_>,
    revision: &mut Revision,
) -> Result<()> {
    let csv = match &drafts.remove(Packed::is_csv)[..] {
        [] => return Ok(()),
        [csv] => csv.open()?.body,
        [first, second, ..] => {
            return Err(Problem::invalid(format!(
                "an installation holds one bundle, but here are {} and {}",
                first.id.name, second.id.name
            )));
        }
    };
    let bundle = Bundle { csv: &csv, installation, namespace };
    let subject = format!("bundle {}", csv["metadata"]["name"].text());
    bundle.expand(drafts, revision).map_err(|problem| problem.about(subject))
}

struct Bundle<'a> {
    csv: &'a Value,
    installation: &'a str,
    namespace: &'a str,
}

impl Bundle<'_> {
    fn expand(&self, drafts: &mut Drafts<'_>, revision: &mut Revision) -> Result<()> {
        let spec = &self.csv["spec"];
        self.check_entries()?;
        self.refuse_unsupported(drafts)?;
        self.describe(revision)?;
        let watches_all = self.watches_all_namespaces()?;
        let mut made = self.deployments(watches_all);
        webhooks::render(
            spec["webhookdefinitions"].items(),
            self.installation,
            self.namespace,
            watches_all,
            &mut made,
            drafts,
        )?;
        made.extend(self.rights(watches_all).into_iter().map(Draft::from));
        // As in OLM, a generated Service or Secret replaces the bundle's placeholder, and the bundle's own account stays.
        let key = |id: &ObjectId| (id.kind.clone(), id.name.clone());
        let generated: BTreeSet<_> = made.iter().map(|draft| key(&ObjectId::of(&draft.body))).collect();
        drafts.remove(|packed| generated.contains(&key(&packed.id)));
        let shipped: BTreeSet<_> = drafts.iter().map(|packed| key(&packed.id)).collect();
        let accounts = self.accounts();
        let missing = accounts.iter().filter(|name| !shipped.contains(&("ServiceAccount".into(), (**name).into())));
        made.extend(
            missing
                .map(|name| json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name}}).into()),
        );
        drafts.edit(
            |packed| packed.id.kind.ends_with("RoleBinding"),
            |binding| {
                self.move_subjects(&mut binding.body, &accounts);
                Ok(())
            },
        )?;
        drafts.extend(made)
    }

    fn check_entries(&self) -> Result<()> {
        let pods = self.strategy("deployments").iter().map(|deployment| &deployment["spec"]["template"]["spec"]);
        let in_pods: usize = pods.map(|pod| pod["containers"].items().len() + pod["volumes"].items().len()).sum();
        let listed = ["deployments", "permissions", "clusterPermissions"].map(|list| self.strategy(list).len());
        if in_pods + listed.iter().sum::<usize>() + self.csv["spec"]["webhookdefinitions"].items().len() > MAX_ENTRIES {
            return Err(Problem::invalid(format!(
                "more than {MAX_ENTRIES} deployments, containers, volumes, permissions and webhooks, the limit"
            )));
        }
        Ok(())
    }

    fn refuse_unsupported(&self, drafts: &Drafts<'_>) -> Result<()> {
        let spec = &self.csv["spec"];
        if spec["install"]["strategy"] != "deployment" {
            return Err(Problem::invalid(format!(
                "the install strategy {} is not supported",
                spec["install"]["strategy"]
            )));
        }
        if !spec["apiservicedefinitions"]["owned"].items().is_empty() {
            return Err(Problem::invalid("apiservicedefinitions.owned is not supported"));
        }
        let shipped: BTreeSet<&str> = drafts.iter().map(|packed| packed.id.name.as_str()).collect();
        let ships = |name: &Value| shipped.contains(name.text());
        match spec["customresourcedefinitions"]["owned"].items().iter().find(|owned| !ships(&owned["name"])) {
            Some(missing) => {
                Err(Problem::invalid(format!("it owns the CRD {} but does not ship it", missing["name"].text())))
            }
            None => Ok(()),
        }
    }

    fn describe(&self, revision: &mut Revision) -> Result<()> {
        let spec = &self.csv["spec"];
        let properties = olm::declared_properties(self.csv)?;
        let typed = properties.iter().map(|property| (property["type"].text(), &property["value"]));
        let mut needs = needs_of(typed).map_err(Problem::invalid)?;
        for crd in spec["customresourcedefinitions"]["required"].items() {
            needs.push(api_need(crd["name"].text().split_once('.').map_or("", |(_, group)| group), crd));
        }
        for api in spec["apiservicedefinitions"]["required"].items().iter().chain(spec["nativeAPIs"].items()) {
            needs.push(api_need(api["group"].text(), api));
        }
        needs.sort();
        needs.dedup();
        revision.needs = needs;
        let bundle = self.csv["metadata"]["name"].text();
        let declared = properties.iter().find(|property| property["type"] == "olm.package");
        let name = declared
            .map_or(bundle.split('.').next().unwrap_or(bundle), |property| property["value"]["packageName"].text());
        revision.package =
            Some(Package { name: name.into(), version: spec["version"].text().into(), bundle: bundle.into() });
        Ok(())
    }

    fn watches_all_namespaces(&self) -> Result<bool> {
        let modes = self.csv["spec"]["installModes"].items();
        let supports = |name: &str| modes.iter().any(|mode| mode["type"] == name && mode["supported"] == true);
        match (supports("AllNamespaces"), supports("OwnNamespace")) {
            (false, false) => {
                Err(Problem::invalid("of the install modes, only AllNamespaces and OwnNamespace are supported"))
            }
            (all, _) => Ok(all),
        }
    }

    fn strategy(&self, list: &str) -> &[Value] {
        self.csv["spec"]["install"]["spec"][list].items()
    }

    fn deployments(&self, watches_all: bool) -> Vec<Draft> {
        let deployment = |described: &Value| {
            let mut body = json!({
                "apiVersion": "apps/v1",
                "kind": "Deployment",
                "metadata": {"name": described["name"], "labels": described["label"]},
                "spec": described["spec"],
            });
            // Operators read these through the downward API.
            let targets = if watches_all { "" } else { self.namespace };
            for (key, value) in [("olm.targetNamespaces", targets), ("olm.operatorNamespace", self.namespace)] {
                body.put(&["spec", "template", "metadata", "annotations", key], value);
            }
            Draft::from(body)
        };
        self.strategy("deployments").iter().map(deployment).collect()
    }

    fn accounts(&self) -> BTreeSet<&str> {
        let granted = self.strategy("permissions").iter().chain(self.strategy("clusterPermissions"));
        let running = self.strategy("deployments").iter().map(|deployment| &deployment["spec"]["template"]["spec"]);
        let names = granted.chain(running).map(|holder| holder["serviceAccountName"].text());
        names.filter(|name| !name.is_empty() && *name != "default").collect()
    }

    /// An operator that watches all namespaces gets its `permissions` in all of them, as under OLM.
    fn rights(&self, watches_all: bool) -> Vec<Value> {
        let mut rules: BTreeMap<(&str, &str), Vec<Value>> = BTreeMap::new();
        let lists = [("Role", "permissions"), ("ClusterRole", "clusterPermissions")];
        for (kind, list) in lists.into_iter().chain(watches_all.then_some(("ClusterRole", "permissions"))) {
            for permission in self.strategy(list) {
                let account =
                    permission["serviceAccountName"].as_str().filter(|name| !name.is_empty()).unwrap_or("default");
                rules.entry((kind, account)).or_default().extend_from_slice(permission["rules"].items());
            }
        }
        let grant = |((kind, account), rules): ((&str, &str), Vec<Value>)| {
            let name = format!("windlass:{}:{account}", self.installation);
            let subject = json!({"kind": "ServiceAccount", "name": account, "namespace": self.namespace});
            [role(kind, &name, json!(rules)), binding(kind, &name, &name, &subject)]
        };
        rules.into_iter().flat_map(grant).collect()
    }

    /// A bundle cannot know its namespace, so its bindings to its own accounts name a placeholder.
    fn move_subjects(&self, binding: &mut Value, accounts: &BTreeSet<&str>) {
        for subject in binding.items_mut("/subjects") {
            let account =
                ObjectId::new("", subject["kind"].text(), subject["namespace"].text(), subject["name"].text());
            if account.kind == "ServiceAccount"
                && (account.namespace.is_empty() || accounts.contains(account.name.as_str()))
            {
                subject.put(&["namespace"], self.namespace);
            }
        }
    }
}
