//! A release file or archive over HTTP.

use super::{
    Budget,
    archive::{Packing, Tree},
    http::{self, Hash, failed},
};
use crate::{
    api::UrlSource,
    manifest::files::File,
    problem::{Problem, Result},
};
use std::time::Duration;

/// The files, and the digest of the download.
pub async fn fetch(source: &UrlSource, timeout: Duration, budget: &mut Budget) -> Result<(Vec<File>, String)> {
    // `https_only` also stops a redirect to HTTP.
    let client = http::client(timeout).https_only(source.sha256.is_none()).build().map_err(failed)?;
    let request = client.get(&source.address).build().map_err(failed)?;
    let name = request.url().path().rsplit('/').next().unwrap_or_default().to_owned();
    let response = budget.wait_for(client.execute(request)).await?.and_then(reqwest::Response::error_for_status);
    let mut hash = Hash::sha256();
    let inspect = |chunk: &[u8]| {
        hash.update(chunk);
        Ok(())
    };
    let bytes = http::download(response.map_err(failed)?, budget, inspect).await?;
    let digest = hash.finish();
    if let Some(expected) = source.sha256.as_ref().filter(|expected| !digest.ends_with(&expected.to_lowercase())) {
        return Err(Problem::unavailable(format!("its digest is {digest}, but the spec expects sha256:{expected}")));
    }
    let packing = Packing::by_name(&name);
    Ok((Tree::default().with(name, bytes, packing, budget).await?.into_files()?, digest))
}

/// An address without the password or signed query that it may hold.
pub fn shown_address(address: &str) -> String {
    let Ok(mut url) = reqwest::Url::parse(address) else { return "the url".into() };
    url.set_query(None);
    let _ = (url.set_username(""), url.set_password(None));
    url.into()
}
