//! `windlass survey`: every operator in a cluster, and what is wrong with it.

mod page;
mod summary;
mod text;

use super::{
    files::mirrors::MirrorArgs,
    shell::{Access, output, progress},
};
use crate::{
    cluster::Client,
    installer::repositories::Hint,
    problem::Result,
    runtime::jobs::Activity,
    source::{Fetcher, Options},
    survey::{Survey, Surveyor},
    version,
};
use serde_json::json;
use std::time::Duration;

/// A survey does without a repository that is silent for this long.
const PATIENCE: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub struct SurveyArgs {
    /// Also ask whether each operator runs on this version of Kubernetes, such as 1.35
    #[arg(long, value_name = "VERSION", value_parser = kubernetes)]
    kubernetes: Option<String>,
    /// Where the charts of Helm's releases are, beside the repositories of `helm repo list`; may be repeated
    #[arg(long = "repository", value_name = "[CHART=]URL", value_parser = Hint::parse)]
    repositories: Vec<Hint>,
    /// Talk to those registries without TLS
    #[arg(long)]
    plain_http: bool,
    #[command(flatten)]
    access: Access,
    #[command(flatten)]
    mirrors: MirrorArgs,
    /// The form of the output
    ///
    /// The JSON is {kubernetes, operators: [{name, namespace, installer, chart, version, latest, crds: [{name, objects}], findings: [{reason, message}], unknown}], unread}.
    #[arg(long, short, value_enum, default_value = "text")]
    output: Form,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Form {
    Text,
    Json,
    Html,
}

fn kubernetes(text: &str) -> Result<String, String> {
    let is_version = text.contains('.') && version::parse(text).is_some_and(|version| version.major == 1);
    is_version.then(|| text.trim_start_matches('v').into()).ok_or_else(|| "use a version such as 1.35 or 1.35.2".into())
}

pub async fn run(args: SurveyArgs) -> Result<()> {
    let client = args.access.client()?;
    let fetcher =
        Fetcher::new(client.clone(), args.access.namespace, Options { timeout: PATIENCE, ..args.mirrors.options() });
    let survey = take(&client, &fetcher, &args.repositories, args.plain_http, args.kubernetes).await?;
    match args.output {
        Form::Text => output::show(&text::of(&survey)),
        Form::Json => output::json(&json!(survey)),
        Form::Html => output::print(&page::of(&survey, jiff::Timestamp::now())),
    }
}

/// Shows its progress.
pub async fn take(
    client: &Client,
    fetcher: &Fetcher,
    hints: &[Hint],
    plain_http: bool,
    kubernetes: Option<String>,
) -> Result<Survey> {
    let activity = &Activity::default();
    let _progress = progress::follow(activity);
    Surveyor { client, fetcher, hints, plain_http, kubernetes, activity, unread: Default::default() }.survey().await
}
