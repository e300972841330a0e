//! The snapshots that a cluster keeps as Secrets, and for how long. This is a stored format.

use super::{Failure, Header, Snapshot};
use crate::{
    cluster::{Client, Cluster, Detail, Error, ErrorKind, Identity, Path, Scope, field_is, with_uid},
    manifest::{Digest, Json, Resource, version_of},
    store::parts::Parts,
};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use std::borrow::Borrow;

pub const SNAPSHOT_TYPE: &str = "windlass.dev/snapshot";
/// How many an installation keeps, and for how long.
const KEPT: usize = 3;
const LIFE: SignedDuration = SignedDuration::from_hours(7 * 24);
/// How long the parts of a snapshot stay whose first part, which is written last, has not come.
const UNFINISHED_LIFE: SignedDuration = SignedDuration::from_hours(1);
const PREFIX: &str = "windlass.snapshot.";
/// A label with the installation's name.
const OF: &str = crate::api::names::SNAPSHOT_OF;
/// An annotation with the header, as JSON.
const HEADER: &str = "windlass.dev/snapshot";

/// One Secret of a snapshot. The first stands for the whole.
#[derive(Clone, Debug, PartialEq)]
pub struct Stored {
    pub header: Header,
    /// Counts an installation's snapshots.
    number: u64,
    pub secret: String,
    uid: String,
    /// The resourceVersion.
    pub version: u64,
}

impl Stored {
    /// `None` for a Secret that this release cannot read, which it leaves alone.
    pub fn of(secret: &Value) -> Option<Self> {
        let metadata = &secret["metadata"];
        let header: Header = serde_json::from_str(metadata["annotations"][HEADER].text()).ok()?;
        let (name, uid) = (metadata["name"].text(), metadata["uid"].text().into());
        let number = number_in(name, &header.installation)?;
        Some(Self { header, number, secret: name.into(), uid, version: version_of(secret) })
    }

    pub fn id(&self) -> String {
        id(&self.header.installation, self.number)
    }

    fn is_first(&self) -> bool {
        self.secret == parts(&self.id()).name(0)
    }

    /// When it is deleted, given all that are stored. The last one before a loss gives way to no later one.
    pub fn expiry(&self, all: &[impl Borrow<Self>], loss: Option<Timestamp>) -> Timestamp {
        let whole = of_installation(all, &self.header.installation);
        let is_needed =
            loss.and_then(|_| newest_before(&whole, loss)).is_some_and(|needed| needed.number == self.number);
        let life = match whole.iter().position(|first| (first.number, &first.header) == (self.number, &self.header)) {
            Some(newer) if newer < KEPT || is_needed => LIFE,
            Some(_) => return Timestamp::MIN,
            // Its first part has just been deleted.
            None if whole.iter().filter(|first| first.number > self.number).count() >= KEPT => return Timestamp::MIN,
            None => UNFINISHED_LIFE,
        };
        self.header.time.saturating_add(life).unwrap_or(Timestamp::MAX)
    }
}

/// An installation's whole snapshots, newest first.
pub fn of_installation<'s>(all: &'s [impl Borrow<Stored>], installation: &str) -> Vec<&'s Stored> {
    let mut found = whole(all.iter().map(Borrow::borrow).filter(|stored| stored.header.installation == installation));
    found.sort_by_key(|stored| std::cmp::Reverse(stored.number));
    found
}

/// The newest of these that can have what was lost at that time, if anything was.
pub fn newest_before<'s>(newest_first: &[&'s Stored], loss: Option<Timestamp>) -> Option<&'s Stored> {
    newest_first.iter().copied().find(|stored| loss.is_none_or(|loss| stored.header.time <= loss))
}

/// The whole snapshots, newest first.
pub fn whole<'s>(all: impl IntoIterator<Item = &'s Stored>) -> Vec<&'s Stored> {
    let mut found = Vec::from_iter(all.into_iter().filter(|stored| stored.is_first()));
    found.sort_by_key(|stored| std::cmp::Reverse((stored.header.time, stored.number)));
    found
}

fn id(installation: &str, number: u64) -> String {
    format!("{installation}-{number}")
}

fn number_in(secret: &str, installation: &str) -> Option<u64> {
    secret.strip_prefix(&format!("{PREFIX}{installation}-"))?.split('.').next()?.parse().ok()
}

fn parts(id: &str) -> Parts {
    Parts { stem: format!("{PREFIX}{id}"), kind: SNAPSHOT_TYPE, key: "snapshot.tar.gz" }
}

/// Windlass's namespace in one cluster.
#[derive(Clone)]
pub struct Shelf {
    pub client: Client,
    pub namespace: String,
}

/// What a cluster has of one installation.
pub struct Listing {
    /// The whole snapshots, newest first.
    pub stored: Vec<Stored>,
    pub next_id: String,
}

impl Shelf {
    pub fn of(cluster: &Cluster, namespace: &str) -> Self {
        Self { client: Identity::of_windlass(cluster), namespace: namespace.into() }
    }

    pub fn scope(&self) -> Scope {
        let fields = Some(field_is("type", SNAPSHOT_TYPE));
        Scope { fields, ..Scope::within(Resource::core("secrets"), &self.namespace) }
    }

    pub async fn list(&self) -> Result<Vec<Stored>, Error> {
        Ok(self.metadata("").await?.iter().filter_map(Stored::of).collect())
    }

    pub async fn of_installation(&self, name: &str) -> Result<Listing, Error> {
        let secrets = self.metadata(&format!("{OF}={name}")).await?;
        // By name, since one that this release cannot read has its number too.
        let firsts =
            secrets.iter().map(|secret| secret["metadata"]["name"].text()).filter(|secret| secret.ends_with(".0"));
        let last = firsts.filter_map(|secret| number_in(secret, name)).max().unwrap_or(0);
        let all = Vec::from_iter(secrets.iter().filter_map(Stored::of));
        Ok(Listing {
            stored: of_installation(&all, name).into_iter().cloned().collect(),
            next_id: id(name, last.saturating_add(1)),
        })
    }

    async fn metadata(&self, labels: &str) -> Result<Vec<Value>, Error> {
        let path = self.secrets().with("fieldSelector", &field_is("type", SNAPSHOT_TYPE)).with("labelSelector", labels);
        self.client.list(path, Detail::Metadata).await
    }

    /// Of two that are stored at the same moment, one fails.
    pub async fn store(&self, snapshot: &Snapshot) -> Result<Stored, Failure> {
        let header = &snapshot.header;
        let id = self.of_installation(&header.installation).await?.next_id;
        let (bytes, edition) = (snapshot.bytes()?, Digest::of(&fastrand::u128(..)).short());
        let mut last = Value::Null;
        for mut secret in parts(&id).secrets(&bytes, json!({OF: header.installation}), Some(edition)) {
            secret.put(&["metadata", "annotations", HEADER], json!(header).to_string());
            last =
                self.create(secret).await.map_err(|error| error.about(format_args!("namespace {}", self.namespace)))?;
        }
        Stored::of(&last).ok_or_else(|| Failure::lasting(format!("admission has removed the annotation {HEADER}")))
    }

    /// A member may lack the namespace.
    async fn create(&self, secret: Value) -> Result<Value, Error> {
        match self.client.create(&self.secrets(), secret.clone()).await {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": self.namespace}});
                self.client.create(&Path::all(&Resource::core("namespaces")), namespace).await?;
                self.client.create(&self.secrets(), secret).await
            }
            created => created,
        }
    }

    /// `None` if a part is missing.
    pub async fn load(&self, id: &str) -> Result<Option<Vec<u8>>, Error> {
        let get = |name: String| async move { self.client.get(&self.secrets().then(&name), Detail::Full).await };
        parts(id).read_whole(get).await
    }

    /// Give it the Secrets in the order of their names, so that a snapshot's first part goes first.
    pub async fn delete(&self, stored: &Stored) -> Result<(), Error> {
        self.client.delete(&self.secrets().then(&stored.secret), with_uid(&stored.uid)).await.map(drop)
    }

    fn secrets(&self) -> Path {
        Path::within(&Resource::core("secrets"), &self.namespace)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::snapshot::Cause;

    fn stored(installation: &str, number: u64, part: &str) -> Stored {
        let header = Header { time: Timestamp::UNIX_EPOCH, ..Header::new(installation, Cause::Manual, None, None) };
        let metadata = json!({"name": format!("{PREFIX}{installation}-{number}.{part}"), "annotations": {HEADER: json!(header).to_string()}});
        Stored::of(&json!({"metadata": metadata})).unwrap()
    }

    #[test]
    fn the_last_three_stay_for_a_week_and_what_a_crash_has_left_for_an_hour() {
        let hours = |hours| Timestamp::UNIX_EPOCH + SignedDuration::from_hours(hours);
        let cases = [
            (stored("a", 7, "1-e"), Timestamp::MIN),
            (stored("a", 8, "0"), Timestamp::MIN),
            (stored("a", 8, "1-e"), Timestamp::MIN),
            (stored("a", 9, "0"), hours(168)),
            (stored("a", 9, "1-e"), hours(168)),
            (stored("a", 10, "0"), hours(168)),
            (stored("a", 11, "0"), hours(168)),
            (stored("a", 12, "1-e"), hours(1)),
            (stored("a-1", 1, "0"), hours(168)),
        ];
        let all = Vec::from_iter(cases.iter().map(|(stored, _)| stored));
        for (stored, expiry) in &cases {
            assert_eq!(stored.expiry(&all, None), *expiry, "{}", stored.secret);
        }
        let later = |number| {
            let mut stored = stored("a", number, "0");
            stored.header.time = hours(2);
            stored
        };
        let all = [stored("a", 1, "0"), stored("a", 2, "0"), later(3), later(4), later(5)];
        assert_eq!([0, 1].map(|index| all[index].expiry(&all, Some(hours(1)))), [Timestamp::MIN, hours(168)]);
    }
}
