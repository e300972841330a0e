//! `windlass import`: a chart, or release files in immutable ConfigMaps and Secrets, as one installation.

mod chart;
mod edit;
mod packing;
pub mod prune;
mod update;

use super::{
    files::input::{self, Input},
    shell::{access::dns_label, output},
};
use crate::{
    api::{ControllerInstallation, Hooks, InstallationSpec, Named, Source, names},
    manifest::{Class, Digest, Json, ObjectId, selector, yaml},
    olm::format,
    problem::{Problem, Result},
    render,
    source::Content,
};
use clap::ArgGroup;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use serde_json::{Value, json};
use std::path::PathBuf;

#[derive(clap::Args)]
#[command(
    disable_version_flag = true,
    mut_arg("paths", |paths| paths.required(false)),
    group(ArgGroup::new("origin").args(["paths", "kustomize", "chart", "from_helm"])),
    group(ArgGroup::new("work").required(true).multiple(true).args(["paths", "kustomize", "chart", "from_helm", "update"]))
)]
pub struct ImportArgs {
    /// The installation's name
    #[arg(value_parser = dns_label)]
    name: String,
    #[command(flatten)]
    input: Input,
    /// A folder with a kustomization, to build with kustomize
    #[arg(short = 'k', long, value_name = "FOLDER")]
    kustomize: Option<PathBuf>,
    /// The operator's namespace; for a bundle, by default the one that it suggests
    #[arg(long, short, value_parser = dns_label, required_unless_present_any = ["update", "paths"])]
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
    helm: chart::ChartArgs,
}

pub async fn run(args: ImportArgs) -> Result<()> {
    if let Some(path) = args.update.clone() {
        return update::run(args, &path).await;
    }
    let (holders, spec) =
        if args.has_files() { import_files(&args).await? } else { chart::import(&args, None).await? };
    let installation = match &args.fleet {
        None => json!(ControllerInstallation::new(&args.name, spec)),
        Some(selector) => {
            let spec = json!({"template": spec, "placement": {"selector": selector}});
            json!({"apiVersion": "windlass.dev/v1", "kind": "FleetInstallation", "metadata": {"name": args.name}, "spec": spec})
        }
    };
    output::print(&holders.iter().chain([&installation]).map(yaml::write).collect::<Result<String>>()?)
}

fn placement(text: &str) -> Result<LabelSelector, String> {
    if text.is_empty() { Ok(LabelSelector::default()) } else { selector::parse(text).map(Into::into) }
}

impl ImportArgs {
    fn has_files(&self) -> bool {
        self.input.is_given() || self.kustomize.is_some()
    }

    fn namespace(&self) -> &str {
        self.namespace.as_deref().unwrap_or_default()
    }
}

/// Whether a ConfigMap or a Secret has a name that an import for this installation gives.
pub fn is_imported(holder: &str, installation: &str) -> bool {
    let digest = holder.strip_prefix(installation).and_then(|rest| rest.strip_prefix('-')).unwrap_or_default();
    digest.len() == Digest::default().short().len() && digest.bytes().all(|letter| letter.is_ascii_hexdigit())
}

async fn import_files(args: &ImportArgs) -> Result<(Vec<Value>, InstallationSpec)> {
    let objects = match &args.kustomize {
        Some(folder) => input::build(folder).await?,
        None => args.input.objects()?,
    };
    let namespace = args.namespace.clone().map_or_else(|| suggested_namespace(&objects), Ok)?;
    let has_values = |object: &Value| ["data", "stringData"].iter().any(|key| object[*key].fields().next().is_some());
    let (secrets, others) =
        objects.into_iter().partition(|object| ObjectId::of(object).class() == Class::Secret && has_values(object));
    let mut holders = Vec::new();
    for (kind, objects) in [("ConfigMap", others), ("Secret", secrets)] {
        holders.extend(packing::pack(objects, kind)?.into_iter().map(|content| holder(args, kind, content)));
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
        sources: holders.iter().map(source).collect(),
        ..InstallationSpec::default()
    };
    let contents = Content::of_holders(&holders)?;
    // The controller would refuse a misplaced binding, but the admin has yet to add patches.
    let (revision, misplaced) = render::render_leniently(&args.name, &spec, &contents)?;
    let misplaced = misplaced.map(|problem| problem.message);
    revision.warnings.iter().chain(&misplaced).for_each(|warning| output::warn(warning));
    Ok((holders, spec))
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

/// A ConfigMap or a Secret that is named after its content.
fn holder(args: &ImportArgs, kind: &str, mut content: Value) -> Value {
    let name = format!("{}-{}", args.name, Digest::of(&content).short());
    let metadata =
        json!({"name": name, "namespace": args.windlass_namespace, "labels": {names::INSTALLATION: args.name}});
    let frame = json!({"apiVersion": "v1", "kind": kind, "metadata": metadata, "immutable": true});
    json_patch::merge(&mut content, &frame);
    content
}
