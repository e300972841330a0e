//! One connection to a member.

use super::credentials::Credentials;
use crate::{
    api::{MemberSpec, Reason},
    cluster::{Client, Cluster, ErrorKind},
    context::Context,
    manifest::Digest,
    problem::{Problem, Result},
    runtime::subscriptions::Topic,
};
use std::{sync::Arc, time::Duration};
use tokio::time::timeout;

const PROBE_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Link {
    /// That of the credentials which it was made with.
    route: Digest,
    pub(super) client: Client,
    pub cluster: Arc<Cluster>,
    pub(super) version: String,
}

/// Why there is no link.
pub enum Break {
    Unauthorized,
    Other(Problem),
}

impl Break {
    fn unreachable(why: impl ToString) -> Self {
        Self::Other(Problem::new(Reason::ClusterUnreachable, why.to_string()))
    }
}

/// Connects to a member, for a command.
pub async fn connect(context: &Context, name: &str, spec: &MemberSpec) -> Result<Link> {
    let credentials = Credentials::read(context, name, spec).await?;
    Link::open(context, name, &credentials).await.map_err(|broken| match broken {
        Break::Unauthorized => credentials.refusal(),
        Break::Other(problem) => problem,
    })
}

impl Link {
    pub(super) async fn open(context: &Context, name: &str, credentials: &Credentials<'_>) -> Result<Self, Break> {
        let (subscriptions, trouble) = (context.subscriptions.clone(), Topic::Trouble(name.into()));
        let on_trouble = Arc::new(move || subscriptions.publish(&trouble));
        let client = Client::new(credentials.config.clone(), context.fence.clone(), Some(on_trouble));
        let client = client.map_err(|error| {
            Break::Other(Problem::new(Reason::InvalidKubeconfig, format!("its kubeconfig: {error}")))
        })?;
        let version = probe(&client).await?;
        let cluster = Cluster::connect(name, client.clone(), context.subscriptions.clone()).await;
        let cluster = Arc::new(cluster.map_err(Break::unreachable)?);
        let listed = timeout(6 * PROBE_TIMEOUT, cluster.crds.listed()).await;
        listed.unwrap_or(Err("listing CRDs timed out".into())).map_err(Break::unreachable)?;
        Ok(Self { route: credentials.route(), client, cluster, version })
    }

    /// Goes on with these credentials, if only their token is new. No watch and no job is disturbed by that.
    pub(super) fn take_over(self, credentials: &Credentials<'_>) -> Option<Self> {
        let token = credentials.config.auth_info.token.as_ref();
        (self.route == credentials.route() && self.client.use_token(token).is_ok()).then_some(self)
    }

    /// After trouble, the same address may lead to a cluster that has been built anew.
    pub(super) async fn probe_again(self) -> Result<Self, Break> {
        let probed = async {
            let version = probe(&self.client).await?;
            match self.cluster.is_unchanged().await.map_err(Break::unreachable)? {
                true => Ok(version),
                false => Err(Break::unreachable("its address now leads to another cluster; connecting anew")),
            }
        };
        let probed = probed.await;
        if matches!(probed, Err(Break::Other(_))) {
            self.client.give_up();
        }
        Ok(Self { version: probed?, ..self })
    }
}

async fn probe(client: &Client) -> Result<String, Break> {
    let answer = timeout(PROBE_TIMEOUT, client.probe()).await;
    answer.map_err(|_| Break::unreachable("its API server does not answer"))?.map_err(|error| match error.kind() {
        ErrorKind::Unauthorized => Break::Unauthorized,
        _ => Break::unreachable(error),
    })
}
