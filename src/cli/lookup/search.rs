//! `windlass search`: what the cluster's catalogs offer.

use crate::{
    api::Catalog,
    cli::shell::{Access, Format, access, layout, output},
    cluster::Client,
    controller::catalog,
    olm::solver::Catalogs,
    problem::{Result, some_of},
    source::Fetcher,
};
use kube::ResourceExt;
use serde_json::json;
use std::{cmp::Reverse, sync::Arc};

#[derive(clap::Args)]
pub struct SearchArgs {
    /// Only packages whose name contains this
    text: Option<String>,
    #[command(flatten)]
    access: Access,
    #[command(flatten)]
    mirrors: crate::cli::files::mirrors::MirrorArgs,
    /// The form of the output
    ///
    /// The JSON is {channels: [{package, catalog, channel, default, versions}]}.
    #[arg(long, short, value_enum, default_value = "text")]
    output: Format,
}

/// Fetches each catalog as the controller does. One that fails is left out, with a warning.
pub async fn load_catalogs(client: &Client, fetcher: &Fetcher) -> Result<Catalogs> {
    let mut loaded = Catalogs::new();
    for object in access::list::<Catalog>(client).await? {
        let resource: Catalog = access::decode(object)?;
        match catalog::load(fetcher, &resource.spec).await {
            Ok(index) => drop(loaded.insert(resource.name_any(), Some(Arc::new(index)))),
            Err(problem) => output::warn(&format!("Catalog {}: {problem}", resource.name_any())),
        }
    }
    Ok(loaded)
}

pub async fn run(args: SearchArgs) -> Result<()> {
    let client = args.access.client()?;
    let fetcher = Fetcher::new(client.clone(), args.access.namespace, args.mirrors.options());
    let catalogs = load_catalogs(&client, &fetcher).await?;
    let text = args.text.unwrap_or_default().to_lowercase();
    let mut rows = Vec::new();
    for (catalog, index) in catalogs.iter().filter_map(|(name, index)| Some((name, index.as_ref()?))) {
        for (package, listing) in index.packages.iter().filter(|(name, _)| name.to_lowercase().contains(&text)) {
            for (channel, edges) in &listing.channels {
                let bundles = edges.iter().filter_map(|edge| listing.bundle(&edge.bundle));
                let mut versions = Vec::from_iter(bundles.map(|bundle| &bundle.version));
                versions.sort_by(|a, b| b.cmp(a));
                let is_default = *channel == listing.default_channel;
                rows.push((package, Reverse(index.priority), catalog, channel, is_default, versions));
            }
        }
    }
    rows.sort();
    if args.output == Format::Json {
        let entries = rows.iter().map(|(package, _, catalog, channel, default, versions)| {
            json!({"package": package, "catalog": catalog, "channel": channel, "default": default, "versions": Vec::from_iter(versions.iter().map(ToString::to_string))})
        });
        return output::json(&json!({"channels": Vec::from_iter(entries)}));
    }
    if rows.is_empty() {
        output::tell("No packages found.");
        return Ok(());
    }
    let lines = rows.into_iter().map(|(package, _, catalog, channel, default, versions)| {
        let channel = if default { format!("{channel} (default)") } else { channel.clone() };
        [package.clone(), channel, catalog.clone(), some_of(versions, 5, ", ")]
    });
    output::show(&layout::table(["PACKAGE", "CHANNEL", "CATALOG", "VERSIONS"], lines))
}
