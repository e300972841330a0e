//! Image references, and rules that move them to another registry.

use derive_more::Display;
use oci_client::Reference;

const DOCKER_HUB: &str = "docker.io";

/// A reference, spelled out as a container runtime reads it.
#[derive(Debug, PartialEq, Display)]
#[display("{name}{suffix}")]
pub struct Image<'t> {
    /// The registry and the repository.
    pub name: String,
    /// The tag and the digest as they are written, if it has any.
    pub suffix: &'t str,
}

impl<'t> Image<'t> {
    pub fn parse(text: &'t str) -> Option<Self> {
        let reference: Reference = text.parse().ok()?;
        let last = text.split('@').next()?.rfind('/').unwrap_or(0);
        let suffix = text[last..].find([':', '@']).map_or("", |at| &text[last + at..]);
        Some(Self { name: format!("{}/{}", reference.registry(), reference.repository()), suffix })
    }

    /// The reference with `to` in place of all before `rest`. A bare registry is no repository, so it gets the image's last name.
    pub fn moved(&self, to: &str, rest: &str) -> String {
        let is_bare = rest.is_empty() && !to.contains('/') && names_registry(&format!("{to}/"));
        let rest = if is_bare { &self.name[self.name.rfind('/').unwrap_or(0)..] } else { rest };
        format!("{to}{rest}{}", self.suffix)
    }
}

/// Whether the text starts with a registry, rather than with a name on Docker Hub.
pub fn names_registry(text: &str) -> bool {
    text.split_once('/').is_some_and(|(first, _)| first.contains(['.', ':']) || first == "localhost")
}

/// The spellings that a prefix stands for. On Docker Hub, one word is an account or an official image.
pub fn prefixes(text: &str) -> Result<Vec<String>, String> {
    let prefix = check_prefix(text)?;
    let whole = format!("{prefix}/");
    let whole = if names_registry(&whole) { whole } else { format!("{DOCKER_HUB}/{whole}") };
    let whole = whole.strip_prefix("index.").filter(|rest| rest.starts_with("docker.io/")).unwrap_or(&whole);
    let whole = whole.trim_end_matches('/');
    let word = whole.strip_prefix("docker.io/").filter(|word| !word.contains('/'));
    Ok([whole.to_owned()].into_iter().chain(word.map(|word| format!("{DOCKER_HUB}/library/{word}"))).collect())
}

/// The text without a final slash, if a repository's name can start with it.
pub fn check_prefix(text: &str) -> Result<&str, String> {
    let prefix = text.trim_end_matches('/');
    let invalid = || format!("{text:?} is not a registry or a path in one, such as quay.io/jetstack, without a tag");
    Image::parse(&format!("{prefix}/image")).map(|_| prefix).ok_or_else(invalid)
}

/// Prefixes, each with what takes its place.
#[derive(Clone, Debug)]
pub struct Prefixes<T>(pub Vec<(String, T)>);

impl<T> Prefixes<T> {
    /// The longest prefix that ends at a boundary of the path, and the rest of the path. Of equals, the first counts.
    pub fn find<'p>(&self, path: &'p str) -> Option<(&T, &'p str)> {
        let matching = self.0.iter().filter_map(|(from, to)| Some((to, path.strip_prefix(from.as_str())?)));
        matching.filter(|(_, rest)| rest.is_empty() || rest.starts_with('/')).min_by_key(|(_, rest)| rest.len())
    }
}

impl<T> Default for Prefixes<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}
