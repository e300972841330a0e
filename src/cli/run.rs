//! `windlass run`: the controller's process.

use super::{
    observer::process_mark,
    shell::{Access, access},
};
use crate::{
    api::Reason,
    cluster::Fence,
    context::Settings,
    controller::{
        self,
        leader::{Election, Elector},
    },
    manifest::Digest,
    problem::{Problem, Result},
    runtime::shard::Shard,
    source::Options,
    telemetry::{self, LogFormat},
};
use std::{
    io,
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};
use tokio::signal::unix::{SignalKind, signal};

#[derive(clap::Args)]
pub struct RunArgs {
    #[command(flatten)]
    access: Access,
    #[command(flatten)]
    mirrors: crate::cli::files::mirrors::MirrorArgs,
    /// Where to serve /metrics, /healthz and /readyz
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8080")]
    listen: SocketAddr,
    /// The form of log lines, which go to stderr
    #[arg(long, value_enum, default_value = "text")]
    log_format: LogFormat,
    /// error, warn, info or debug
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    log_level: tracing::Level,
    /// Run without a Lease; only for a single process
    #[arg(long)]
    no_leader_election: bool,
    /// Look after only the resources with these labels, under a Lease of this shard's own
    #[arg(long, value_parser = Shard::parse)]
    selector: Option<Shard>,
    /// How long a standby waits for a leader that has gone silent
    #[arg(long, value_name = "DURATION", default_value = "15s", value_parser = duration)]
    lease_duration: Duration,
    /// How long a URL or registry may stay silent
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = duration)]
    source_timeout: Duration,
    /// How long helm or kustomize may take
    #[arg(long, value_name = "DURATION", default_value = "60s", value_parser = duration)]
    render_timeout: Duration,
    /// How often a bundle's webhook certificate is renewed
    #[arg(long, value_name = "DURATION", default_value = "90days", value_parser = duration)]
    certificate_period: Duration,
    /// How long an uninstall deletes nothing, so that a renamed installation can take the objects over
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = humantime::parse_duration)]
    uninstall_delay: Duration,
    /// Remove the admission policy that refuses the deletion of operators' CRDs and namespaces, and keep none
    #[arg(long)]
    no_guard: bool,
}

fn duration(text: &str) -> Result<Duration, String> {
    let duration = humantime::parse_duration(text).map_err(|error| error.to_string())?;
    let is_sane = (1..=3650 * 86_400).contains(&duration.as_secs());
    if is_sane { Ok(duration) } else { Err("use between a second and ten years".into()) }
}

pub async fn run(args: RunArgs) -> Result<()> {
    let failed = |what: &str, error: io::Error| Problem::new(Reason::ApplyFailed, format!("cannot {what}: {error}"));
    telemetry::log_to_stderr(args.log_format, args.log_level);
    crate::proxy::warnings().for_each(|warning| tracing::warn!("{warning}"));
    crate::program::remove_abandoned(&std::env::temp_dir());
    let mut terminate = signal(SignalKind::terminate()).map_err(|error| failed("catch SIGTERM", error))?;
    let config = args.access.connection.config()?;
    let listener = tokio::net::TcpListener::bind(args.listen).await;
    let listener = listener.map_err(|error| failed(&format!("listen on {}", args.listen), error))?;
    tracing::info!(address = %listener.local_addr().unwrap_or(args.listen), version = env!("CARGO_PKG_VERSION"), "listening");
    let ready = Arc::new(AtomicBool::new(false));
    tokio::spawn(telemetry::serve(listener, ready.clone()));

    let lease_of = |shard: &Shard| format!("windlass-{}", Digest::of(&shard.0.to_string()).short());
    let lease = args.selector.as_ref().map_or("windlass".into(), lease_of);
    let elector = Elector {
        leases: access::connect(config.clone())?.api().constrain(&args.access.namespace),
        identity: format!("{}_{}", std::env::var("POD_NAME").as_deref().unwrap_or("windlass"), process_mark()),
        lease: lease.clone(),
        shard: args.selector.unwrap_or_default(),
        duration: args.lease_duration,
    };
    let sources =
        Options { timeout: args.source_timeout, render_timeout: args.render_timeout, ..args.mirrors.options() };
    let actor = Digest::of(&(&args.access.namespace, lease)).short();
    let RunArgs { certificate_period, uninstall_delay, .. } = args;
    let settings = Settings {
        namespace: args.access.namespace,
        sources,
        certificate_period,
        uninstall_delay,
        guards: !args.no_guard,
        actor,
    };
    let fence = Arc::new(Fence::default());
    let election = if args.no_leader_election { Election::Unopposed } else { Election::ByLease };
    let controller = controller::run(config, settings, elector.shard.clone(), election, fence.clone());
    let lead = elector.lead(election, &fence, || ready.store(true, Ordering::Relaxed), controller);
    tokio::select! {
        outcome = lead => return outcome,
        _ = terminate.recv() => {}
        _ = tokio::signal::ctrl_c() => {}
    }
    tracing::info!("shutting down");
    elector.step_down(election, &fence).await;
    Ok(())
}
