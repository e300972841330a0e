//! Gathering what the engine's decision needs for one declared object. The plan and the rollout both come through here.

use crate::{
    apply::{self, Decision, Desired, Direction, Entry, Injected, Intent, Live, Variant},
    install::{inject::content, installation::Installation, sharing::voters},
    manifest::{Class, Declared, Json, ObjectId, kinds::crd::service_of},
    problem::Result,
    render,
    store::Inventory,
};
use serde_json::Value;
use std::collections::BTreeSet;

const OPENSHIFT_CONSTRAINTS: &str = "securitycontextconstraints.security.openshift.io";

#[derive(Clone, Copy)]
pub struct Object<'o> {
    pub installation: &'o Installation,
    pub inventory: &'o Inventory,
    pub declared: &'o Declared,
    pub variant: Variant,
    pub intent: Intent,
    pub direction: Direction,
    /// The installation's own webhooks that fail open.
    pub opened: &'o BTreeSet<String>,
}

impl<'o> Object<'o> {
    pub async fn decide(&self, entry: &Entry, live: Option<&Live>) -> Result<(Desired<'o>, Decision)> {
        let Self { installation, inventory, declared, variant, intent, direction, opened } = *self;
        let borrowed = live.is_some_and(|live| {
            !live.seen.deleting && apply::borrows(entry, declared, &live.seen, &installation.engine.owner)
        });
        let unread = live.is_some_and(|live| live.object.is_none());
        let injected = if borrowed || unread {
            Injected::Nothing
        } else if self.is_assigned_a_user(live) {
            Injected::AssignedUser
        } else {
            content::content(installation, inventory, entry, live).await?
        };
        let ignored = self.ignored(live).await?;
        let services = if entry.id.class() == Class::Webhook { self.own_services() } else { Vec::new() };
        let (entry_now, yielded) = (entry.clone(), Vec::new());
        let mut desired = Desired {
            declared,
            entry: entry_now,
            injected,
            variant,
            intent,
            direction,
            ignored,
            opened,
            services,
            yielded,
        };
        live.inspect(|live| apply::yielding::adopt_into(&mut desired, live));
        let owners = voters::owners(installation, inventory, entry, live).await?;
        let decision = apply::decide(&desired, live, &owners)?;
        Ok((desired, decision))
    }

    /// OpenShift refuses a user outside the range of the namespace. A Deployment that has one may have been allowed it.
    fn is_assigned_a_user(&self, live: Option<&Live>) -> bool {
        let has_default_user = |object: &Value| render::has_default_user(object, self.installation.spec());
        self.declared.id.kind == "Deployment"
            && self.installation.engine.cluster.crds.get(OPENSHIFT_CONSTRAINTS).is_some()
            && has_default_user(&self.declared.body())
            && !live.and_then(|live| live.object.as_ref()).is_some_and(has_default_user)
    }

    /// The listed Services, and those that a webhook calls in the operator's namespace: it may create them itself.
    fn own_services(&self) -> Vec<ObjectId> {
        let listed = self.inventory.entries.iter().map(|own| &own.id).filter(|id| id.class() == Class::Service);
        let body = self.declared.body();
        let called = body["webhooks"].items().iter().filter_map(|hook| service_of(&hook["clientConfig"]));
        called
            .filter(|service| service.namespace == self.installation.spec().namespace)
            .chain(listed.cloned())
            .collect()
    }

    /// The fields in `spec.ignore`, and `replicas` if an autoscaler has changed it.
    async fn ignored(&self, live: Option<&Live>) -> Result<Vec<String>> {
        let (id, spec) = (&self.declared.id, self.installation.spec());
        let mut ignored: Vec<String> = spec
            .ignore
            .iter()
            .filter(|ignore| id.matches(&ignore.target))
            .flat_map(|ignore| ignore.paths.clone())
            .collect();
        let replicas = live.and_then(|live| live.object.as_ref()?["spec"]["replicas"].as_i64());
        let scaled = matches!(id.class(), Class::Workload | Class::Custom)
            && replicas.is_some_and(|now| now != self.declared.body()["spec"]["replicas"].as_i64().unwrap_or(1));
        let pointer = "/spec/replicas".to_owned();
        if scaled && !ignored.contains(&pointer) {
            let Installation { memory, view, .. } = self.installation;
            let is_autoscaled =
                memory.engine.autoscalers.scale(&self.installation.observer().await?, id, &view.trigger).await?;
            ignored.extend(is_autoscaled.then_some(pointer));
        }
        Ok(ignored)
    }
}
