//! Reading an installation's data into a snapshot, with the rights of its account.

use super::{Failure, Gap, Header, Room, Snapshot, archive::Writer};
use crate::{
    apply::Entry,
    cluster::{Client, Detail, Error, ErrorKind, Identity, Pages, Path, Purpose},
    crd::{data_check::Onlooker, schema},
    manifest::{Class, Json, ObjectId, Resource, kinds::crd::Crd, text::json_text},
    problem::Problem,
    runtime::{self, backoff::doubling, concurrently, jobs::Activity},
};
use backon::BackoffBuilder;
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use serde_json::Value;
use std::{collections::BTreeSet, time::Duration};
use tokio::{sync::mpsc, task::block_in_place};

/// How many CRDs are listed at once.
const LISTS: usize = 4;

/// Whose data a snapshot holds.
pub struct Holdings<'h> {
    pub identity: &'h Identity,
    /// The installation's objects, and those that its hooks have left.
    pub entries: &'h [Entry],
    pub activity: &'h Activity,
}

/// A snapshot that is being written. It can take the pages that a data check lists, and then reads only the rest.
pub struct Draft {
    room: Room,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// It is made for the first object.
    writer: Option<Writer>,
    failure: Option<Failure>,
    /// The CRDs whose list has begun, those that have had an object, and those whose list has ended.
    begun: BTreeSet<String>,
    described: BTreeSet<String>,
    whole: BTreeSet<String>,
    gaps: BTreeSet<Gap>,
}

impl Onlooker for Draft {
    fn follows(&self, crd: Crd, version: &str) -> bool {
        crd.readable() == Some(version) && self.state.lock().begun.insert(crd.name().into())
    }

    fn page(&self, crd: Crd, objects: Vec<Value>) {
        if let Err(failure) = self.add_instances(crd, objects) {
            let mut state = self.state.lock();
            (state.writer, state.failure) = (None, Some(failure));
        }
    }

    fn end(&self, crd: Crd) {
        self.state.lock().whole.insert(crd.name().into());
    }
}

impl Draft {
    pub fn new(room: Room) -> Self {
        Self { room, state: Mutex::default() }
    }

    /// Reads all that it does not have yet.
    pub async fn finish(self, holdings: &Holdings<'_>, header: Header) -> Result<Snapshot, Failure> {
        {
            let mut state = self.state.lock();
            state.failure.clone().map_or(Ok(()), Err)?;
            if state.begun != state.whole {
                *state = State::default();
            }
        }
        let account = holdings.identity.client(Purpose::Instances).await.map_err(Failure::Lasting)?;
        let windlass = holdings.identity.client(Purpose::Observe).await.map_err(Failure::Lasting)?;
        let reader = Reader { draft: &self, holdings, account: account.noting(Default::default()), windlass };
        let crds = holdings.entries.iter().filter(|entry| entry.id.class() == Class::Crd);
        let missing = crds.filter(|entry| !self.state.lock().whole.contains(entry.id.name.as_str()));
        let lists = Vec::from_iter(missing.map(|entry| reader.instances(entry)));
        stream::iter(lists).buffer_unordered(LISTS).try_collect::<()>().await?;
        // After their owners, so that none of those lacks a Secret that it had when it was read.
        tokio::try_join!(reader.with_keys("Secret", "secrets"), reader.with_keys("ConfigMap", "configmaps"))?;
        let State { writer, gaps, .. } = self.state.into_inner();
        block_in_place(|| writer.map_or_else(|| Writer::new(self.room), Ok)?.finish(Header { gaps, ..header }))
    }

    /// An object that is being deleted is left out, unless that is because its CRD is.
    fn add_instances(&self, crd: Crd, mut objects: Vec<Value>) -> Result<usize, Failure> {
        let is_leaving = |object: &Value| !object["metadata"]["deletionTimestamp"].is_null();
        objects.retain(|object| is_leaving(crd.0) || !is_leaving(object));
        if objects.extract_if(.., |object| !json_text::is_whole(object)).count() > 0 {
            self.lacks(Gap::TooDeep);
        }
        let is_first = !objects.is_empty() && self.state.lock().described.insert(crd.name().into());
        let schema = is_first.then(|| schema::essence(crd.schema(crd.readable().unwrap_or_default())));
        self.add(crd.name(), schema, objects)
    }

    fn lacks(&self, gap: Gap) {
        self.state.lock().gaps.insert(gap);
    }

    /// Returns how many objects it has then.
    fn add(&self, collection: &str, schema: Option<Value>, objects: Vec<Value>) -> Result<usize, Failure> {
        let state = &mut *self.state.lock();
        state.failure.clone().map_or(Ok(()), Err)?;
        let writer = match &mut state.writer {
            Some(writer) => writer,
            None if objects.is_empty() => return Ok(0),
            none => none.insert(Writer::new(self.room)?),
        };
        block_in_place(|| {
            schema.iter().try_for_each(|schema| writer.add_schema(collection, schema))?;
            writer.add_objects(collection, objects.into_iter()).map(|()| writer.objects())
        })
    }
}

struct Reader<'r> {
    draft: &'r Draft,
    holdings: &'r Holdings<'r>,
    /// All content is read through this.
    account: Client,
    /// For CRDs, and for the metadata that tells what to read.
    windlass: Client,
}

impl Reader<'_> {
    async fn instances(&self, entry: &Entry) -> Result<(), Failure> {
        let Some(live) = self.windlass.get(&entry.path(), Detail::Full).await? else { return Ok(()) };
        let crd = Crd(&live);
        if !crd.has_storage() {
            return Ok(());
        }
        let Some(resource) = crd.readable().map(|version| crd.resource(version)) else {
            self.draft.lacks(Gap::Unserved(crd.name().into()));
            return Ok(());
        };
        if self.list(crd, Path::all(&resource)).await? {
            return Ok(());
        }
        let mut namespaces = BTreeSet::new();
        self.each_metadata(&resource, |metadata| namespaces.extend([metadata["namespace"].text().to_owned()])).await?;
        for namespace in namespaces {
            if !self.list(crd, Path::within(&resource, &namespace)).await? {
                self.draft.lacks(Gap::Forbidden(crd.name().into()));
            }
        }
        Ok(())
    }

    /// Returns whether the account may list there. The next page is fetched while one is written.
    async fn list(&self, crd: Crd<'_>, collection: Path) -> Result<bool, Failure> {
        let (mut pages, (sender, mut fetched)) = (self.account.pages(collection, Detail::Full), mpsc::channel(1));
        let _fetching = runtime::spawn(async move {
            while let Ok(slot) = sender.reserve().await
                && let Some(page) = next_page(&mut pages).await.transpose()
            {
                let has_failed = page.is_err();
                slot.send(page);
                if has_failed {
                    break;
                }
            }
        });
        let mut has_begun = false;
        while let Some(page) = fetched.recv().await {
            let page = match page {
                Err(error) if !has_begun && self.is_denied(&error) => return Ok(false),
                page => {
                    page.map_err(|error| Failure::of_read(error.about(format_args!("cannot list {}", crd.name()))))?
                }
            };
            has_begun = true;
            self.report(self.draft.add_instances(crd, page)?);
        }
        Ok(true)
    }

    /// The installation's own that are data, and those that one of its objects or of its CRDs' objects owns.
    async fn with_keys(&self, kind: &str, plural: &str) -> Result<(), Failure> {
        let (resource, entries) = (Resource::core(plural), &self.holdings.entries);
        let own = entries.iter().filter(|entry| entry.id.has_keys() && entry.id.kind == kind && !entry.is_borrowed());
        let mut owned = BTreeSet::new();
        let note_if_owned = |metadata: &Value| {
            let id = ObjectId::new("", kind, metadata["namespace"].text(), metadata["name"].text());
            if metadata["ownerReferences"].items().iter().any(|owner| self.is_own(owner, &id.namespace)) {
                owned.insert(id);
            }
        };
        self.each_metadata(&resource, note_if_owned).await?;
        let is_data = |id: &ObjectId, live: &Value| {
            owned.contains(id) || own.clone().any(|entry| entry.id == *id && entry.why_data(live).is_some())
        };
        let ids = Vec::from_iter(BTreeSet::from_iter(own.clone().map(|entry| &entry.id).chain(&owned)));
        for batch in ids.chunks(16) {
            let paths = Vec::from_iter(batch.iter().map(|id| Path::of(&resource, id)));
            let answers = concurrently(paths.iter().map(|path| self.account.get(path, Detail::Full)).collect()).await;
            let mut objects = Vec::new();
            for (id, answer) in batch.iter().zip(answers) {
                match answer {
                    Err(error) if self.is_denied(&error) => self.draft.lacks(Gap::Forbidden(plural.into())),
                    // A token is only good for the account that it was made for.
                    answer => objects.extend(
                        answer?
                            .filter(|live| is_data(id, live) && live["type"] != "kubernetes.io/service-account-token"),
                    ),
                }
            }
            self.report(self.draft.add(plural, None, objects)?);
        }
        Ok(())
    }

    fn is_own(&self, reference: &Value, namespace: &str) -> bool {
        let owner = ObjectId::of_owner(reference, namespace);
        self.holdings.entries.iter().any(|entry| {
            let defines_it = entry.id.class() == Class::Crd
                && entry.id.name.split_once('.').is_some_and(|(_, group)| group == owner.group)
                && entry.defines.as_deref().is_none_or(|kind| kind == owner.kind);
            let ObjectId { group, kind, namespace, name } = &entry.id;
            let is_it = (group, kind, name) == (&owner.group, &owner.kind, &owner.name)
                && (namespace.is_empty() || *namespace == owner.namespace);
            defines_it || is_it && !entry.is_borrowed() && entry.id.class() != Class::Namespace
        })
    }

    async fn each_metadata(&self, resource: &Resource, mut visit: impl FnMut(&Value)) -> Result<(), Failure> {
        let mut pages = self.windlass.pages(Path::all(resource), Detail::Metadata);
        let unlisted = |error: Error| match Failure::of_read(error.about(format_args!("cannot list {resource}"))) {
            // The API server's message could quote an object that the account may not see.
            Failure::Lasting(Problem { reason, .. }) if self.holdings.identity.account().is_some() => {
                Failure::Lasting(Problem::new(reason, format!("cannot list {resource}")))
            }
            failure => failure,
        };
        while let Some(page) = next_page(&mut pages).await.map_err(unlisted)? {
            page.iter().for_each(|object| visit(&object["metadata"]));
        }
        Ok(())
    }

    /// Whether the account lacks the right to read. One who may not impersonate the account is told so.
    fn is_denied(&self, error: &Error) -> bool {
        error.kind() == ErrorKind::Forbidden
            && self.holdings.identity.account().is_some()
            && !error.is_about_impersonation()
    }

    fn report(&self, objects: usize) {
        self.holdings.activity.set(Problem::progressing(format!("taking a snapshot: {objects} objects so far")));
    }
}

/// One failure of the API server or of a conversion webhook must not cost the snapshot.
async fn next_page(pages: &mut Pages) -> Result<Option<Vec<Value>>, Error> {
    let mut delays = doubling(Duration::from_millis(200), Duration::from_secs(2)).with_max_times(3).build();
    loop {
        match pages.next_by_size().await {
            Err(error)
                if matches!(error.kind(), ErrorKind::Internal | ErrorKind::ConversionWebhookDown)
                    && let Some(delay) = delays.next() =>
            {
                tokio::time::sleep(delay).await
            }
            page => return page,
        }
    }
}
