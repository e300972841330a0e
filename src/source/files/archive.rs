//! Unpacking into memory, within a budget.

use crate::{
    manifest::text::{
        files::{File, is_manifest},
        limits::{Allowance, Meter},
    },
    olm::format::catalog::{self, IGNORE_FILE},
    problem::{Problem, Result},
    source::Budget,
};
use flate2::read::MultiGzDecoder;
use std::{
    cell::Cell,
    collections::{BTreeMap, BTreeSet},
    io::{self, Read},
    path::{Component, Path},
};

/// What a parser may read for one item. The tar crate, for one, holds an entry's headers in memory.
pub const RATION: u64 = 1 << 20;
const MAX_PATH_BYTES: usize = 4096;
/// The memory that a zstd stream may ask for, as a power of two. Image builders use 8 MiB, and at most this.
const ZSTD_WINDOW_LOG: u32 = 25;

pub fn gunzip(bytes: &[u8], budget: &mut Budget) -> Result<Vec<u8>> {
    budget.read(MultiGzDecoder::new(bytes), |error| Problem::invalid(format!("not valid gzip: {error}")))
}

/// Every file of a compressed tar archive.
pub fn unpack_all(bytes: &[u8], budget: &mut Budget) -> Result<Vec<File>> {
    let mut tree = Tree::new(Keep::All);
    tree.extract(&mut &bytes[..], Packing::TarGzip, budget)?;
    Ok(tree.files.into_iter().map(|(name, bytes)| File { name, bytes }).collect())
}

/// How a download is packed, as its name or media type says.
#[derive(Clone, Copy, PartialEq)]
pub enum Packing {
    Plain,
    Gzip,
    Tar,
    TarGzip,
    TarZstd,
}

impl Packing {
    pub fn by_name(name: &str) -> Self {
        match name {
            _ if name.ends_with(".tar.gz") || name.ends_with(".tgz") => Self::TarGzip,
            _ if name.ends_with(".tar.zst") => Self::TarZstd,
            _ if name.ends_with(".tar") => Self::Tar,
            _ if name.ends_with(".gz") => Self::Gzip,
            _ => Self::Plain,
        }
    }

    pub fn is_archive(self) -> bool {
        !matches!(self, Self::Plain | Self::Gzip)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Keep {
    /// Only a catalog's files, each reduced while it is read.
    Catalog,
    /// A kustomization may read any file.
    All,
}

/// Files by path. Later archives replace and remove earlier ones' files, as an image's layers do.
pub struct Tree {
    pub files: BTreeMap<String, Vec<u8>>,
    /// The files that came by themselves, and are read whatever their names.
    pub loose: BTreeSet<String>,
    /// Only files under this folder are kept.
    pub root: String,
    pub keep: Keep,
}

/// Whether a file of an archive is read as objects.
pub fn is_read(path: &str) -> bool {
    is_manifest(path) && !path.rsplit('/').next().unwrap_or_default().starts_with('.')
}

impl Tree {
    pub fn new(keep: Keep) -> Self {
        Self { files: BTreeMap::new(), loose: BTreeSet::new(), root: String::new(), keep }
    }

    /// Adds the download that `budget` holds, off the runtime's threads.
    pub async fn with(mut self, name: String, bytes: Vec<u8>, packing: Packing, budget: &mut Budget) -> Result<Self> {
        budget.unpack(move |budget| self.add(&name, bytes, packing, budget).map(|()| self)).await
    }

    fn add(&mut self, name: &str, bytes: Vec<u8>, packing: Packing, budget: &mut Budget) -> Result<()> {
        match packing {
            Packing::Plain => {
                budget.hold_download(0)?;
                budget.spend(bytes.len())?;
                self.add_loose(name, bytes);
            }
            Packing::Gzip => self.add_loose(name.trim_end_matches(".gz"), gunzip(&bytes, budget)?),
            _ => self.extract(&mut &bytes[..], packing, budget)?,
        }
        budget.hold_download(0)
    }

    fn add_loose(&mut self, name: &str, bytes: Vec<u8>) {
        self.loose.insert(name.into());
        self.files.insert(name.into(), bytes);
    }

    /// Adds the files of an archive.
    pub fn extract(&mut self, packed: &mut dyn Read, packing: Packing, budget: &mut Budget) -> Result<()> {
        let reader: Box<dyn Read> = match packing {
            Packing::TarGzip => Box::new(MultiGzDecoder::new(packed)),
            Packing::TarZstd => {
                let mut decoder = zstd::Decoder::new(packed).map_err(broken)?;
                decoder.window_log_max(ZSTD_WINDOW_LOG).map_err(broken)?;
                Box::new(decoder)
            }
            _ => Box::new(packed),
        };
        let meter = Meter::cancellable(Allowance::CATALOG, budget.cancellation());
        let left = Cell::new(RATION);
        let mut archive = tar::Archive::new(Rationed { reader, left: &left });
        let mut layer = BTreeMap::new();
        for entry in archive.entries().map_err(broken)? {
            let mut entry = entry.map_err(broken)?;
            budget.skip((RATION - left.replace(u64::MAX)) as usize)?;
            let path = inside(&entry.path().map_err(broken)?)?;
            let (folder, base) = path.split_at(path.rfind('/').map_or(0, |slash| slash + 1));
            match base.strip_prefix(".wh.") {
                Some(".wh..opq") => self.remove(folder.trim_end_matches('/')),
                Some(removed) => self.remove(format!("{folder}{removed}").trim_end_matches('/')),
                None => {}
            }
            let is_inside = entry.header().entry_type().is_file() && Path::new(&path).starts_with(&self.root);
            let kept = match self.keep {
                _ if !is_inside => None,
                Keep::Catalog if is_read(base) => Some(reduce(&path, &mut entry, &meter, budget)?),
                Keep::Catalog if base != IGNORE_FILE => None,
                _ => Some(budget.read(&mut entry, broken)?),
            };
            while let skipped @ 1.. = io::copy(&mut (&mut entry).take(1 << 20), &mut io::sink()).map_err(broken)? {
                budget.skip(skipped as usize)?;
            }
            if let Some(bytes) = kept {
                budget.spend(size_of::<File>() + path.len())?;
                layer.insert(path, bytes);
            }
            left.set(RATION);
        }
        self.files.extend(layer);
        Ok(())
    }

    /// Removes a file, or a folder with all that is in it.
    fn remove(&mut self, path: &str) {
        if path.is_empty() {
            self.files.clear();
        }
        self.files.remove(path);
        // `0` is the character after `/`.
        self.files.extract_if(format!("{path}/")..format!("{path}0"), |_, _| true).for_each(drop);
    }
}

fn broken(error: io::Error) -> Problem {
    Problem::invalid(format!("not a valid tar archive: {error}"))
}

fn reduce(path: &str, entry: &mut tar::Entry<impl Read>, meter: &Meter, budget: &mut Budget) -> Result<Vec<u8>> {
    budget.take_large_tier()?;
    budget.skip(usize::try_from(entry.size()).unwrap_or(usize::MAX))?;
    let mut kept = Vec::new();
    catalog::reduce(path, entry, meter, broken, |line| budget.keep(&mut kept, line.as_bytes()))?;
    kept.shrink_to_fit();
    Ok(kept)
}

/// A reader that fails once the bytes `left` are used up. Its user grants 1 MiB for each item that it reads.
pub struct Rationed<'a, R> {
    pub reader: R,
    pub left: &'a Cell<u64>,
}

impl<R: Read> Read for Rationed<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.reader.read(buffer)?;
        let exceeded = || io::Error::other(format!("a header is larger than {} MiB, the limit", RATION >> 20));
        let left = self.left.get().checked_sub(read as u64);
        self.left.set(left.unwrap_or(0));
        left.map(|_| read).ok_or_else(exceeded)
    }
}

/// A path relative to the archive's root. Image builders write some with a leading slash, which means that root.
fn inside(path: &Path) -> Result<String> {
    if path.as_os_str().len() > MAX_PATH_BYTES {
        return Err(Problem::invalid(format!("the archive has a path longer than {MAX_PATH_BYTES} bytes, the limit")));
    }
    if path.components().any(|part| part == Component::ParentDir) {
        return Err(Problem::invalid(format!("the archive has a path outside its root: {}", path.display())));
    }
    let parts = path.components().filter(|part| matches!(part, Component::Normal(_)));
    Ok(parts.map(|part| part.as_os_str().to_string_lossy()).collect::<Vec<_>>().join("/"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use flate2::{Compression, write::GzEncoder};

    /// An archive of files that hold so many zeros.
    fn archive(files: impl IntoIterator<Item = (impl AsRef<Path>, u64)>) -> Vec<u8> {
        let mut builder = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
        for (path, size) in files {
            let mut header = tar::Header::new_gnu();
            header.set_size(size);
            builder.append_data(&mut header, path, io::repeat(0).take(size)).unwrap();
        }
        builder.into_inner().unwrap().finish().unwrap()
    }

    fn unpacked(layers: Vec<Vec<u8>>, keep: Keep, mut budget: Budget) -> Result<Vec<String>> {
        let mut tree = Tree::new(keep);
        layers.into_iter().try_for_each(|layer| tree.add("", layer, Packing::TarGzip, &mut budget))?;
        Ok(tree.files.into_keys().collect())
    }

    #[test]
    fn a_whiteout_removes_what_earlier_layers_had_at_its_path() {
        let base = archive(["a/x.yaml", "a/y.yaml", "a-b/x.yaml", "a0.yaml"].map(|path| (path, 1)));
        for (upper, expected) in [
            (&["a/.wh.x.yaml"][..], &["a-b/x.yaml", "a/y.yaml", "a0.yaml"][..]),
            (&[".wh.a"], &["a-b/x.yaml", "a0.yaml"]),
            (&["a/z.yaml", "a/.wh..wh..opq"], &["a-b/x.yaml", "a/z.yaml", "a0.yaml"]),
            (&[".wh..wh..opq", "z.yaml"], &["z.yaml"]),
        ] {
            let layers = vec![base.clone(), archive(upper.iter().map(|path| (path, 0)))];
            assert_eq!(unpacked(layers, Keep::Catalog, Budget::CATALOG).unwrap(), expected);
        }
    }

    #[test]
    fn a_hostile_archive_is_refused_with_the_limit_named() {
        let padded = |index| (format!("{}{index}", "x".repeat(4000)), 0);
        for (layer, limit) in [
            (archive([("a.yaml", 65 << 20)]), "64 MiB"),
            (archive([("skipped", 65 << 20)]), "64 MiB"),
            (archive((0..15_000).map(padded)), "64 MiB"),
            (archive([("a/".repeat(1 << 20) + "a", 0)]), "1 MiB"),
            (archive([("a/".repeat(3000) + "a", 0)]), "4096 bytes"),
        ] {
            let message = unpacked(vec![layer], Keep::All, Budget::INSTALLATION).unwrap_err().message;
            assert!(message.contains(limit) && message.contains("the limit"), "{limit}: {message}");
        }
    }

    #[test]
    fn a_catalog_may_skip_more_than_it_may_keep() {
        let unpacked = |layer| unpacked(vec![layer], Keep::Catalog, Budget::CATALOG);
        assert_eq!(unpacked(archive([("opm", 97 << 20), ("a.json", 1)])).unwrap(), ["a.json"]);
        assert!(unpacked(archive([(IGNORE_FILE, 97 << 20)])).unwrap_err().message.contains("96 MiB"));
    }
}
