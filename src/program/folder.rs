//! The folders that programs run in. They can hold rendered Secrets, so they are private, and none outlasts a restart.

use crate::{
    api::Reason,
    problem::{Problem, Result},
};
use std::{
    fs::{self, File, Permissions},
    io,
    os::unix::fs::PermissionsExt,
    path::Path,
};
use tempfile::TempDir;

#[derive(Clone, Copy)]
pub enum Task {
    Chart,
    Kustomize,
    Verify,
}

/// By `Task`.
const PREFIXES: [&str; 3] = ["windlass-chart-", "windlass-kustomize-", "windlass-verify-"];

/// It is removed when this is dropped.
pub struct Folder {
    folder: TempDir,
    /// Tells other processes that it is in use. It ends with this one, however that ends.
    _lock: File,
}

impl Folder {
    pub fn new(task: Task) -> Result<Self> {
        Self::within(&std::env::temp_dir(), task).map_err(no_folder)
    }

    fn within(parent: &Path, task: Task) -> io::Result<Self> {
        let private = Permissions::from_mode(0o700);
        let folder =
            tempfile::Builder::new().prefix(PREFIXES[task as usize]).permissions(private).tempdir_in(parent)?;
        let lock = File::open(&folder)?;
        lock.lock()?;
        Ok(Self { folder, _lock: lock })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }
}

/// Removes the folders of processes that were killed.
pub fn remove_abandoned(parent: &Path) {
    for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
        let is_own = PREFIXES.iter().any(|prefix| entry.file_name().to_string_lossy().starts_with(prefix));
        // An empty one holds nothing, and its maker may be about to lock it.
        if is_own
            && entry.file_type().is_ok_and(|kind| kind.is_dir())
            && fs::read_dir(entry.path()).is_ok_and(|mut files| files.next().is_some())
            && File::open(entry.path()).is_ok_and(|folder| folder.try_lock().is_ok())
            && let Err(error) = fs::remove_dir_all(entry.path())
        {
            tracing::warn!(%error, folder = %entry.path().display(), "cannot remove a folder that a killed process left");
        }
    }
}

pub fn no_folder(error: io::Error) -> Problem {
    let place = std::env::temp_dir();
    Problem::new(Reason::ApplyFailed, format!("rendering needs a writable folder at {}: {error}", place.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_is_private_and_only_an_abandoned_one_is_removed() {
        let parent = tempfile::tempdir().unwrap();
        let used = Folder::within(parent.path(), Task::Chart).unwrap();
        let [left, foreign] = ["windlass-chart-left", "windlass-notes"].map(|name| parent.path().join(name));
        for folder in [used.path(), &left, &foreign] {
            fs::create_dir_all(folder.join("rendered")).unwrap();
        }
        remove_abandoned(parent.path());
        assert_eq!([used.path(), &left, &foreign].map(Path::exists), [true, false, true]);
        assert_eq!(used.path().metadata().unwrap().permissions().mode() & 0o777, 0o700);
    }
}
