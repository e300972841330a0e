//! `windlass import`: release files as one installation plus immutable, content-named ConfigMaps.

use super::{dns_label, input::Input, output};
use crate::{
    api::{ControllerInstallation, InstallationSpec, Named, Source, names},
    manifest::{Class, Digest, Json, ObjectId, yaml},
    problem::{Problem, Result},
    render,
    source::Content,
};
use base64::{Engine, engine::general_purpose::STANDARD};
use flate2::{Compression, read::GzEncoder};
use serde_json::{Value, json};
use std::io::Read;

/// A plain `kubectl apply` copies the whole ConfigMap into an annotation, and annotations hold 256 KiB.
const ROOM: usize = 250_000;
/// What a ConfigMap holds at all, in base64.
const SERVER_SIDE_ROOM: usize = 1_390_000;

#[derive(clap::Args)]
#[command(disable_version_flag = true)]
pub struct Args {
    /// The installation's name
    #[arg(value_parser = dns_label)]
    name: String,
    #[command(flatten)]
    input: Input,
    /// The operator's namespace
    #[arg(long, short, value_parser = dns_label)]
    namespace: String,
    /// The operator's version, for status and for others' `requires`
    #[arg(long)]
    version: Option<String>,
    /// Take over objects that exist and have no owner
    #[arg(long)]
    adopt: bool,
    /// Windlass's own namespace, where the ConfigMaps go
    #[arg(long, env = "WINDLASS_NAMESPACE", default_value = names::DEFAULT_NAMESPACE, value_parser = dns_label)]
    windlass_namespace: String,
}

pub fn run(args: Args) -> Result<()> {
    let objects = args.input.objects()?;
    let secrets = objects.iter().filter(|object| {
        object["kind"] == "Secret" && ["data", "stringData"].iter().any(|key| object[*key].fields().next().is_some())
    });
    for secret in secrets {
        output::warn(&format!(
            "the values of {} go into a ConfigMap, where whoever reads ConfigMaps in {} can see them",
            ObjectId::of(secret),
            args.windlass_namespace
        ));
    }
    let config_maps: Vec<Value> = pack(objects)?.into_iter().map(|content| config_map(&args, content)).collect();
    let source = |config_map: &Value| Source {
        config_map: Some(Named { name: config_map["metadata"]["name"].text().into() }),
        ..Source::default()
    };
    let spec = InstallationSpec {
        namespace: args.namespace.clone(),
        version: args.version.clone(),
        adopt: args.adopt,
        sources: config_maps.iter().map(source).collect(),
        ..InstallationSpec::default()
    };
    let contents = Content::of_config_maps(&config_maps)?;
    // The controller would refuse a misplaced binding, but the admin has yet to add patches.
    let (revision, misplaced) = render::render_leniently(&args.name, &spec, &contents)?;
    revision
        .warnings
        .iter()
        .chain(misplaced.as_ref().map(|problem| &problem.message))
        .for_each(|warning| output::warn(warning));
    let installation = json!(ControllerInstallation::new(&args.name, spec));
    output::print(&config_maps.iter().chain([&installation]).map(yaml::write).collect::<Result<String>>()?)
}

/// The content of each ConfigMap. CRDs are packed apart, so that a new image leaves their ConfigMaps as they are.
fn pack(mut objects: Vec<Value>) -> Result<Vec<Value>> {
    objects.sort_by_cached_key(|object| {
        let id = ObjectId::of(object);
        (id.class() != Class::Crd, id)
    });
    objects.dedup();
    let texts = objects.iter().map(yaml::write).collect::<Result<Vec<String>>>()?;
    let fits_one = texts.iter().map(|text| annotated_size(text)).sum::<usize>() <= ROOM;
    let (mut packed, mut chunk, mut size, mut in_crds) = (Vec::new(), String::new(), 0, true);
    let flush =
        |chunk: &mut String| (!chunk.is_empty()).then(|| json!({"data": {"objects.yaml": std::mem::take(chunk)}}));
    for (object, text) in objects.iter().zip(texts) {
        let (needed, is_crd) = (annotated_size(&text), ObjectId::of(object).class() == Class::Crd);
        if needed > ROOM {
            packed.push(compressed(object)?);
            continue;
        }
        if size + needed > ROOM || !fits_one && in_crds != is_crd {
            packed.extend(flush(&mut chunk));
            size = 0;
        }
        chunk += &text;
        (size, in_crds) = (size + needed, is_crd);
    }
    packed.extend(flush(&mut chunk));
    Ok(packed)
}

/// The size of text in kubectl's annotation, where Go's JSON spells `<`, `>` and `&` in six bytes each.
fn annotated_size(text: &str) -> usize {
    json!(text).to_string().len() + 5 * text.matches(['<', '>', '&']).count()
}

fn compressed(object: &Value) -> Result<Value> {
    let (id, mut bytes) = (ObjectId::of(object), Vec::new());
    let read = GzEncoder::new(object.to_string().as_bytes(), Compression::best()).read_to_end(&mut bytes);
    read.map_err(|error| Problem::invalid(format!("{id}: {error}")))?;
    let encoded = STANDARD.encode(bytes);
    if encoded.len() > SERVER_SIDE_ROOM {
        return Err(Problem::invalid(format!(
            "{id} does not fit in a ConfigMap even compressed; use a url or oci source"
        )));
    }
    if encoded.len() > ROOM {
        output::warn(&format!(
            "{id} is too large for a plain `kubectl apply` even compressed; apply with --server-side"
        ));
    }
    Ok(json!({"binaryData": {"object.json.gz": encoded}}))
}

fn config_map(args: &Args, mut content: Value) -> Value {
    let name = format!("{}-{}", args.name, Digest::of(&content).short());
    let metadata =
        json!({"name": name, "namespace": args.windlass_namespace, "labels": {names::INSTALLATION: args.name}});
    json_patch::merge(
        &mut content,
        &json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "immutable": true}),
    );
    content
}
