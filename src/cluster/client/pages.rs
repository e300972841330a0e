//! A list, page by page.

use super::{Client, Detail, Error, Path, accept_list, read};
use crate::manifest::{
    Json,
    text::{json_text, limits::Size},
};
use http::Request;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ListMeta;
use kube::client::Body;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

pub struct Pages {
    client: Client,
    path: Path,
    detail: Detail,
    limit: usize,
    next: Option<String>,
    /// The resourceVersion of the list, once a page is read.
    pub version: String,
}

#[derive(Deserialize)]
struct Page<T> {
    metadata: ListMeta,
    items: Option<Vec<T>>,
}

impl Pages {
    pub(super) fn new(client: Client, path: Path, detail: Detail) -> Self {
        let limit = if detail == Detail::Full { 100 } else { 500 };
        Self { client, path, detail, limit, next: Some(String::new()), version: String::new() }
    }

    /// For objects that may be large.
    pub fn of_at_most(self, limit: usize) -> Self {
        Self { limit, ..self }
    }

    /// For a long list. Small objects come in larger pages, since the API server counts the whole rest for each.
    pub async fn next_by_size(&mut self) -> Result<Option<Vec<Value>>, Error> {
        const PAGE_VALUES: usize = 40_000;
        let page = self.next().await?;
        if let Some(objects) = page.as_ref().filter(|objects| !objects.is_empty()) {
            let values: usize = objects.iter().map(|object| Size::of(object).steps()).sum();
            self.limit = (objects.len() * PAGE_VALUES / values.max(1)).clamp(10, 1000);
        }
        Ok(page)
    }

    pub async fn next(&mut self) -> Result<Option<Vec<Value>>, Error> {
        let Some(request) = self.request() else { return Ok(None) };
        let mut page = self.client.send_for(request?, json_text::parse_answer).await?;
        self.advance(page["metadata"]["continue"].text(), page["metadata"]["resourceVersion"].text());
        Ok(Some(page.items_mut("/items").iter_mut().map(Value::take).collect()))
    }

    /// Parses only the fields that `T` has, which takes a fraction of the time and the memory.
    pub async fn next_as<T: DeserializeOwned>(&mut self) -> Result<Option<Vec<T>>, Error> {
        let Some(request) = self.request() else { return Ok(None) };
        let Page { metadata, items } = self.client.send_for(request?, |body| serde_json::from_slice(body)).await?;
        self.advance(&metadata.continue_.unwrap_or_default(), &metadata.resource_version.unwrap_or_default());
        Ok(Some(items.unwrap_or_default()))
    }

    fn request(&self) -> Option<Result<Request<Body>, Error>> {
        let path = self.path.with("limit", &self.limit.to_string()).with("continue", self.next.as_ref()?);
        Some(read(path, accept_list(self.detail)))
    }

    fn advance(&mut self, token: &str, version: &str) {
        (self.next, self.version) = (Some(token.to_owned()).filter(|token| !token.is_empty()), version.into());
    }
}
