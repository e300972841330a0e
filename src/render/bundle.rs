//! An OLM `registry+v1` bundle as plain objects.

use super::{
    Draft,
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

/// Replaces the ClusterServiceVersion among `drafts`, if there is one, by what it describes.
pub(super) fn expand(
    installation: &str,
    namespace: &str,
    drafts: &mut Vec<Draft>,
    revision: &mut Revision,
) -> Result<()> {
    let mut csvs = drafts.extract_if(.., |draft| olm::is_csv(&draft.body)).collect::<Vec<_>>().into_iter();
    let Some(Draft { body: csv, .. }) = csvs.next() else { return Ok(()) };
    if let Some(second) = csvs.next() {
        let names = (csv["metadata"]["name"].text(), second.body["metadata"]["name"].text());
        return Err(Problem::invalid(format!(
            "an installation holds one bundle, but here are {} and {}",
            names.0, names.1
        )));
    }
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
    fn expand(&self, drafts: &mut Vec<Draft>, revision: &mut Revision) -> Result<()> {
        let spec = &self.csv["spec"];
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
        let key =
            |draft: &Draft| (draft.body["kind"].text().to_owned(), draft.body["metadata"]["name"].text().to_owned());
        let generated: BTreeSet<_> = made.iter().map(key).collect();
        drafts.retain(|draft| !generated.contains(&key(draft)));
        let shipped: BTreeSet<_> = drafts.iter().map(key).collect();
        let accounts = self
            .accounts()
            .into_iter()
            .map(|name| Draft::from(json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name}})));
        made.extend(accounts.filter(|account| !shipped.contains(&key(account))));
        for binding in drafts.iter_mut().filter(|draft| draft.body["kind"].text().ends_with("RoleBinding")) {
            self.move_subjects(&mut binding.body);
        }
        drafts.extend(made);
        Ok(())
    }

    fn refuse_unsupported(&self, drafts: &[Draft]) -> Result<()> {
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
        let ships = |name: &Value| drafts.iter().any(|draft| draft.body["metadata"]["name"] == *name);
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
    fn move_subjects(&self, binding: &mut Value) {
        let accounts = self.accounts();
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
