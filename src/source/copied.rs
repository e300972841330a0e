//! Reading a stored copy in place of its source.

use super::{
    Budget, Fetcher,
    copies::{Header, parts},
    gunzip,
};
use crate::{
    api::Reason,
    manifest::text::files::File,
    problem::{Problem, Result},
};

impl Fetcher {
    /// The files and the digest of a source, if the release has a copy of it.
    pub(super) async fn copied(&self, key: &str, budget: &mut Budget) -> Result<Option<(Vec<File>, String)>> {
        let Some(release) = &self.release else { return Ok(None) };
        let Some(copy) = release.copies.iter().find(|copy| copy.key == key) else { return Ok(None) };
        self.read_copy(&release.fleet, &copy.content, budget).await.map(Some)
    }

    pub(super) async fn own_copy(&self, key: &str, budget: &mut Budget) -> Result<Option<(Vec<File>, String)>> {
        let Some(copy) = self.own_copies.iter().find(|copy| copy.key == key) else {
            return Ok(None);
        };
        match self.read_copy(&copy.holder, &copy.content, budget).await {
            // It lacks only the memory.
            Err(problem) if problem.reason == Reason::Progressing => Err(problem),
            read => Ok(read.ok()),
        }
    }

    /// What `Copy::of_bytes` was given.
    pub async fn copied_bytes(&self, fleet: &str, content: &str) -> Result<Vec<u8>> {
        let (mut files, _) = self.read_copy(fleet, content, &mut { Budget::INSTALLATION }).await?;
        Ok(files.pop().map(|file| file.bytes).unwrap_or_default())
    }

    async fn read_copy(&self, fleet: &str, content: &str, budget: &mut Budget) -> Result<(Vec<File>, String)> {
        let parts = parts(fleet, content);
        let get = |name: String| async move { self.read("Secret", &name).await.map(Some) };
        let packed = parts.read(get, |whole, part| budget.receive(whole, part)).await;
        let about = |problem: Problem| problem.about(format_args!("the copy that fleet {fleet} has made"));
        let packed = packed.map_err(about)?.unwrap_or_default();
        let unpacked = budget.unpack(move |budget| Ok(split(gunzip(&packed, budget)?))).await?;
        budget.hold_download(0)?;
        unpacked.ok_or_else(|| Problem::unavailable(format!("Secret {} is corrupt", parts.name(0))))
    }
}

/// Takes the files from the end, so that the content is not in memory twice.
fn split(mut whole: Vec<u8>) -> Option<(Vec<File>, String)> {
    let header: Header = serde_json::from_slice(whole.split(|byte| *byte == b'\n').next()?).ok()?;
    let mut files = Vec::new();
    for (name, size) in header.files.into_iter().rev() {
        files.push(File { name, bytes: whole.split_off(whole.len().checked_sub(size)?) });
        whole.shrink_to_fit();
    }
    files.reverse();
    Some((files, header.digest))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::source::copies::Copy;

    #[tokio::test]
    async fn a_copy_of_several_parts_comes_back_whole() {
        let noise =
            Vec::from_iter(std::iter::repeat_with(|| fastrand::u8(..)).take(crate::store::parts::PART_BYTES + 1));
        let files = [("a\n", b"\n".to_vec()), ("empty", Vec::new()), ("large", noise)];
        let copy = Copy::of(&files.clone().map(|(name, bytes)| File { name: name.into(), bytes }), "sha256:1");
        let secrets = Vec::from_iter(copy.secrets("f"));
        let fetcher = Fetcher::offline(&secrets, Default::default());
        let (read, digest) =
            fetcher.read_copy("f", &copy.content.to_string(), &mut { Budget::INSTALLATION }).await.unwrap();
        assert!(read.iter().map(|file| (&*file.name, file.bytes.clone())).eq(files));
        assert_eq!((secrets.len(), &*digest), (2, "sha256:1"));
        let last = &secrets[1];
        assert_eq!(last["metadata"]["name"], format!("windlass.copy.f.{}.0", copy.content));
        assert!(last["type"] == "windlass.dev/copy" && last["data"]["part"].is_string());
    }
}
