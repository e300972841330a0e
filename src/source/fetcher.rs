//! What every fetch is made with: the options, and the ConfigMaps and Secrets that specs name.

use super::{
    Downloads,
    copies::OwnCopy,
    net::{login::secret_value, mirror::Mirrors},
};
use crate::{
    api::{Reason, ReleaseRef, SecretKey},
    cluster::{Client, Detail, Path, kubeconfig},
    manifest::Resource,
    problem::{Problem, Result},
    program,
};
use serde_json::Value;
use std::{sync::Arc, time::Duration};
use tokio::sync::OnceCell;

#[derive(Clone, Debug)]
pub struct Options {
    /// How long a server may stay silent.
    pub timeout: Duration,
    /// How long `helm` or `kustomize` may take.
    pub render_timeout: Duration,
    pub mirrors: Mirrors,
}

impl Default for Options {
    fn default() -> Self {
        Self { timeout: Duration::from_secs(30), render_timeout: program::TIMEOUT, mirrors: Mirrors::default() }
    }
}

/// Fetches on behalf of Windlass, whose namespace alone holds the ConfigMaps and Secrets that specs name.
#[derive(Clone)]
pub struct Fetcher {
    /// `None` for a command that works without a cluster.
    client: Option<Client>,
    namespace: String,
    pub options: Arc<Options>,
    /// ConfigMaps and Secrets from a command's files, which stand in for those in the cluster.
    local: Arc<[Value]>,
    /// The source's Secret, if this fetcher is for one source.
    login: Option<OnceCell<Value>>,
    /// A fleet's copies, which stand in for the sources and values that they were made of.
    pub(super) release: Option<Arc<ReleaseRef>>,
    pub(super) own_copies: Vec<OwnCopy>,
    pub(super) downloads: Option<Downloads>,
}

impl Fetcher {
    pub fn new(client: Client, namespace: String, options: Options) -> Self {
        Self { client: Some(client), namespace, ..Self::offline(&[], options) }
    }

    /// One that knows only the ConfigMaps and Secrets among `objects`.
    pub fn offline(objects: &[Value], options: Options) -> Self {
        let (options, local) = (options.into(), objects.into());
        Self {
            client: None,
            namespace: String::new(),
            options,
            local,
            login: None,
            release: None,
            own_copies: Vec::new(),
            downloads: None,
        }
    }

    pub fn local(&self, kind: &str, name: &str) -> Option<&Value> {
        self.local.iter().find(|object| object["kind"] == kind && object["metadata"]["name"] == name)
    }

    pub fn with_local(&self, objects: &[Value]) -> Self {
        Self { local: objects.into(), ..self.clone() }
    }

    /// One that reads a source's Secret only once, so that polling its server asks nothing of the API server.
    pub fn for_one_source(&self) -> Self {
        Self { login: Some(OnceCell::new()), ..self.clone() }
    }

    /// One that reads what a fleet has copied from the copies.
    pub fn with_release(&self, release: Option<&ReleaseRef>) -> Self {
        Self { release: release.cloned().map(Into::into), ..self.clone() }
    }

    /// One that asks no server for what an installation has fetched before.
    pub fn with_known(&self, own_copies: Vec<OwnCopy>, downloads: Option<Downloads>) -> Self {
        Self { own_copies, downloads, ..self.clone() }
    }

    /// A member's kubeconfig, and the Secret that holds it.
    pub async fn kubeconfig(&self, named: &SecretKey) -> Result<(kube::Config, Value)> {
        let (name, key) = (&named.name, named.key());
        let invalid = |message: String| Problem::new(Reason::InvalidKubeconfig, message);
        let there = Self { namespace: named.namespace.clone().unwrap_or(self.namespace.clone()), ..self.clone() };
        let secret = there.read("Secret", name).await?;
        let bytes = secret_value(&secret, key).ok_or_else(|| invalid(format!("Secret {name} has no key {key:?}")))?;
        Ok((kubeconfig::load(&bytes).map_err(|error| invalid(format!("Secret {name}: {error}")))?, secret))
    }

    pub(super) async fn login(&self, name: Option<&str>) -> Result<Option<Value>> {
        let Some(name) = name else { return Ok(None) };
        let unkept = OnceCell::new();
        let secret = self.login.as_ref().unwrap_or(&unkept).get_or_try_init(|| self.read("Secret", name));
        Ok(Some(secret.await?.clone()))
    }

    pub async fn read(&self, kind: &str, name: &str) -> Result<Value> {
        if let Some(local) = self.local(kind, name) {
            return Ok(local.clone());
        }
        let missing = || Problem::invalid(format!("{kind} {name} is not in the input; add its file with -f"));
        let path = Path::named(&Resource::core(&format!("{}s", kind.to_lowercase())), &self.namespace, name);
        let subject = format!("{kind} {}/{name}", self.namespace);
        match self.client.as_ref().ok_or_else(missing)?.get(&path, Detail::Full).await {
            Ok(Some(object)) => Ok(object),
            Ok(None) => Err(Problem::unavailable(format!("{subject} does not exist; create it in that namespace"))),
            Err(error) => Err(Problem::unavailable(format!("{subject}: {error}"))),
        }
    }
}
