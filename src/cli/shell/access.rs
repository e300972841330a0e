//! Reaching the cluster that the user means.

use crate::{
    api::{MemberCluster, Reason, names},
    cluster::{Client, Detail, ErrorKind, Path, kubeconfig},
    manifest::Resource,
    problem::{Problem, Result, with_causes},
    resources,
    source::Fetcher,
    store,
};
use kube::config::{Kubeconfig, KubeconfigError};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use std::{fmt::Debug, path::PathBuf, sync::Arc};

#[derive(clap::Args, Default)]
pub struct Connection {
    /// The kubeconfig to use, instead of KUBECONFIG, the pod's account or ~/.kube/config
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The context to use, instead of the current one
    #[arg(long, value_name = "NAME")]
    pub context: Option<String>,
}

#[derive(clap::Args)]
pub struct Access {
    #[command(flatten)]
    pub connection: Connection,
    /// Windlass's own namespace
    #[arg(long, short, env = "WINDLASS_NAMESPACE", default_value = names::DEFAULT_NAMESPACE, value_parser = dns_label)]
    pub namespace: String,
}

impl Connection {
    /// Whether a flag names a cluster.
    pub fn is_chosen(&self) -> bool {
        self.kubeconfig.is_some() || self.context.is_some()
    }

    pub fn config(&self) -> Result<kube::Config> {
        // A KUBECONFIG that cannot be read must not fall back to some other cluster.
        let chosen = self.is_chosen() || std::env::var_os("KUBECONFIG").is_some_and(|paths| !paths.is_empty());
        match kube::Config::incluster() {
            Ok(config) if !chosen => Ok(config),
            _ => load(self.kubeconfig.as_ref(), self.context.as_deref()),
        }
    }

    pub fn client(&self) -> Result<Client> {
        connect(self.config()?)
    }
}

impl Access {
    pub fn client(&self) -> Result<Client> {
        self.connection.client()
    }

    /// A client for a member, from its kubeconfig in the hub.
    pub async fn member(&self, hub: &Client, member: &MemberCluster) -> Result<Client> {
        let fetcher = Fetcher::new(hub.clone(), self.namespace.clone(), Default::default());
        connect(fetcher.kubeconfig(&member.spec.kubeconfig_secret).await?.0)
    }
}

pub fn load(path: Option<&PathBuf>, context: Option<&str>) -> Result<kube::Config> {
    let failed = |why: String| Problem::new(Reason::InvalidKubeconfig, format!("cannot load the kubeconfig: {why}"));
    let merged = path.map_or_else(from_environment, Kubeconfig::read_from).map_err(|error| match error {
        // A parse error quotes the line, which may hold a token.
        KubeconfigError::Parse(_) => failed("it is not a valid kubeconfig".into()),
        error => failed(with_causes(&error)),
    })?;
    kubeconfig::load_trusted(&json!(merged), context).map_err(failed)
}

/// As kubectl does, it passes over the files in KUBECONFIG that do not exist, unless none does.
fn from_environment() -> Result<Kubeconfig, KubeconfigError> {
    let listed = std::env::var_os("KUBECONFIG").unwrap_or_default();
    let mut present = std::env::split_paths(&listed).filter(|path| path.try_exists().unwrap_or(true));
    let Some(first) = present.next() else { return Kubeconfig::read() };
    present.try_fold(Kubeconfig::read_from(first)?, |merged, path| merged.merge(Kubeconfig::read_from(path)?))
}

pub fn connect(config: kube::Config) -> Result<Client> {
    Ok(Client::new(config, Arc::default(), None)?)
}

pub fn decode<K: DeserializeOwned>(object: Value) -> Result<K> {
    let id = crate::manifest::ObjectId::of(&object);
    resources::decode(object).map_err(|error| Problem::invalid(format!("{id}: {error}")))
}

pub async fn get<K>(client: &Client, name: &str) -> Result<K>
where
    K: kube::Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned,
{
    let found = client.api().get_opt(name).await?;
    found.ok_or_else(|| Problem::invalid(format!("there is no {} named {name}", K::kind(&()))))
}

pub async fn list<K: kube::Resource<DynamicType = ()>>(client: &Client) -> Result<Vec<Value>> {
    client.list(Path::all(&Resource::of::<K>()), Detail::Full).await.map_err(|error| match error.kind() {
        ErrorKind::NotServed => not_installed(),
        _ => error.into(),
    })
}

pub fn not_installed() -> Problem {
    Problem::invalid("Windlass's CRDs are not installed in this cluster; see Installing Windlass in the manual")
}

/// For an installation that has no inventory in `namespace`. Fails if that is because `-n` names the wrong one.
pub async fn check_namespace(client: &Client, namespace: &str, name: &str, of_operator: &str) -> Result<()> {
    let found = store::find_inventory(client, name).await;
    let (actual, remedy) = match &found {
        Ok(Some(actual)) if actual != namespace => (actual.as_str(), format!("use `-n {actual}`")),
        Err(_) if namespace == of_operator => ("another", "leave out -n".into()),
        _ => return Ok(()),
    };
    let mistaken = if namespace == of_operator { ", where the operator runs" } else { "" };
    let which = format!("which is {actual} rather than {namespace}{mistaken}");
    Err(Problem::invalid(format!("{name}: -n names Windlass's own namespace, {which}; {remedy}")))
}

/// A value parser for names that become label values and object names.
pub fn dns_label(text: &str) -> Result<String, String> {
    let is_plain = text.chars().all(|letter| letter.is_ascii_lowercase() || letter.is_ascii_digit() || letter == '-');
    let valid = is_plain && (1..=63).contains(&text.len()) && text.trim_matches('-') == text;
    valid.then(|| text.to_owned()).ok_or_else(|| "use at most 63 lower-case letters, digits and inner hyphens".into())
}

pub fn release_name(text: &str) -> Result<String, String> {
    text.split('.').try_for_each(|label| dns_label(label).map(drop)).map(|()| text.to_owned())
}
