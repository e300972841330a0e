//! `windlass import`: a chart, or release files in immutable ConfigMaps and Secrets, as one installation.

mod all;
mod chart;
mod edit;
mod holders;
mod packing;
pub mod prune;
mod release;
mod running;
mod script;
mod update;

use super::{
    files::{
        input::{self, Input},
        mirrors::MirrorArgs,
    },
    shell::{access::dns_label, output},
};
use crate::{
    api::{ControllerInstallation, Hooks, InstallationSpec, Named, Source, names},
    cli::shell::layout,
    cluster::Client,
    installer::{self, Inputs},
    manifest::{Class, Json, ObjectId, kinds::selector, text::yaml},
    olm::format,
    problem::{Problem, Result},
    render,
    source::{Content, Fetcher, Options},
};
use clap::ArgGroup;
use holders::Holders;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use serde_json::{Value, json};
use std::{path::PathBuf, time::Duration};

#[derive(clap::Args)]
#[command(
    disable_version_flag = true,
    override_usage = "windlass import [OPTIONS] [NAME] <-f|-k|--chart|--from-helm|--update|--all>",
    mut_arg("paths", |paths| paths.required(false)),
    group(ArgGroup::new("origin").args(["paths", "chart", "from_helm"])),
    group(ArgGroup::new("work").required(true).multiple(true).args(["paths", "kustomize", "chart", "from_helm", "update", "all"]))
)]
pub struct ImportArgs {
    /// The installation's name; for a HelmRelease or an Application, by default that one's
    #[arg(value_parser = dns_label, required_unless_present_any = ["all", "paths", "kustomize"])]
    name: Option<String>,
    /// Write an installation for each chart that `windlass survey` finds, and print the commands that move them over
    #[arg(long, requires = "folder", conflicts_with_all = ["name", "origin", "update", "namespace", "version", "fleet", "values", "set", "secret"])]
    all: bool,
    /// Where --all writes its files
    #[arg(short = 'd', long = "directory", value_name = "FOLDER", requires = "all")]
    folder: Option<PathBuf>,
    #[command(flatten)]
    input: Input,
    /// A folder with a kustomization, to build with kustomize
    #[arg(short = 'k', long, value_name = "FOLDER", conflicts_with_all = ["chart", "from_helm", "all"])]
    kustomize: Option<PathBuf>,
    /// The operator's namespace; for a bundle, by default the one that it suggests
    #[arg(long, short, value_parser = dns_label, required_unless_present_any = ["update", "paths", "kustomize", "all"])]
    namespace: Option<String>,
    /// A namespace for a bundle's operator to watch; may be repeated
    #[arg(long = "watch-namespace", value_name = "NAMESPACE", value_parser = dns_label, value_delimiter = ',', conflicts_with_all = ["chart", "from_helm"])]
    watch_namespaces: Vec<String>,
    /// Replace the release in this file, and keep the rest of it. For a chart, --version is enough
    #[arg(long, value_name = "FILE")]
    update: Option<PathBuf>,
    /// The operator's version, for status and for others' `requires`; with --chart, the chart's
    #[arg(long)]
    version: Option<String>,
    /// Take over objects that exist and have no owner
    #[arg(long)]
    adopt: bool,
    /// Run the Helm hooks in the files as Helm would
    #[arg(long, conflicts_with_all = ["chart", "from_helm"])]
    hooks: bool,
    /// Windlass's own namespace, where the ConfigMaps and Secrets go
    #[arg(long, env = "WINDLASS_NAMESPACE", default_value = names::DEFAULT_NAMESPACE, value_parser = dns_label)]
    windlass_namespace: String,
    /// Print a fleet that is placed on the members with these labels, such as tier=edge; without any, on all members
    #[arg(long, value_name = "SELECTOR", num_args = 0..=1, default_missing_value = "", value_parser = placement, conflicts_with = "update")]
    fleet: Option<LabelSelector>,
    #[command(flatten)]
    mirrors: MirrorArgs,
    #[command(flatten)]
    helm: chart::ChartArgs,
}

pub async fn run(args: ImportArgs) -> Result<()> {
    if let Some(folder) = &args.folder {
        return all::run(&args, folder).await;
    }
    if let Some(path) = args.update.clone() {
        return update::run(args, &path).await;
    }
    let objects = args.objects().await?;
    let release = release::in_input(&objects, args.name.as_deref())?;
    let name = args.name.clone().or(release.map(|object| names::fit(object["metadata"]["name"].text())));
    let name = name.ok_or_else(|| Problem::invalid("give the installation's name: `windlass import NAME -f PATH`"))?;
    let mut holders = Holders::new(&name, &args.windlass_namespace);
    let spec = match release {
        Some(object) => import_release(&args, &objects, object, &mut holders).await?,
        None if args.has_files() => import_files(&args, objects, &mut holders)?,
        None => chart::import(&args, None, &mut holders).await?,
    };
    if spec.helm().is_some() {
        tell_of_secrets(&holders);
    }
    let installation = match &args.fleet {
        None => json!(ControllerInstallation::new(&name, spec)),
        Some(selector) => {
            let spec = json!({"template": spec, "placement": {"selector": selector}});
            json!({"apiVersion": "windlass.dev/v1", "kind": "FleetInstallation", "metadata": {"name": name}, "spec": spec})
        }
    };
    output::print(&holders.objects.iter().chain([&installation]).map(yaml::write).collect::<Result<String>>()?)
}

fn placement(text: &str) -> Result<LabelSelector, String> {
    if text.is_empty() { Ok(LabelSelector::default()) } else { selector::parse(text).map(Into::into) }
}

impl ImportArgs {
    fn has_files(&self) -> bool {
        self.input.is_given() || self.kustomize.is_some()
    }

    async fn objects(&self) -> Result<Vec<Value>> {
        let mut objects = if self.input.is_given() { self.input.objects()? } else { Vec::new() };
        if let Some(folder) = &self.kustomize {
            objects.extend(input::build(folder).await?);
        }
        Ok(objects)
    }

    /// An import can mostly do without a repository, and so waits little for one.
    fn fetcher(&self, client: Option<&Client>) -> Fetcher {
        let options = Options { timeout: Duration::from_secs(5), ..self.mirrors.options() };
        match client {
            Some(client) => Fetcher::new(client.clone(), self.windlass_namespace.clone(), options),
            None => Fetcher::offline(&[], options),
        }
    }

    fn namespace(&self) -> &str {
        self.namespace.as_deref().unwrap_or_default()
    }
}

fn tell_of_secrets(holders: &Holders) {
    for name in holders.secrets().map(|secret| secret["metadata"]["name"].text()) {
        output::tell(&format!("Secret {name} has secret values; keep it out of Git."));
    }
}

/// What the input lacks comes from the cluster, if there is a kubeconfig.
async fn import_release(
    args: &ImportArgs,
    objects: &[Value],
    object: &Value,
    holders: &mut Holders,
) -> Result<InstallationSpec> {
    if args.helm.changes_chart() {
        return Err(Problem::invalid(format!(
            "{} has its own repository and values; leave out those flags",
            ObjectId::of(object)
        )));
    }
    input::warn_of_others(objects, "imported");
    let connection = &args.helm.connection;
    let client = if connection.is_chosen() { Some(connection.client()?) } else { connection.client().ok() };
    let (fetcher, checkouts) = (&args.fetcher(client.as_ref()), &args.input.checkouts(args.kustomize.as_deref()));
    let mut release = installer::read(&Inputs { objects, checkouts, client: client.as_ref(), fetcher }, object).await?;
    if let Some(namespace) = args.namespace.as_ref().filter(|namespace| **namespace != release.namespace) {
        return Err(Problem::invalid(format!(
            "its release is in namespace {}, not {namespace}; leave out -n",
            release.namespace
        )));
    }
    for (chart, version) in release.charts.iter_mut().zip(&args.version) {
        (chart.source.version, chart.digest, chart.is_tag) = (version.clone(), None, false);
    }
    let spec = release::spec(&mut release, None, holders, fetcher)
        .await
        .map_err(|problem| problem.about(ObjectId::of(object)))?;
    let doubts = release.doubts.iter().map(|doubt| format!("it is not known {doubt}"));
    release.warnings.into_iter().chain(doubts).for_each(|warning| output::warn(&layout::printable(&warning)));
    Ok(spec)
}

fn import_files(args: &ImportArgs, objects: Vec<Value>, holders: &mut Holders) -> Result<InstallationSpec> {
    let namespace = args.namespace.clone().map_or_else(|| suggested_namespace(&objects), Ok)?;
    let has_values = |object: &Value| ["data", "stringData"].iter().any(|key| object[*key].fields().next().is_some());
    let (secrets, others) =
        objects.into_iter().partition(|object| ObjectId::of(object).class() == Class::Secret && has_values(object));
    for (kind, objects) in [("ConfigMap", others), ("Secret", secrets)] {
        packing::pack(objects, kind)?.into_iter().for_each(|content| drop(holders.add(kind, content)));
    }
    let source = |holder: &Value| {
        let named = Some(Named { name: holder["metadata"]["name"].text().into() });
        if holder["kind"] == "Secret" {
            Source { secret: named, ..Source::default() }
        } else {
            Source { config_map: named, ..Source::default() }
        }
    };
    let spec = InstallationSpec {
        namespace,
        watch_namespaces: args.watch_namespaces.clone(),
        version: args.version.clone(),
        adopt: args.adopt,
        hooks: if args.hooks { Hooks::Run } else { Hooks::Flatten },
        sources: holders.objects.iter().map(source).collect(),
        ..InstallationSpec::default()
    };
    let contents = Content::of_holders(&holders.objects)?;
    // The controller would refuse a misplaced binding, but the admin has yet to add patches.
    let (revision, misplaced) = render::render_leniently(&holders.installation, &spec, &contents)?;
    let misplaced = misplaced.map(|problem| problem.message);
    revision.warnings.iter().chain(&misplaced).for_each(|warning| output::warn(warning));
    Ok(spec)
}

fn suggested_namespace(objects: &[Value]) -> Result<String> {
    let missing = |why: &str| Problem::invalid(format!("{why}give the operator's namespace with --namespace"));
    let csv = objects.iter().find(|object| format::is_csv(object)).ok_or_else(|| missing(""))?;
    let suggested = format::suggested_namespace(csv).ok_or_else(|| missing("the bundle suggests no namespace; "))?;
    let namespace =
        dns_label(&suggested).map_err(|_| missing("the namespace that the bundle suggests is not valid; "))?;
    output::tell(&format!("The namespace is {namespace}, as the bundle suggests."));
    Ok(namespace)
}
