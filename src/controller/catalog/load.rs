//! Fetching and reading a catalog, unless its digest has been seen before.

use crate::{
    api::{BundleAccess, CatalogSource, CatalogSpec, Reason},
    olm::catalog::Index,
    problem::{Problem, Result},
    source::{Fetcher, Origin},
};

pub async fn load(fetcher: &Fetcher, spec: &CatalogSpec) -> Result<Index> {
    Memo::default().load(fetcher, spec).await
}

/// What the content with some digest turned out to be, so that it is not pulled again.
#[derive(Default)]
pub(super) struct Memo {
    source: Option<CatalogSource>,
    loaded: Option<Index>,
    refused: Option<(String, Problem)>,
}

impl Memo {
    pub async fn load(&mut self, fetcher: &Fetcher, spec: &CatalogSpec) -> Result<Index> {
        if self.source.as_ref() != Some(&spec.source) {
            *self = Self { source: Some(spec.source.clone()), ..Self::default() };
        }
        let (origin, digest) = locate(fetcher, &spec.source).await?;
        let outcome = match digest.as_deref().and_then(|digest| self.recall(digest)) {
            Some(outcome) => outcome,
            None => self.fetch(fetcher, origin).await,
        };
        match (&outcome, digest) {
            (Ok(index), _) => self.loaded = Some(index.clone()),
            (Err(problem), Some(digest)) if problem.reason == Reason::InvalidManifest => {
                self.refused = Some((digest, problem.clone()))
            }
            (Err(_), _) => {}
        }
        let as_catalog = spec.source.oci.as_ref().map(|oci| BundleAccess {
            secret: oci.secret.clone(),
            plain_http: oci.plain_http,
            verify: None,
        });
        Ok(Index {
            priority: spec.priority,
            access: spec.bundles.clone().or(as_catalog).unwrap_or_default(),
            ..outcome?
        })
    }

    /// The cause may have been in a Secret, a key or the spec.
    pub fn forget_refusal(&mut self) {
        self.refused = None;
    }

    fn recall(&self, digest: &str) -> Option<Result<Index>> {
        let refused = self.refused.clone().filter(|(refused, _)| refused == digest).map(|(_, problem)| Err(problem));
        refused.or(self.loaded.clone().filter(|index| index.digest == digest).map(Ok))
    }

    async fn fetch(&self, fetcher: &Fetcher, origin: Origin) -> Result<Index> {
        let mut fetched = fetcher.fetch_catalog(origin).await?;
        let digest = fetched.digests.pop().unwrap_or_default();
        match self.recall(&digest) {
            Some(outcome) => outcome,
            None => Ok(Index { digest, ..fetched.read_catalog(Index::read).await? }),
        }
    }
}

/// Where the content is, and its digest if that can be told without fetching it.
async fn locate(fetcher: &Fetcher, source: &CatalogSource) -> Result<(Origin, Option<String>)> {
    Ok(match (&source.config_map, &source.url, &source.oci) {
        (Some(named), ..) => (Origin::ConfigMap(named.name.clone()), None),
        (_, Some(url), _) => {
            (Origin::Url(url.clone()), url.sha256.as_ref().map(|hash| format!("sha256:{}", hash.to_lowercase())))
        }
        (.., Some(oci)) => {
            let digest = Some(fetcher.oci_digest(oci).await?);
            (Origin::Oci { source: oci.clone(), pinned: digest.clone() }, digest)
        }
        (None, None, None) => return Err(Problem::invalid("the source has no key")),
    })
}
