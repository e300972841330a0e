//! What a registry lists: a repository's tags, and the manifests that may sign an artifact.

use super::{Registry, path, success};
use crate::{
    problem::{Problem, Result},
    source::{Budget, net::http, oci},
};
use reqwest::{
    Method, Response, StatusCode, Url,
    header::{self, HeaderMap},
};
use serde::Deserialize;

const MAX_PAGES: usize = 500;

#[derive(Deserialize)]
struct Tags<'t> {
    #[serde(borrow)]
    tags: Option<Vec<&'t str>>,
}

impl Registry {
    /// Passes each tag to `visit`, and returns the conditions for the next time. `None` if nothing has changed.
    pub async fn tags(
        &mut self,
        conditions: &HeaderMap,
        mut visit: impl FnMut(&str) -> Result<()>,
        budget: &mut Budget,
    ) -> Result<Option<HeaderMap>> {
        let mut address = self.address("tags/list");
        // Without it, some registries give 100 at a time.
        address.set_query(Some("n=1000"));
        let first = self.request(Method::GET, address, conditions.clone(), budget).await?;
        if first.status() == StatusCode::NOT_MODIFIED {
            return Ok(None);
        }
        // The first page says nothing about the others.
        let conditions = if next_page(&first).is_some() { HeaderMap::new() } else { http::conditions(&first) };
        let read = |page: &[u8]| {
            let page: Tags =
                serde_json::from_slice(page).map_err(|_| Problem::unavailable("its list of tags is not valid"))?;
            page.tags.into_iter().flatten().try_for_each(&mut visit)
        };
        self.each_page(first, "tags/list", read, budget).await.map(|()| Some(conditions))
    }

    /// The digests of the manifests that have `digest` as their subject, at most so many.
    pub async fn referrers(&mut self, digest: &str, most: usize, budget: &mut Budget) -> Result<Vec<String>> {
        let (path, mut digests) = (path("referrers", digest)?, Vec::new());
        let mut read = |index: &[u8]| {
            let entries = oci::decode(index)?.manifests.into_iter().flatten();
            digests.extend(entries.map(|entry| entry.digest).take(most - digests.len()));
            Ok(())
        };
        let first = self.request(Method::GET, self.address(&path), HeaderMap::new(), budget).await?;
        if first.status().is_success() || first.status().is_server_error() {
            self.each_page(first, &path, &mut read, budget).await?;
        }
        // A client keeps this index itself where the registry does not, and a copy of the repository may have only that.
        if let Some(index) = self.tagged(&digest.replace(':', "-"), budget).await? {
            read(&index)?;
        }
        Ok(digests)
    }

    /// The manifest that has this tag, if there is one.
    pub async fn tagged(&mut self, tag: &str, budget: &mut Budget) -> Result<Option<Vec<u8>>> {
        let path = format!("manifests/{tag}");
        let response = self.request(Method::GET, self.address(&path), HeaderMap::new(), budget).await?;
        if response.status() == StatusCode::NOT_FOUND {
            return Ok(None);
        }
        http::metadata(success(response, &path, budget).await?, budget).await.map(Some)
    }

    async fn each_page(
        &mut self,
        mut response: Response,
        path: &str,
        mut read: impl FnMut(&[u8]) -> Result<()>,
        budget: &mut Budget,
    ) -> Result<()> {
        for _ in 0..MAX_PAGES {
            let next = next_page(&response);
            read(&http::page(success(response, path, budget).await?, budget).await?)?;
            let Some(next) = next else { return Ok(()) };
            response = self.request(Method::GET, next, HeaderMap::new(), budget).await?;
        }
        Err(Problem::invalid(format!("{path} has more than {MAX_PAGES} pages, the limit")))
    }
}

fn next_page(response: &Response) -> Option<Url> {
    let headers = response.headers().get_all(header::LINK).iter().filter_map(|header| header.to_str().ok());
    let mut links = headers.flat_map(|header| header.split('<')).filter_map(|link| link.split_once('>'));
    response.url().join(links.find(|(_, rest)| rest.contains("next"))?.0).ok()
}
