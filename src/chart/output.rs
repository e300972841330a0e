//! The folder that `helm template` has written.

use super::archive::{NOTES_TEMPLATE, content_digest, is_crd_file};
use crate::{
    manifest::{Digest, MAX_BYTES, text::files::File},
    problem::{Problem, Result, clip},
    program::no_folder,
};
use base64::{Engine, engine::general_purpose::STANDARD};
use std::{
    collections::{BTreeSet, HashMap},
    path::PathBuf,
};
use walkdir::WalkDir;

const MAX_NOTES_BYTES: usize = 64 << 10;
const RECORD: &str = "Helm's record of the release";

#[derive(Clone)]
pub struct HelmOutput {
    folder: PathBuf,
    /// In Helm's order: those of `crds` folders as it has written them, and then the others by name.
    files: Vec<Written>,
}

#[derive(Clone)]
struct Written {
    /// The path from the top of the chart.
    name: String,
    path: PathBuf,
    size: usize,
    /// Only a file from a `crds` folder has one.
    content: Option<Digest>,
}

impl Written {
    /// The ending keeps a template's name from passing for JSON, or for the metadata of an OLM bundle.
    fn title(&self) -> String {
        format!("{} as rendered", self.name)
    }
}

impl HelmOutput {
    /// `report` is what Helm has printed: a line for each file that it writes.
    pub fn survey(folder: PathBuf, report: &str) -> Result<Self> {
        let (mut files, mut total) = (Vec::new(), 0);
        for entry in WalkDir::new(&folder) {
            let entry = entry.map_err(|error| no_folder(error.into()))?;
            if !entry.file_type().is_file() {
                continue;
            }
            let name: PathBuf = entry.path().components().skip(folder.components().count() + 1).collect();
            let name = name.to_string_lossy().into_owned();
            let size = entry.metadata().map_err(|error| no_folder(error.into()))?.len() as usize;
            total += size;
            if total > MAX_BYTES {
                return Err(Problem::invalid(format!("it renders to more than {} MiB, the limit", MAX_BYTES >> 20)));
            }
            let bytes = is_crd_file(&name).then(|| std::fs::read(entry.path())).transpose().map_err(no_folder)?;
            let content = bytes.map(|bytes| content_digest(without_heading(&bytes)));
            files.push(Written { name, path: entry.into_path(), size, content });
        }
        // Each path begins with the output folder and the chart's name.
        let names = report.lines().filter_map(|line| line.strip_prefix("wrote ")?.splitn(3, '/').nth(2));
        let turns: HashMap<&str, usize> = names.zip(0..).collect();
        files.sort_by_cached_key(|file| {
            (file.content.and(turns.get(&*file.name).copied()).unwrap_or(usize::MAX), file.name.clone())
        });
        Ok(Self { folder, files })
    }

    pub fn size(&self) -> usize {
        self.files.iter().map(|file| file.size).sum()
    }

    pub fn has_crd_file(&self, content: Digest) -> bool {
        self.files.iter().any(|file| file.content == Some(content))
    }

    /// Takes `manifest` for all that the templates have rendered to, but for the notes.
    pub fn replace_templates(&mut self, manifest: &str) -> Result<()> {
        let path = self.folder.with_file_name("release.yaml");
        std::fs::write(&path, manifest).map_err(no_folder)?;
        self.files.retain(|file| file.content.is_some() || file.name == NOTES_TEMPLATE);
        self.files.push(Written { name: RECORD.into(), path, size: manifest.len(), content: None });
        Ok(())
    }

    pub fn is_record(&self, name: &str) -> bool {
        name == RECORD
    }

    /// The names of the files that templates have rendered to.
    pub fn templates(&self) -> impl Iterator<Item = &str> {
        self.files.iter().filter(|file| file.content.is_none() && file.name != NOTES_TEMPLATE).map(|file| &*file.name)
    }

    /// Empty if there is no such file.
    pub fn bytes_of(&self, name: &str) -> Result<Vec<u8>> {
        let file = self.files.iter().find(|file| file.name == name);
        file.map_or(Ok(Vec::new()), |file| std::fs::read(&file.path).map_err(no_folder))
    }

    pub fn notes(&self) -> Result<String> {
        let bytes = self.bytes_of(NOTES_TEMPLATE)?;
        let encoded = without_heading(&bytes).split(|byte| *byte == b'"').nth(1).unwrap_or_default();
        Ok(clip(String::from_utf8_lossy(&STANDARD.decode(encoded).unwrap_or_default()).trim(), MAX_NOTES_BYTES))
    }

    pub fn release_files(&self) -> Result<Vec<File>> {
        let read =
            |file: &Written| Ok(File { name: file.title(), bytes: std::fs::read(&file.path).map_err(no_folder)? });
        self.files.iter().filter(|file| file.name != NOTES_TEMPLATE).map(read).collect()
    }

    /// The names of those release files that come from `crds` folders.
    pub fn crd_files(&self) -> BTreeSet<String> {
        self.files.iter().filter(|file| file.content.is_some()).map(Written::title).collect()
    }
}

/// Helm starts each file with a document marker and a comment that names its source.
fn without_heading(bytes: &[u8]) -> &[u8] {
    bytes.splitn(3, |byte| *byte == b'\n').nth(2).unwrap_or_default()
}
