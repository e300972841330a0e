//! `windlass images`: the images to copy to a mirror.

use super::{
    input::{Declarations, Input, is_declaration},
    mirrors::MirrorArgs,
};
use crate::{
    api::{InstallationSpec, ValuesSource},
    chart::values::assignment::ValuePath,
    cli::shell::{Format, output},
    fleet,
    manifest::kinds::image::Image,
    problem::Result,
    render::site::images::{self, ImageRules},
    source::Fetcher,
};
use serde_json::json;
use std::collections::BTreeSet;

#[derive(clap::Args)]
pub struct ImagesArgs {
    #[command(flatten)]
    input: Input,
    /// Print beside each image where spec.images sends it, and warn of those that it leaves
    #[arg(long)]
    pairs: bool,
    #[command(flatten)]
    mirrors: MirrorArgs,
    /// The form of the output
    ///
    /// The JSON is {images: [{image, mirror}]}.
    #[arg(long, short, value_enum, default_value = "text")]
    output: Format,
}

/// Images as the releases name them, each with its mirror.
type MirroredImages = BTreeSet<(String, Option<String>)>;

pub async fn run(args: ImagesArgs) -> Result<()> {
    let objects = args.input.objects()?;
    let found = match objects.iter().any(is_declaration) {
        true => of_installations(Declarations::of(objects)?, &args.mirrors).await?,
        false => objects.into_iter().flat_map(images::list).map(|image| (image, None)).collect(),
    };
    if args.output == Format::Json {
        let images = found.iter().map(|(image, mirror)| json!({"image": image, "mirror": mirror}));
        return output::json(&json!({"images": Vec::from_iter(images)}));
    }
    let mut lines = BTreeSet::new();
    for (image, mirror) in found {
        match mirror {
            _ if !args.pairs => drop(lines.insert(format!("{image}\n"))),
            Some(mirror) => drop(lines.insert(format!("{image} {mirror}\n"))),
            None => output::warn(&format!("{image} matches no entry of spec.images")),
        }
    }
    output::print(&String::from_iter(lines))
}

async fn of_installations(declared: Declarations, mirrors: &MirrorArgs) -> Result<MirroredImages> {
    let (fetcher, mut found) = (Fetcher::offline(&declared.objects, mirrors.options()), MirroredImages::new());
    let mut specs = Vec::from_iter(declared.specs().map(|(name, spec)| (name.clone(), spec.clone())));
    for fleet in &declared.fleets {
        specs.extend(fleet::each_override(&fleet.spec)?.into_iter().map(|spec| (fleet.name.clone(), spec)));
    }
    for (name, mut spec) in specs {
        // What is each cluster's own cannot be read here. A single value gets a stand-in, since charts often require one.
        if let Some(helm) = spec.helm_mut() {
            let is_own = |from: &mut ValuesSource| from.place().is_some_and(|(_, place)| place.has_placeholder());
            for own in helm.values_from.extract_if(.., is_own) {
                match own.path {
                    Some(path) => ValuePath::parse(&path)?.set(helm.values.get_or_insert(json!({})), "stand-in".into()),
                    None => {
                        output::warn(&format!("{name} has values for each cluster; images that they set are left out"))
                    }
                }
            }
        }
        let rules = ImageRules::new(&spec.images).map_err(|problem| problem.about(&name))?;
        let revision =
            super::render::revision(&name, InstallationSpec { images: Vec::new(), ..spec }, &fetcher).await?;
        for image in revision.objects_and_hooks().flat_map(|object| images::list(object.body())) {
            let mirror = Image::parse(&image).and_then(|image| rules.mirror(&image));
            found.insert((image, mirror));
        }
    }
    Ok(found)
}
