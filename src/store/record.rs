//! The stored form of a record: gzip of `{"format": N, "record": ...}`, under the key `record` of a Secret.

use crate::{
    api::Reason,
    manifest::Json,
    problem::{Problem, Result},
};
use base64::{Engine, engine::general_purpose::STANDARD};
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json, value::RawValue};
use std::io::{self, Write};

/// That of fleets, of packs, and of revisions that have no packs.
const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Envelope<T> {
    format: u32,
    record: T,
}

pub fn encode(record: &impl Serialize) -> Vec<u8> {
    encode_as(FORMAT, record)
}

pub fn encode_as(format: u32, record: &impl Serialize) -> Vec<u8> {
    // Neither serializing these types nor compressing into memory can fail.
    let json = serde_json::to_vec(&Envelope { format, record }).unwrap_or_default();
    let mut encoder = GzEncoder::new(Vec::new(), Compression::new(3));
    encoder.write_all(&json).and_then(|()| encoder.finish()).unwrap_or_default()
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    decode_up_to(FORMAT, bytes, |_, text| serde_json::from_str(text))
}

/// `parse` gets the record's format and text. A format after `newest` is refused rather than misread.
pub fn decode_up_to<T>(newest: u32, bytes: &[u8], parse: impl FnOnce(u32, &str) -> serde_json::Result<T>) -> Result<T> {
    let unreadable = |why: &str| Problem::new(Reason::RepairFailed, why);
    let json = io::read_to_string(GzDecoder::new(bytes)).map_err(|_| unreadable("it is corrupt"))?;
    let envelope: Envelope<&RawValue> = serde_json::from_str(&json).map_err(|_| unreadable("it is corrupt"))?;
    if !(1..=newest).contains(&envelope.format) {
        return Err(unreadable(&format!("it has format {}, which needs a later Windlass", envelope.format)));
    }
    parse(envelope.format, envelope.record.get()).map_err(|_| unreadable("it is corrupt"))
}

pub fn secret(name: &str, kind: &str, labels: Value, payload: &[u8]) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": name, "labels": labels},
        "type": kind,
        "data": {"record": STANDARD.encode(payload)},
    })
}

pub fn payload(secret: &Value) -> Vec<u8> {
    STANDARD.decode(secret["data"]["record"].text()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::manifest::Revision;

    /// The fixture stands for records in users' clusters. Add new ones, and never edit it.
    #[test]
    fn a_revision_opens_whole_and_a_later_format_is_refused() {
        let stored =
            &serde_json::from_str::<Value>(include_str!("../../tests/formats/revision-1.json")).unwrap()["record"];
        let lost = json_patch::diff(stored, &json!(decode::<Revision>(&encode(stored)).unwrap()));
        assert!(lost.iter().all(|operation| matches!(operation, json_patch::PatchOperation::Add(_))), "{lost}");
        let error = decode::<Revision>(&encode_as(2, stored)).err().unwrap();
        assert!(error.message.contains("later Windlass"), "{error}");
    }
}
