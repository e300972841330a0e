//! A snapshot as a `.tar.gz` of YAML files. This is a stored format.
//!
//! `objects/COLLECTION/N.yaml` has the objects, and `schemas/CRD.json` the schema that they were stored under. `snapshot.yaml`
//! has the header and comes last, so that an archive which is cut off lacks it. Whoever repacks one may change the order.

use super::{Failure, Header, failure::MAX_BYTES, header::FORMAT, managers};
use crate::{
    manifest::{
        Json, MAX_BYTES as MAX_FILE_BYTES,
        text::{
            json_text,
            limits::{self, Allowance, Meter},
            yaml,
        },
    },
    problem::{Problem, Result},
};
use flate2::{Compression, read::MultiGzDecoder, write::GzEncoder};
use serde::Deserialize;
use serde_json::Value;
use std::{
    fs::File,
    io::{self, BufWriter, Read, Seek},
    path::Path,
};
use tokio::sync::{Semaphore, SemaphorePermit};

const HEADER: &str = "snapshot.yaml";
/// A file ends with the object that takes it past this.
const FILE_BYTES: usize = 1 << 20;
/// The controller's temporary files are in memory. This many MiB are for all snapshots that are on their way.
static MEBIBYTES: Semaphore = Semaphore::const_new(32);

/// How large an archive may get.
#[derive(Clone, Copy, PartialEq)]
pub enum Room {
    InCluster,
    Unlimited,
}

pub(super) struct Writer {
    tar: tar::Builder<GzEncoder<BufWriter<File>>>,
    room: Room,
    share: Vec<SemaphorePermit<'static>>,
    files: usize,
    objects: usize,
}

/// A whole archive, in a file that has no name and so outlives no crash.
pub struct Snapshot {
    pub header: Header,
    file: File,
    _share: Vec<SemaphorePermit<'static>>,
}

impl Writer {
    pub fn new(room: Room) -> Result<Self, Failure> {
        let tar = tar::Builder::new(GzEncoder::new(BufWriter::new(tempfile::tempfile()?), Compression::new(3)));
        Ok(Self { tar, room, share: Vec::new(), files: 0, objects: 0 })
    }

    pub fn add_schema(&mut self, crd: &str, schema: &Value) -> Result<(), Failure> {
        self.append(&format!("schemas/{crd}.json"), &schema.to_string())
    }

    pub fn add_objects(&mut self, collection: &str, objects: impl Iterator<Item = Value>) -> Result<(), Failure> {
        let mut text = String::new();
        for mut object in objects {
            object.remove_at("/metadata", "resourceVersion");
            managers::abridge(&mut object);
            self.objects += 1;
            if limits::check_object(&object).is_ok() {
                text += &yaml::write(&object).map_err(Failure::Lasting)?;
            } else {
                // The YAML reader would refuse it.
                self.append_numbered(collection, "json", &object.to_string())?;
            }
            if text.len() >= FILE_BYTES {
                self.append_numbered(collection, "yaml", &std::mem::take(&mut text))?;
            }
        }
        if text.is_empty() { Ok(()) } else { self.append_numbered(collection, "yaml", &text) }
    }

    pub fn objects(&self) -> usize {
        self.objects
    }

    pub fn finish(mut self, header: Header) -> Result<Snapshot, Failure> {
        let header = Header { objects: self.objects, ..header };
        self.append(HEADER, &yaml::write(&header).map_err(Failure::Lasting)?)?;
        let file = self.tar.into_inner()?.finish()?.into_inner().map_err(io::IntoInnerError::into_error)?;
        if self.room == Room::InCluster && file.metadata()?.len() > MAX_BYTES {
            return Err(Failure::TooLarge);
        }
        Ok(Snapshot { header, file, _share: self.share })
    }

    fn append_numbered(&mut self, collection: &str, extension: &str, text: &str) -> Result<(), Failure> {
        self.files += 1;
        self.append(&format!("objects/{collection}/{:06}.{extension}", self.files), text)
    }

    fn append(&mut self, name: &str, text: &str) -> Result<(), Failure> {
        let mut entry = tar::Header::new_gnu();
        entry.set_size(text.len() as u64);
        entry.set_mode(0o600);
        entry.set_mtime(jiff::Timestamp::now().as_second().unsigned_abs());
        self.tar.append_data(&mut entry, name, text.as_bytes())?;
        if self.room == Room::Unlimited {
            return Ok(());
        }
        let bytes = self.tar.get_ref().get_ref().get_ref().metadata()?.len();
        if bytes > MAX_BYTES {
            return Err(Failure::TooLarge);
        }
        while (self.share.len() as u64) < bytes >> 20 {
            let busy = |_| Failure::Passing(Problem::progressing("waiting for other snapshots to be stored"));
            self.share.push(MEBIBYTES.try_acquire().map_err(busy)?);
        }
        Ok(())
    }
}

impl Snapshot {
    pub(super) fn bytes(&self) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.rewound()?.read_to_end(&mut bytes).map(|_| bytes)
    }

    /// The file is there in full or not at all, only its owner can read it, and it replaces none.
    pub fn save_as(&self, path: &Path) -> io::Result<()> {
        let mut copy = tempfile::NamedTempFile::new_in(std::path::absolute(path)?.parent().unwrap_or(path))?;
        io::copy(&mut self.rewound()?, copy.as_file_mut())?;
        copy.as_file().sync_all()?;
        Ok(copy.persist_noclobber(path).map(drop)?)
    }

    fn rewound(&self) -> io::Result<&File> {
        (&self.file).rewind().map(|()| &self.file)
    }
}

/// What an archive has beside its header.
pub(super) enum Content<'c> {
    Object(Value),
    /// With the name of its CRD.
    Schema(&'c str, Value),
}

/// Only a result that is `Ok` shows that what `visit` has got was sound.
pub(super) fn read(source: impl Read, mut visit: impl FnMut(Content) -> Result<()>) -> Result<Header> {
    let damaged = |error: io::Error| Problem::invalid(format!("it is damaged, cut off, or no .tar.gz file ({error})"));
    let mut tar = tar::Archive::new(MultiGzDecoder::new(source));
    let (mut header, mut fault) = (Value::Null, None);
    for entry in tar.entries().map_err(damaged)? {
        let mut entry = entry.map_err(damaged)?;
        let path = entry.path().map_err(damaged)?.into_owned();
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        // macOS and editors leave hidden files and copies in a folder that is repacked.
        let is_content = !name.starts_with('.') && [".yaml", ".yml", ".json"].iter().any(|end| name.ends_with(end));
        if !entry.header().entry_type().is_file() || !is_content || fault.is_some() {
            continue;
        }
        if entry.size() > MAX_FILE_BYTES as u64 {
            return Err(Problem::invalid(format!("{name} has more than {} MiB, the limit", MAX_FILE_BYTES >> 20)));
        }
        let mut bytes = Vec::new();
        entry.read_to_end(&mut bytes).map_err(damaged)?;
        let is_schema = path.parent().is_some_and(|folder| folder.ends_with("schemas"));
        let take = |document: Value| match &*name {
            HEADER => {
                header = document;
                Ok(())
            }
            _ if is_schema => visit(Content::Schema(name.trim_end_matches(".json"), document)),
            _ => visit(Content::Object(document)),
        };
        fault = each_document(&path.to_string_lossy(), &bytes, take).err();
    }
    // The checksum comes last, and says better than a parser what is wrong with a damaged file.
    io::copy(&mut tar.into_inner(), &mut io::sink()).map_err(damaged)?;
    match header["format"].as_u64() {
        Some(format) if format > FORMAT.into() => {
            Err(Problem::invalid(format!("it has format {format}, which needs a later Windlass")))
        }
        _ if let Some(fault) = fault => Err(fault),
        None => Err(Problem::invalid(format!("it has no {HEADER}, so it is cut off or no snapshot"))),
        Some(_) => Header::deserialize(header).map_err(|error| Problem::invalid(format!("{HEADER}: {error}"))),
    }
}

fn each_document(name: &str, bytes: &[u8], mut visit: impl FnMut(Value) -> Result<()>) -> Result<()> {
    if name.ends_with(".json") {
        let parsed = json_text::parse_answer(bytes).map_err(|error| Problem::invalid(error.to_string()));
        return parsed.and_then(visit).map_err(|problem| problem.about(name));
    }
    Ok(yaml::each_within(&Meter::new(Allowance::CATALOG), name, bytes, |document| visit(document.value))?)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::snapshot::Cause;
    use proptest::prelude::*;
    use serde_json::json;

    fn widget(spec: Value) -> Value {
        json!({"apiVersion": "a.test/v1", "kind": "Widget", "metadata": {"name": "one"}, "spec": spec})
    }

    fn pack(objects: &[Value], room: Room) -> Result<Vec<u8>, Failure> {
        let mut writer = Writer::new(room)?;
        writer.add_objects("widgets.a.test", objects.iter().cloned())?;
        Ok(writer.finish(Header::new("widgets", Cause::Manual, None, None))?.bytes()?)
    }

    fn unpack(bytes: &[u8]) -> Result<Vec<Value>> {
        let mut objects = Vec::new();
        let keep = |content: Content| {
            objects.extend(if let Content::Object(object) = content { Some(object) } else { None });
            Ok(())
        };
        read(bytes, keep).map(|_| objects)
    }

    fn text() -> impl Strategy<Value = String> {
        let words = [
            "yes",
            "No",
            "on",
            "y",
            "null",
            "~",
            "0644",
            "0x1F",
            "1e3",
            "1_000",
            "12e345678",
            ".inf",
            "1:30",
            "<<",
            "=",
            "---",
            "...",
            "2027-01-01",
            "",
            "0o7",
            "+1",
            "-",
            "? a",
            "1.",
            "0b1",
        ];
        prop_oneof![
            proptest::sample::select(words.to_vec()).prop_map(String::from),
            "[ \n\t\r#:'\"a1|>%.\\\\&*!\\-\u{85}\u{a0}\u{2028}\u{feff}\0\u{7f}]{0,9}",
            "([a ]{0,50}\n{0,2}){0,5}",
            any::<String>(),
        ]
    }

    fn value() -> impl Strategy<Value = Value> {
        let scalar = prop_oneof![
            Just(Value::Null),
            any::<bool>().prop_map(Value::from),
            any::<i64>().prop_map(Value::from),
            any::<f64>().prop_map(Value::from),
            text().prop_map(Value::from),
            text().prop_map(Value::from),
        ];
        scalar.prop_recursive(4, 24, 4, |inner| {
            prop_oneof![
                proptest::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
                proptest::collection::vec((text(), inner), 0..4).prop_map(Value::from_iter),
            ]
        })
    }

    proptest! {
        #[test]
        fn any_value_comes_back_as_it_was(specs in proptest::collection::vec(value(), 1..8)) {
            let objects = Vec::from_iter(specs.into_iter().map(widget));
            prop_assert_eq!(unpack(&pack(&objects, Room::Unlimited).unwrap()).unwrap(), objects);
        }
    }

    #[test]
    fn an_object_past_the_limits_of_yaml_comes_back_too() {
        let deep = (0..200).fold(json!(1), |inner, _| json!([inner]));
        for object in [widget(deep), widget(json!(vec![0; 200_000]))] {
            let objects = [object];
            assert_eq!(unpack(&pack(&objects, Room::Unlimited).unwrap()).unwrap(), objects);
        }
    }

    #[test]
    fn no_cut_and_no_flipped_bit_gives_other_objects() {
        let objects = Vec::from_iter((0..20).map(|size| widget(json!({"size": size}))));
        let bytes = pack(&objects, Room::Unlimited).unwrap();
        for place in 0..bytes.len() {
            assert!(unpack(&bytes[..place]).unwrap_err().message.contains("cut off"), "cut at {place}");
            let mut flipped = bytes.clone();
            flipped[place] ^= 4;
            assert!(unpack(&flipped).ok().is_none_or(|read| read == objects), "flipped at {place}");
        }
    }

    #[test]
    fn a_snapshot_in_the_cluster_stops_at_its_limit() {
        let noise = || widget(String::from_iter(std::iter::repeat_with(fastrand::alphanumeric).take(1 << 20)).into());
        let objects = Vec::from_iter(std::iter::repeat_with(noise).take(23));
        assert_eq!(pack(&objects, Room::InCluster).err(), Some(Failure::TooLarge));
    }
}
