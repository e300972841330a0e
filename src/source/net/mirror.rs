//! `--mirror`: fetching from another place than the spec names. It has no part in a revision's digest.

use super::http::host_of;
use crate::{
    api::{HelmSource, OciSource, UrlSource},
    manifest::kinds::image::{self, Image, Prefixes},
    problem::{Problem, Result},
    source::Origin,
};
use percent_encoding::percent_decode_str;
use reqwest::Url;

/// One `FROM=TO`.
#[derive(Clone, Debug)]
pub struct Mirror {
    from: Vec<String>,
    to: MirrorAddress,
}

#[derive(Clone, Debug)]
struct MirrorAddress {
    scheme: Option<String>,
    /// The host and a path.
    prefix: String,
}

impl MirrorAddress {
    fn parse(text: &str) -> Result<Self, String> {
        match text.split_once("://") {
            Some(("http" | "https", _)) => {
                let is_plain = |url: &Url| url.username().is_empty() && url.query().is_none();
                let url = Url::parse(text).ok().filter(is_plain).ok_or("give an address without a user or a query")?;
                Ok(Self { scheme: Some(url.scheme().into()), prefix: prefix_of(&url).trim_end_matches('/').into() })
            }
            Some(("oci", rest)) => Ok(Self { scheme: Some("oci".into()), prefix: image::check_prefix(rest)?.into() }),
            _ => Ok(Self { scheme: None, prefix: image::check_prefix(text)?.into() }),
        }
    }

    /// A host of one word would be taken for an account on Docker Hub, which would then be sent the mirror's password.
    fn registry(&self) -> Result<&str> {
        let unclear =
            || Problem::invalid(format!("its mirror {} needs a domain or a port to name a registry", self.prefix));
        image::names_registry(&format!("{}/", self.prefix)).then_some(&*self.prefix).ok_or_else(unclear)
    }

    fn is(&self, scheme: &str) -> bool {
        self.scheme.as_deref() == Some(scheme)
    }
}

fn prefix_of(url: &Url) -> String {
    host_of(url) + url.path()
}

impl Mirror {
    pub fn parse(text: &str) -> Result<Self, String> {
        let (from, to) = text.split_once('=').ok_or("use FROM=TO, such as quay.io=mirror.example.com/quay")?;
        let (from, to) = (MirrorAddress::parse(from.trim())?, MirrorAddress::parse(to.trim())?);
        let from = if from.is("http") || from.is("https") { vec![from.prefix] } else { image::prefixes(&from.prefix)? };
        Ok(Self { from, to })
    }
}

#[derive(Clone, Debug, Default)]
pub struct Mirrors {
    places: Prefixes<MirrorAddress>,
    /// A source's own Secret is for its own server, and never goes to a mirror.
    pub(in crate::source) secret: Option<String>,
}

/// Each method gives `None` for what no mirror has.
impl Mirrors {
    pub fn new(mirrors: &[Mirror], secret: Option<String>) -> Self {
        let places = mirrors.iter().flat_map(|Mirror { from, to }| from.iter().map(|from| (from.clone(), to.clone())));
        Self { places: Prefixes(places.collect()), secret }
    }

    pub(in crate::source) fn redirect(&self, origin: &Origin) -> Result<Option<Origin>> {
        Ok(match origin {
            Origin::ConfigMap(_) | Origin::Secret(_) => None,
            Origin::Url(source) => {
                let address = Url::parse(&source.address).map_or(Ok(None), |address| self.file(&address))?;
                let secret = self.secret.clone();
                address.map(|address| Origin::Url(UrlSource { address: address.into(), secret, ..source.clone() }))
            }
            Origin::Oci { source, pinned } => {
                self.artifact(source)?.map(|source| Origin::Oci { source, pinned: pinned.clone() })
            }
            Origin::Chart { source, pinned } => {
                // The digest of an archive in a Helm repository names no manifest.
                let pinned = pinned.clone().filter(|_| source.is_in_registry());
                self.chart(source)?.map(|source| Origin::Chart { source, pinned })
            }
        })
    }

    pub(in crate::source) fn file(&self, address: &Url) -> Result<Option<Url>> {
        let path = prefix_of(address);
        let Some((to, rest)) = self.places.find(&path) else { return Ok(None) };
        if to.is("oci") {
            return Err(Problem::invalid(format!("its mirror {} is a registry, which serves no files", to.prefix)));
        }
        // Some servers decode a path before they resolve it.
        if percent_decode_str(rest).decode_utf8_lossy().split(['/', '\\', ';']).any(|part| part == "..") {
            return Err(Problem::invalid("its path has `..`, which could lead outside its mirror"));
        }
        let mirrored = Url::parse(&format!("{}://{}{rest}", to.scheme.as_deref().unwrap_or("https"), to.prefix));
        let mut mirrored =
            mirrored.map_err(|error| Problem::invalid(format!("its mirror's address is not valid: {error}")))?;
        mirrored.set_query(address.query());
        Ok(Some(mirrored))
    }

    pub(in crate::source) fn artifact(&self, source: &OciSource) -> Result<Option<OciSource>> {
        let Some(image) = Image::parse(source.reference.trim_start_matches("oci://")) else { return Ok(None) };
        let Some((to, rest)) = self.places.find(&image.name) else { return Ok(None) };
        let (reference, secret) = (image.moved(to.registry()?, rest), self.secret.clone());
        Ok(Some(OciSource { reference, secret, plain_http: to.is("http"), ..source.clone() }))
    }

    /// The charts of a Helm repository may have been pushed to a registry.
    pub(in crate::source) fn chart(&self, source: &HelmSource) -> Result<Option<HelmSource>> {
        let mirrored = HelmSource { secret: self.secret.clone(), ..source.clone() };
        if source.is_in_registry() {
            let reference = format!("{}/{}", source.repository.trim_end_matches('/'), source.chart);
            let Some(artifact) = self.artifact(&OciSource { reference, ..OciSource::default() })? else {
                return Ok(None);
            };
            let (place, chart) = artifact.reference.rsplit_once('/').unwrap_or_default();
            let (repository, plain_http) = (format!("oci://{place}"), artifact.plain_http);
            return Ok(Some(HelmSource { repository, chart: chart.into(), plain_http, ..mirrored }));
        }
        let Ok(address) = Url::parse(&source.repository) else { return Ok(None) };
        let repository = match self.places.find(&prefix_of(&address)) {
            Some((to, rest)) if to.is("oci") => Some(format!("oci://{}{rest}", to.registry()?)),
            _ => self.file(&address)?.map(String::from),
        };
        let Some(repository) = repository else { return Ok(None) };
        Ok(Some(HelmSource { plain_http: repository.starts_with("http://"), repository, ..mirrored }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn each_kind_of_source_follows_its_mirror() {
        let origin = |source| Origin::of(&serde_json::from_value(source).unwrap(), None).unwrap();
        let artifact = |reference: &str| origin(json!({"oci": {"reference": reference}}));
        let file = |address: &str| origin(json!({"url": {"address": address}}));
        let chart = |place: &str| origin(json!({"helm": {"repository": place, "chart": "w", "version": "1"}}));
        let redirect = |mirror, origin| Mirrors::new(&[Mirror::parse(mirror).unwrap()], None).redirect(&origin);
        for (mirror, origin, expected) in [
            ("quay.io=m.test/q", artifact("oci://quay.io/a/b:1"), Some("m.test/q/a/b:1")),
            ("quay.io/a=m.test", artifact("quay.io/ab:1"), None),
            ("docker.io=m.test", artifact("a/b"), Some("m.test/a/b")),
            ("oci://ghcr.io/a=m.test", chart("oci://ghcr.io/a/charts/"), Some("chart w 1 from oci://m.test/charts")),
            ("ghcr.io/w=m.test/a/w", chart("oci://ghcr.io"), Some("chart w 1 from oci://m.test/a")),
            ("c.test=m.test/c", chart("https://c.test/stable"), Some("chart w 1 from https://m.test/c/stable")),
            ("https://c.test/=oci://m.test/c", chart("https://c.test"), Some("chart w 1 from oci://m.test/c/")),
            ("https://g.test/Org=http://m.test", file("https://u:p@g.test/Org/a.tgz"), Some("http://m.test/a.tgz")),
            ("g.test=m.test", file("https://g.test:8443/a"), None),
        ] {
            let mirrored = redirect(mirror, origin).unwrap().map(|origin| origin.to_string());
            assert_eq!(mirrored.as_deref(), expected, "{mirror}");
        }
        for (mirror, origin, cause) in [
            ("quay.io=http://registry/quay", artifact("quay.io/a:1"), "needs a domain or a port"),
            ("g.test=m.test/public", file("https://g.test/..%2fprivate/a"), "has `..`"),
        ] {
            let refusal = redirect(mirror, origin).unwrap_err();
            assert!(refusal.message.contains(cause), "{refusal}");
        }
        for text in ["quay.io", "quay.io=", "a.test=https://u:p@m.test", "ftp://a.test=m.test"] {
            assert!(Mirror::parse(text).is_err(), "{text}");
        }
    }
}
