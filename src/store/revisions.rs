//! Storing, reading and deleting revisions.

use super::{
    Packed, REVISION_TYPE, Store,
    packed::{self, off_the_runtime},
    parts::{self, Parts},
    record, secret_path, shared,
};
use crate::{
    api::names,
    cluster::{Client, Detail, Error, Path},
    manifest::{Digest, Json, Resource, Revision, RevisionId},
    memory::{Pool, Reserved},
    problem::{Problem, Result},
};
use jiff::Timestamp;
use serde_json::{Value, json};
use std::{collections::HashSet, sync::OnceLock};

impl Store {
    /// What it has in common with the other installations of its `fleet` is stored once for all.
    pub async fn save_revision(&self, name: &str, revision: &Revision, fleet: Option<&str>) -> Result<()> {
        let split = fleet.map(|fleet| (fleet, shared::split(revision))).filter(|(_, (_, packs))| !packs.is_empty());
        let Some((fleet, (own, packs))) = split else {
            return self
                .save_parts(name, revision.id, revision_parts(name, revision.id), &packed::encode(revision))
                .await;
        };
        let (_in_use, mut stems) = (self.sweeping.read().await, Vec::new());
        for pack in packs {
            let parts = shared::parts(&pack.stem(fleet));
            stems.push(parts.stem.clone());
            // Many clusters come to the same pack at once, and one write is enough.
            let turn = self.packing.get_or_insert_with(parts.stem.clone(), Default::default);
            let _turn = turn.lock().await;
            if self.metadata(&parts.name(0)).await?.is_none() {
                let bytes = off_the_runtime(pack.size(), || record::encode(&pack));
                self.write(parts, &bytes, json!({"labels": {shared::LABEL: fleet}})).await?;
            }
        }
        let labels = json!({names::INSTALLATION: name, names::REVISION: revision.id, shared::LABEL: fleet});
        let bytes = off_the_runtime(own.size(), || record::encode_as(shared::FORMAT, &own));
        let metadata = json!({"labels": labels, "annotations": {shared::LABEL: stems.join(",")}});
        self.write(revision_parts(name, revision.id), &bytes, metadata).await
    }

    /// Stores bytes that stay for as long as the inventory names `id`.
    pub async fn save_parts(&self, name: &str, id: RevisionId, parts: Parts, bytes: &[u8]) -> Result<()> {
        let metadata = json!({"labels": {names::INSTALLATION: name, names::REVISION: id}});
        self.write(Parts { kind: REVISION_TYPE, ..parts }, bytes, metadata).await
    }

    async fn write(&self, parts: Parts, bytes: &[u8], metadata: Value) -> Result<()> {
        // The last bytes of gzip are a checksum of the content.
        let edition =
            (bytes.len() > parts::PART_BYTES).then(|| Digest::of(&bytes.last_chunk::<64>().map(Vec::from)).short());
        for mut secret in parts.secrets(bytes, Value::Null, edition) {
            json_patch::merge(&mut secret["metadata"], &metadata);
            let path = self.path(secret["metadata"]["name"].text());
            self.client.overwrite(&path, secret, Detail::Metadata).await.map_err(self.failed("store the revision"))?;
        }
        Ok(())
    }

    async fn metadata(&self, secret: &str) -> Result<Option<Value>> {
        self.client.get(&self.path(secret), Detail::Metadata).await.map_err(self.failed("read a stored revision"))
    }

    /// `None` if it is not stored in full. It waits for memory from `pool`, of which the caller must hold none.
    pub async fn revision(
        &self,
        name: &str,
        id: RevisionId,
        pool: &'static Pool,
    ) -> Result<Option<Reserved<Revision>>> {
        let Some(packed) = self.download(name, id).await? else { return Ok(None) };
        packed.unpack(pool).await.map(Some).map_err(|problem| corrupt(problem, name, id))
    }

    /// Takes a short look at a revision, beside one that is loaded.
    pub async fn inspect<T>(&self, name: &str, id: RevisionId, look: impl FnOnce(&Revision) -> T) -> Result<Option<T>> {
        let Some(packed) = self.download(name, id).await? else { return Ok(None) };
        packed.inspect(look).await.map(Some).map_err(|problem| corrupt(problem, name, id))
    }

    async fn download(&self, name: &str, id: RevisionId) -> Result<Option<Packed>> {
        download(&self.client, &self.namespace, name, id).await.map_err(self.failed("read the stored revision"))
    }

    /// Deletes an installation's revisions, but for those in `kept`. The API server reads every Secret of the namespace for that.
    pub async fn prune_revisions(&self, name: &str, kept: &[RevisionId]) -> Result<()> {
        let mut selector = format!("{}={name}", names::INSTALLATION);
        selector.extend(kept.iter().map(|id| format!(",{}!={id}", names::REVISION)));
        self.delete(&self.revisions().with("labelSelector", &selector), "delete stored revisions").await
    }

    /// Deletes one revision by its name, if it is a single Secret, and says whether it was.
    pub async fn drop_small_revision(&self, name: &str, id: RevisionId) -> Result<bool> {
        let first = revision_parts(name, id).name(0);
        let is_small = self.metadata(&first).await?.is_some_and(|secret| parts::count(&secret) == 1);
        if is_small {
            self.delete(&self.path(&first), "delete a stored revision").await?;
        }
        Ok(is_small)
    }

    /// Deletes the revisions that were stored just before a crash, and so never entered a history. It must not run while
    /// one of the installations that `is_mine` names may be beginning a revision.
    pub async fn sweep(&self, is_mine: impl Fn(&str) -> bool) -> Result<()> {
        let mut pages = self.client.pages(self.revisions(), Detail::Metadata);
        while let Some(page) = pages.next().await.map_err(self.failed("list stored revisions"))? {
            for metadata in page.iter().map(|secret| &secret["metadata"]) {
                let (name, revision) =
                    (metadata["labels"][names::INSTALLATION].text(), metadata["labels"][names::REVISION].text());
                let inventory = self.inventory(name).unwrap_or_default();
                // Older ones may be from before the inventory was lost, and can still be pinned.
                let created = metadata["creationTimestamp"].text().parse::<Timestamp>().unwrap_or_default();
                let is_newest =
                    inventory.history.first().is_some_and(|past| created.as_second() >= past.started.as_second());
                if is_mine(name)
                    && is_newest
                    && inventory.stored_revisions().iter().all(|id| id.to_string() != revision)
                {
                    self.delete(&self.path(metadata["name"].text()), "delete a stored revision").await?;
                }
            }
        }
        Ok(())
    }

    /// Deletes the packs that no revision names, of the fleets for which no other process can be storing one.
    pub async fn sweep_packs(&self, is_mine: impl Fn(&str) -> bool) -> Result<()> {
        if self.unused_packs(&is_mine).await?.is_empty() {
            return Ok(());
        }
        let _alone = self.sweeping.write().await;
        // In the order of their names, so part 0 goes first, and no pack seems whole that is not.
        for name in self.unused_packs(&is_mine).await? {
            self.delete(&self.path(&name), "delete what revisions shared").await?;
        }
        Ok(())
    }

    async fn unused_packs(&self, is_mine: impl Fn(&str) -> bool) -> Result<Vec<String>> {
        let mut pages = self.client.pages(self.revisions().with("labelSelector", shared::LABEL), Detail::Metadata);
        let (mut packs, mut used) = (Vec::new(), HashSet::new());
        while let Some(page) = pages.next().await.map_err(self.failed("list stored revisions"))? {
            for secret in &page {
                let (labels, name) = (&secret["metadata"]["labels"], secret["metadata"]["name"].text());
                used.extend(stems_of(secret));
                let is_pack = labels[names::INSTALLATION].is_null() && is_mine(labels[shared::LABEL].text());
                packs.extend(is_pack.then(|| name.to_owned()));
            }
        }
        packs.retain(|name| name.rsplit_once('.').is_some_and(|(stem, _)| !used.contains(stem)));
        Ok(packs)
    }

    fn revisions(&self) -> Path {
        Path::within(&Resource::core("secrets"), &self.namespace)
            .with("fieldSelector", &format!("type={REVISION_TYPE}"))
    }
}

/// Reads one revision without a `Store`.
pub async fn fetch_revision(client: &Client, namespace: &str, name: &str, id: RevisionId) -> Result<Option<Revision>> {
    let packed = download(client, namespace, name, id).await?;
    packed.map(|packed| packed.decode().map_err(|problem| corrupt(problem, name, id))).transpose()
}

async fn download(client: &Client, namespace: &str, name: &str, id: RevisionId) -> Result<Option<Packed>, Error> {
    let stems = &OnceLock::new();
    let get = |name: String| async move {
        let secret = client.get(&secret_path(namespace, &name), Detail::Full).await?;
        // The first to be read is part 0 of the revision.
        stems.get_or_init(|| Vec::from_iter(secret.iter().flat_map(stems_of)));
        Ok::<_, Error>(secret)
    };
    let Some(own) = revision_parts(name, id).read_whole(get).await? else { return Ok(None) };
    let mut packs = Vec::new();
    for stem in stems.get().into_iter().flatten() {
        let Some(pack) = shared::parts(stem).read_whole(get).await? else { return Ok(None) };
        packs.push(pack);
    }
    Ok(Some(Packed::stored(own, packs)))
}

/// Those of the packs that a revision's Secret names.
fn stems_of(secret: &Value) -> impl Iterator<Item = String> {
    secret["metadata"]["annotations"][shared::LABEL].text().split_terminator(',').map(String::from)
}

fn corrupt(problem: Problem, installation: &str, id: RevisionId) -> Problem {
    problem.about(format_args!("Secret {}", revision_parts(installation, id).name(0)))
}

fn revision_parts(installation: &str, id: RevisionId) -> Parts {
    Parts { stem: format!("windlass.revision.{installation}.{id}"), kind: REVISION_TYPE, key: "record" }
}
