//! Keeping each Catalog loaded. Every shard loads all of them, and the one that a Catalog belongs to writes its status.

mod load;

pub use load::load;

use super::watches;
use crate::{
    api::{Catalog, CatalogSpec, CatalogStatus, Reason},
    context::{Context, View},
    olm::catalog::Index,
    problem::Problem,
    resources::{self, Cached, KStatus, ResourceCache},
    runtime::{
        backoff::Backoff,
        shard::Shard,
        subscriptions::{Topic, Trigger},
        workers::{self, Next, Wakeups, Worker},
    },
    source::Fetcher,
};
use futures::{FutureExt, future::BoxFuture};
use load::Memo;
use std::{
    sync::Arc,
    time::{Duration, Instant},
};

/// Tells installations at once which catalogs to wait for, before the first of them chooses a bundle.
pub fn start(
    context: &Arc<Context>,
    catalogs: &Arc<ResourceCache<Catalog>>,
    shard: &Shard,
    wakeups: Wakeups,
) -> impl Future {
    context.catalogs.lock().extend(catalogs.names(|_| true).map(|name| (name, None)));
    workers::run(wakeups, |name, trigger| Loader {
        context: context.clone(),
        catalogs: catalogs.clone(),
        shard: shard.clone(),
        name,
        trigger,
        fetcher: context.fetcher.for_one_source(),
        memo: Memo::default(),
        last: None,
        is_verified: false,
        backoff: Backoff::default(),
    })
}

/// Keeps one Catalog loaded.
struct Loader {
    context: Arc<Context>,
    catalogs: Arc<ResourceCache<Catalog>>,
    shard: Shard,
    name: String,
    trigger: Arc<Trigger>,
    fetcher: Fetcher,
    memo: Memo,
    last: Option<LastLoad>,
    /// The content that is in use has been checked with the present key, if there is one.
    is_verified: bool,
    backoff: Backoff,
}

struct LastLoad {
    spec: CatalogSpec,
    failure: Option<Problem>,
    /// `None` for a ConfigMap, which is watched.
    again_at: Option<Instant>,
}

impl Worker for Loader {
    fn pass(&mut self) -> BoxFuture<'_, Next> {
        self.reconcile().boxed()
    }
}

impl Loader {
    async fn reconcile(&mut self) -> Next {
        let cached = self.catalogs.get(&self.name);
        let Some(Cached { meta, object: Ok(catalog) }) = cached.as_deref() else {
            self.context.catalogs.lock().remove(&self.name);
            self.context.subscriptions.publish(&Topic::Catalogs);
            return Next::Stop;
        };
        let source = &catalog.spec.source;
        let view = View::new(self.context.clone(), self.trigger.clone());
        if let Some(named) = &source.config_map
            && view.config_map_version(&named.name).await.is_err()
            && self.failing_watch(&catalog.spec).is_none()
        {
            return Next::After(Duration::from_secs(1));
        }
        if let Some(secret) = source.secret() {
            view.subscribe(Topic::Secret(secret.into()));
        }
        if let Some(verify) = source.oci.as_ref().and_then(|oci| oci.verify.as_deref()) {
            drop(view.key_version(verify).await);
        }
        let changed = self.trigger.take_stale() || self.last.as_ref().is_none_or(|last| last.spec != catalog.spec);
        if changed {
            self.fetcher = self.context.fetcher.for_one_source();
            self.is_verified = false;
            self.memo.forget_refusal();
        }
        if changed || self.last.as_ref().and_then(|last| last.again_at).is_some_and(|at| at <= Instant::now()) {
            self.is_verified = self.is_verified || self.verify_loaded(&catalog.spec).await;
            self.refresh(catalog).await;
        }
        let old = catalog.status.clone().unwrap_or_default();
        let status = self.status(&catalog.spec, meta.generation, &old);
        if status != old
            && self.shard.has(&meta.labels)
            && self.catalogs.set_status(&self.name, meta, &status).await.is_err()
        {
            return Next::After(Duration::from_secs(1));
        }
        let again_at = self.last.as_ref().and_then(|last| last.again_at);
        again_at.map_or(Next::Rest, |at| Next::After(at.saturating_duration_since(Instant::now())))
    }

    fn status(&self, spec: &CatalogSpec, generation: i64, old: &CatalogStatus) -> CatalogStatus {
        let index = self.index();
        let failure = self.last.as_ref().and_then(|last| last.failure.clone()).or(self.failing_watch(spec));
        let standing = match failure.as_ref().map(|problem| problem.reason) {
            None => KStatus::Ready,
            Some(Reason::InvalidManifest | Reason::VerificationFailed) => KStatus::Stalled,
            Some(_) => KStatus::Reconciling,
        };
        let state = failure.unwrap_or(Problem::new(Reason::Loaded, "the catalog is loaded"));
        CatalogStatus {
            observed_generation: generation,
            digest: index.as_ref().map(|index| index.digest.clone()).or(old.digest.clone()),
            packages: index.map(|index| index.packages.len() as i64),
            conditions: resources::conditions(standing, &state, generation, &old.conditions),
        }
    }

    fn failing_watch(&self, spec: &CatalogSpec) -> Option<Problem> {
        let config_maps = self.context.config_map_monitor().filter(|_| spec.source.config_map.is_some());
        let failure = watches::failure(config_maps.into_iter().chain([self.catalogs.monitor()]), &self.trigger)?;
        Some(Problem::unavailable(failure.message))
    }

    fn index(&self) -> Option<Arc<Index>> {
        self.context.catalogs.lock().get(&self.name).cloned().flatten()
    }

    /// The keys may be new, and content that they refuse is no longer used. Returns false if it cannot be told yet.
    async fn verify_loaded(&mut self, spec: &CatalogSpec) -> bool {
        let Some(index) = self.index() else { return true };
        let verified = match &spec.source.oci {
            Some(oci) => self.fetcher.verify(oci, &index.digest).await,
            None => Ok(()),
        };
        let is_refused = verified.as_ref().is_err_and(|problem| problem.reason == Reason::VerificationFailed);
        let bundle_key = spec.bundles.as_ref().and_then(|access| access.verify.as_ref());
        if is_refused || bundle_key.is_some_and(|key| Some(key) != index.access.verify.as_ref()) {
            self.memo = Memo::default();
            self.context.catalogs.lock().insert(self.name.clone(), None);
            self.context.subscriptions.publish(&Topic::Catalogs);
        }
        if verified.is_err() {
            self.last = None;
        }
        verified.is_ok() || is_refused
    }

    /// A failure leaves the content that was last loaded in use.
    async fn refresh(&mut self, catalog: &Catalog) {
        let spec = &catalog.spec;
        self.context.catalogs.lock().entry(self.name.clone()).or_insert(None);
        let old = self.index();
        let is_news = |new: &Index| {
            old.as_ref().is_none_or(|old| {
                (old.priority, &old.access) != (new.priority, &new.access) || !Arc::ptr_eq(&old.packages, &new.packages)
            })
        };
        let (loaded, failure) = match self.memo.load(&self.fetcher, spec).await {
            Ok(index) => (Some(index).filter(is_news), None),
            Err(problem) => (None, Some(problem)),
        };
        // A server that is down at a restart must not let a catalog of lower priority win.
        let is_refused = failure.as_ref().is_some_and(|problem| problem.reason == Reason::VerificationFailed);
        let awaited = spec.source.config_map.is_none()
            && !is_refused
            && catalog.status.as_ref().is_some_and(|status| status.digest.is_some());
        if loaded.is_some() || old.is_none() && !awaited {
            let mut catalogs = self.context.catalogs.lock();
            match loaded {
                Some(index) => catalogs.insert(self.name.clone(), Some(Arc::new(index))),
                None => catalogs.remove(&self.name),
            };
            drop(catalogs);
            self.context.subscriptions.publish(&Topic::Catalogs);
        }
        let delay = match &failure {
            Some(problem) if problem.reason != Reason::InvalidManifest => {
                Some(self.backoff.next(Duration::from_secs(1), spec.interval()))
            }
            _ => {
                self.backoff.reset();
                spec.source.config_map.is_none().then(|| spec.interval())
            }
        };
        self.last = Some(LastLoad { spec: spec.clone(), failure, again_at: delay.map(|delay| Instant::now() + delay) });
    }
}
