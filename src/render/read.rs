//! Reading the objects in a source's files.

use crate::{
    manifest::{
        Json,
        text::{
            files::{File, check_count, flatten},
            limits::{Allowance, Meter, Size},
            yaml,
        },
    },
    olm::format::{
        PROPERTIES, bundle_properties, declared_properties,
        folder::{self, Layout, Part},
        is_csv,
    },
    problem::{Problem, Result},
};
use serde_json::Value;

const MAX_METADATA_VALUES: usize = 10_000;
const MAX_METADATA_BYTES: usize = 1 << 20;

/// The objects of some sources, all parsed at once, and the warnings. Only the command line can afford that.
pub fn objects(sources: &[Vec<File>]) -> Result<(Vec<Value>, Vec<String>)> {
    let meter = Meter::new(Allowance::INSTALLATION);
    let (mut reader, mut objects, mut warnings) = (Reader::new(&meter), Vec::new(), Vec::new());
    for files in sources {
        warnings.extend(reader.read(files, &mut |object| {
            objects.push(object);
            check_count(objects.len())
        })?);
    }
    if let Some(csv) = objects.iter_mut().find(|object| is_csv(object)) {
        reader.annotate(csv)?;
    }
    Ok((objects, warnings))
}

/// Reads files one object at a time, with lists flattened.
///
/// A bundle's `metadata/` files are not objects. They are folded into its ClusterServiceVersion, so that a bundle
/// is a plain list of objects from here on, whatever source it came from.
pub struct Reader<'a> {
    meter: &'a Meter,
    properties: Vec<Value>,
    /// Of all `metadata/` files, which count as one document because their properties stay parsed.
    metadata: Size,
}

impl<'a> Reader<'a> {
    pub fn new(meter: &'a Meter) -> Self {
        Self { meter, properties: Vec::new(), metadata: Size::default() }
    }

    /// Reads the files of one source. Returns the warnings.
    pub fn read(&mut self, files: &[File], visit: &mut impl FnMut(Value) -> Result<()>) -> Result<Vec<String>> {
        let (layout, mut manifests, mut warnings) = (Layout::of(files), Vec::new(), Vec::new());
        for file in files {
            match layout.part(&file.name) {
                Part::Plain => self.read_plain(file, visit)?,
                Part::Metadata => {
                    let flaw = folder::each_document(file, self.meter, |document| self.add_metadata(&document))?;
                    warnings.extend(flaw.map(folder::skipped));
                }
                Part::Manifest => manifests.push(file),
                Part::Extra => warnings.extend(folder::left_unread(file)),
                Part::Test => {}
            }
        }
        if !manifests.is_empty() {
            folder::read_manifests(&manifests, self.meter, &mut warnings, visit)?;
        }
        Ok(warnings)
    }

    /// A ConfigMap has no folders, so there a bundle's metadata is known by its names.
    fn read_plain(&mut self, file: &File, visit: &mut impl FnMut(Value) -> Result<()>) -> Result<()> {
        let base_name = file.name.rsplit('/').next().unwrap_or_default();
        let is_metadata = ["annotations.yaml", "dependencies.yaml", "properties.yaml"].contains(&base_name);
        yaml::each_within(self.meter, &file.name, &file.bytes, |document| match document.value {
            value if is_pull_report(&value) => Ok(()),
            value if is_metadata && value.get("kind").is_none() => self.add_metadata(&value),
            value => flatten(value, visit),
        })?;
        Ok(())
    }

    fn add_metadata(&mut self, document: &Value) -> Result<()> {
        self.metadata = self.metadata + Size::of(document);
        if self.metadata.values > MAX_METADATA_VALUES || self.metadata.bytes > MAX_METADATA_BYTES {
            return Err(Problem::invalid(format!(
                "more than {MAX_METADATA_VALUES} values or {} MiB, the limit for a bundle's metadata",
                MAX_METADATA_BYTES >> 20
            )));
        }
        bundle_properties(document, &mut self.properties)
    }

    /// Writes the properties in the `metadata/` files to the bundle's ClusterServiceVersion.
    pub fn annotate(&mut self, csv: &mut Value) -> Result<()> {
        let mut properties = std::mem::take(&mut self.properties);
        if !properties.is_empty() {
            properties.extend(declared_properties(csv)?);
            csv.put(&["metadata", "annotations", PROPERTIES], Value::Array(properties).to_string());
        }
        Ok(())
    }
}

/// Some versions of `helm template` print what they have pulled from a registry before the objects.
fn is_pull_report(document: &Value) -> bool {
    document.get("Pulled").is_some() && document.fields().all(|(key, _)| key == "Pulled" || key == "Digest")
}
