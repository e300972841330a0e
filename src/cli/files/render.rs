//! `windlass render`: the objects that installations render to.

use super::{
    input::{Declaration, Declarations, Input},
    mirrors::MirrorArgs,
};
use crate::{
    api::{InstallationSpec, MemberCluster, Source, names},
    chart,
    cli::shell::{Connection, access, output},
    fleet::{self, FleetMember},
    install::ranges,
    manifest::{Injection, Revision, Stage, text::yaml},
    problem::{Problem, Result},
    render,
    source::{Fetcher, Origin},
};
use serde_json::json;

#[derive(clap::Args)]
pub struct RenderArgs {
    #[command(flatten)]
    input: Input,
    #[command(flatten)]
    mirrors: MirrorArgs,
    /// Render fleets for this member. Its labels come from a MemberCluster in the input, or else from the cluster
    #[arg(long, value_name = "NAME")]
    cluster: Option<String>,
    #[command(flatten)]
    connection: Connection,
}

pub async fn run(args: RenderArgs) -> Result<()> {
    let found = args.input.declarations()?;
    let (fetcher, mut text) = (Fetcher::offline(&found.objects, args.mirrors.options()), String::new());
    for (name, spec) in specs(&args, &found).await? {
        let mut revision = revision(&name, spec, &fetcher).await?;
        revision.warnings.iter().for_each(|warning| output::warn(warning));
        revision.objects.sort_by_key(|object| Stage::of(object.id.class()));
        for object in revision.objects_and_hooks() {
            let mut body = object.body();
            match &object.injection {
                // These are copied or issued in the cluster.
                Some(Injection::CopiedSecret | Injection::Certificate(_)) => continue,
                Some(Injection::PullSecrets(names)) if !names.is_empty() => {
                    body["imagePullSecrets"] = names.iter().map(|name| json!({"name": name})).collect()
                }
                _ => {}
            }
            text += &yaml::write(&body)?;
        }
    }
    output::print(&text)
}

/// Without `--cluster`, a fleet stands for its template.
async fn specs(args: &RenderArgs, found: &Declarations) -> Result<Vec<(String, InstallationSpec)>> {
    let Some(cluster) = &args.cluster else {
        return Ok(found.specs().map(|(name, spec)| (name.clone(), spec.clone())).collect());
    };
    let member = match found.member(cluster) {
        Some(member) => member,
        None => FleetMember::of(&json!(access::get::<MemberCluster>(&args.connection.client()?, cluster).await?)),
    };
    let there = found.installations.iter().filter(|one| one.spec.cluster.as_ref() == Some(cluster));
    let mut specs = Vec::from_iter(there.map(|one| (one.name.clone(), one.spec.clone())));
    for Declaration { name, spec: fleet, .. } in &found.fleets {
        if !fleet.placement.has(cluster, member.labels.as_ref()).map_err(Problem::invalid)? {
            output::warn(&format!("fleet {name} is not placed on {cluster}; this is what it would install there"));
        }
        let spec = fleet::template_for(&fleet.template, &fleet.overrides, &member);
        let mut spec = spec.map_err(|problem| problem.about(name))?;
        spec.helm_mut().map(|helm| helm.release_name.get_or_insert_with(|| name.clone()));
        specs.push((names::fit(&format!("{name}-{cluster}")), spec));
    }
    if specs.is_empty() {
        return Err(Problem::invalid(format!("the input has no fleet, and no installation on {cluster}")));
    }
    Ok(specs)
}

/// What an installation renders to without a cluster.
pub async fn revision(name: &str, mut spec: InstallationSpec, fetcher: &Fetcher) -> Result<Revision> {
    let rendered = async {
        if let Some(helm) = spec.helm()
            && let Some(range) = ranges::range_of(helm)?
        {
            let versions = fetcher.versions(helm).await?;
            spec.set_chart_version(&ranges::pick(helm, &range, &versions, None)?);
        }
        let mut fetched = fetcher.fetch(&origins(&spec)?).await?;
        if let Some(inputs) = chart::Inputs::gather(name, &spec, fetcher, &mut fetched).await? {
            inputs.render(&mut fetched, None).await?;
        }
        render::render(name, &spec, &fetched)
    };
    rendered.await.map_err(|problem| problem.about(format_args!("ControllerInstallation {name}")))
}

fn origins(spec: &InstallationSpec) -> Result<Vec<Origin>> {
    let origin = |(index, source): (usize, &Source)| {
        let unknown =
            || Problem::invalid(format!("sources[{index}] needs the cluster's catalogs; use `windlass plan`"));
        Origin::of(source, None).ok_or_else(unknown)
    };
    spec.sources.iter().enumerate().filter(|(_, source)| source.inline.is_none()).map(origin).collect()
}
