//! Looking at installations with the controller's own code, from the command line.

use super::shell::{Access, access};
use crate::{
    api::MemberCluster,
    cluster::discovery,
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

pub async fn start(access: &Access, sources: Options) -> Result<Arc<Context>> {
    let (namespace, actor) = (access.namespace.clone(), actor());
    let settings = Settings {
        namespace,
        sources,
        certificate_period: Duration::ZERO,
        uninstall_delay: Duration::ZERO,
        guards: false,
        actor,
    };
    let context = Context::start(access.connection.config()?, settings, Arc::default(), |_, _| {})?;
    if let Err(why) = context.listed().await {
        let served = discovery::any_version(&context.client, "windlass.dev", "ControllerInstallation").await;
        return Err(if matches!(served, Ok(None)) { access::not_installed() } else { Problem::unavailable(why) });
    }
    Ok(context)
}

/// Marks the scratch CRDs of a command.
pub fn actor() -> String {
    format!("{}{}", scratch::PLAN_ACTOR, process_mark())
}

/// Tells this process from any other.
pub fn process_mark() -> String {
    Digest::of(&(std::process::id(), jiff::Timestamp::now())).short()
}

/// Connects to the installation's cluster, if that is a member.
pub async fn installation(context: &Arc<Context>, name: &str, summary: Summary, notes: Notes) -> Result<Installation> {
    if let Some(member) = summary.spec.cluster.as_deref().filter(|member| context.cluster(Some(member)).is_err()) {
        let registered: MemberCluster = access::get(&context.client, member).await?;
        let link = member::connect(context, member, &registered.spec).await;
        let state = link.map_or_else(MemberState::Unreachable, |link| MemberState::Connected(link.cluster));
        context.set_member(member, Some(state));
    }
    if !summary.status.history.is_empty() && context.store.inventory(name)?.version == 0 {
        access::check_namespace(&context.client, &context.settings.namespace, name, &summary.spec.namespace).await?;
    }
    let (cluster, trigger) = (context.cluster(summary.spec.cluster.as_deref())?, Arc::<Trigger>::default());
    let (view, memory) = (View::new(context.clone(), trigger.clone()), Memory::new(trigger));
    Ok(Installation::new(name, Arc::new(summary), view, cluster, notes, memory))
}
