//! A ConfigMap's or a Secret's keys as files.

use crate::{
    manifest::{
        Json, encoded_bytes,
        text::{files::File, limits::Size},
    },
    problem::{Problem, Result},
    source::{Budget, gunzip, net::http::Hash},
};
use serde_json::Value;

pub fn value(object: &Value, key: &str) -> Option<Vec<u8>> {
    match object["data"][key].as_str() {
        Some(text) => Some(text.into()),
        None => encoded_bytes(object["binaryData"][key].as_str()?),
    }
}

/// The files in order of name, and the digest of their content.
pub fn files(object: &Value, budget: &mut Budget) -> Result<(Vec<File>, String)> {
    let name_of = |key: &str| format!("{} {}/{key}", object["kind"].text(), object["metadata"]["name"].text());
    let (plain, encoded) = if object["kind"] == "Secret" { ("stringData", "data") } else { ("data", "binaryData") };
    let mut files = Vec::new();
    for (key, text) in object[plain].fields() {
        budget.spend(text.text().len())?;
        files.push(File { name: name_of(key), bytes: text.text().into() });
    }
    for (key, encoded) in object[encoded].fields() {
        let bytes =
            encoded_bytes(encoded.text()).ok_or_else(|| Problem::invalid(format!("{}: not base64", name_of(key))))?;
        let bytes = match key.ends_with(".gz") {
            true => gunzip(&bytes, budget).map_err(|problem| problem.about(name_of(key)))?,
            false => budget.spend(bytes.len()).map(|()| bytes)?,
        };
        files.push(File { name: name_of(key.strip_suffix(".gz").unwrap_or(key)), bytes });
    }
    // Empty keys take memory too, and a spec may name one ConfigMap a thousand times.
    budget.spend(files.iter().map(|file| size_of::<File>() + file.name.len()).sum())?;
    files.sort_by(|a, b| a.name.cmp(&b.name));
    let mut hash = Hash::sha256();
    for file in &files {
        hash.update(&file.bytes);
    }
    Ok((files, hash.finish()))
}

/// As `files`, off the runtime's threads.
pub async fn unpack(object: Value, budget: &mut Budget) -> Result<(Vec<File>, String)> {
    budget.hold_download(Size::of(&object).bytes)?;
    let unpacked = budget.unpack(move |budget| files(&object, budget)).await?;
    budget.hold_download(0).map(|()| unpacked)
}
