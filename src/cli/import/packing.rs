//! Packing release files into ConfigMaps.

use crate::{
    cli::shell::output,
    manifest::{Class, ObjectId, text::yaml},
    problem::{Problem, Result},
};
use base64::{Engine, engine::general_purpose::STANDARD};
use flate2::{Compression, read::GzEncoder};
use serde_json::{Value, json};
use std::io::Read;

/// A plain `kubectl apply` copies the whole ConfigMap into an annotation, and annotations hold 256 KiB.
const ROOM: usize = 250_000;
/// What a ConfigMap holds at all, in base64.
const SERVER_SIDE_ROOM: usize = 1_390_000;

/// The content of each ConfigMap or Secret. CRDs are packed apart, so that a new image leaves their ConfigMaps as they are.
pub fn pack(mut objects: Vec<Value>, kind: &str) -> Result<Vec<Value>> {
    let (plain, encoded) = if kind == "Secret" { ("stringData", "data") } else { ("data", "binaryData") };
    objects.sort_by_cached_key(|object| {
        let id = ObjectId::of(object);
        (id.class() != Class::Crd, id)
    });
    objects.dedup();
    let texts = objects.iter().map(yaml::write).collect::<Result<Vec<String>>>()?;
    let fits_one = texts.iter().map(|text| annotated_size(text)).sum::<usize>() <= ROOM;
    let (mut packed, mut chunk, mut size, mut in_crds) = (Vec::new(), String::new(), 0, true);
    let flush =
        |chunk: &mut String| (!chunk.is_empty()).then(|| json!({plain: {"objects.yaml": std::mem::take(chunk)}}));
    for (object, text) in objects.iter().zip(texts) {
        let (needed, is_crd) = (annotated_size(&text), ObjectId::of(object).class() == Class::Crd);
        if needed > ROOM {
            packed.push(json!({encoded: {"object.json.gz": compressed(object)?}}));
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

fn compressed(object: &Value) -> Result<String> {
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
    Ok(encoded)
}
