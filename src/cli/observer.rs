//! Looking at installations with the controller's own code, from the command line.

use super::shell::access::{self, Access};
use crate::{
    api::MemberCluster,
    context::{Context, MemberState, Settings, Summary, View},
    controller::member,
    crd::scratch,
    install::{Installation, Memory},
    manifest::Digest,
    notes::Notes,
    problem::{Problem, Result},
    runtime::subscriptions::Trigger,
    source::Options,
};
use std::{sync::Arc, time::Duration};

pub struct Observer {
    pub context: Arc<Context>,
}

impl Observer {
    pub async fn start(access: &Access, sources: Options) -> Result<Self> {
        let unique = Digest::of(&(std::process::id(), jiff::Timestamp::now())).short();
        let settings = Settings {
            namespace: access.namespace.clone(),
            sources,
            certificate_period: Duration::ZERO,
            actor: format!("{}{unique}", scratch::PLAN_ACTOR),
        };
        let context = Context::start(access.config()?, settings, Arc::default(), |_, _| {})?;
        context.listed().await.map_err(Problem::unavailable)?;
        Ok(Self { context })
    }

    /// Connects to the installation's cluster, if that is a member.
    pub async fn installation(&self, name: &str, summary: Summary, notes: Notes) -> Result<Installation> {
        let context = &self.context;
        if let Some(member) = summary.spec.cluster.as_deref().filter(|member| context.cluster(Some(member)).is_err()) {
            let registered: MemberCluster = access::get(&context.client, member).await?;
            let link = member::connect(context, member, &registered.spec).await;
            context.set_member(
                member,
                Some(link.map_or_else(MemberState::Unreachable, |link| MemberState::Connected(link.cluster))),
            );
        }
        if !summary.status.history.is_empty() && context.store.inventory(name)?.version == 0 {
            let namespace = &context.settings.namespace;
            access::check_namespace(&context.client, namespace, name, &summary.spec.namespace).await?;
        }
        let (cluster, trigger) = (context.cluster(summary.spec.cluster.as_deref())?, Arc::<Trigger>::default());
        let (view, memory) = (View::new(context.clone(), trigger.clone()), Memory::new(trigger));
        Ok(Installation::new(name, Arc::new(summary), view, cluster, notes, memory))
    }

    /// Deletes the scratch CRDs that this process still has. The controller does so later for any that it misses.
    pub async fn clean_up(&self) {
        for cluster in self.context.clusters() {
            drop(scratch::sweep(&cluster, &self.context.settings.actor).await);
        }
    }
}
