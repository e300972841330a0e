//! A member's kubeconfig as its Secret holds it, and the renewal of its token.

use crate::{
    api::{MemberSpec, Reason, names},
    cluster::{Client, Detail, ErrorKind, Path},
    context::Context,
    fleet::tokens::{self, Claims, Issued},
    manifest::{Digest, Json, Resource},
    problem::{Problem, Result},
    source::secret_value,
};
use jiff::Timestamp;
use secrecy::ExposeSecret;
use serde_json::Value;

pub struct Credentials<'c> {
    context: &'c Context,
    member: &'c str,
    spec: &'c MemberSpec,
    pub config: kube::Config,
    secret: Value,
}

/// What is remembered of a token between passes.
#[derive(Clone, Default)]
pub struct Token {
    pub claims: Claims,
    pub spare: Claims,
    /// `None` unless it is the one that `windlass join` has made.
    pub renew_at: Option<Timestamp>,
}

impl<'c> Credentials<'c> {
    pub async fn read(context: &'c Context, member: &'c str, spec: &'c MemberSpec) -> Result<Self> {
        let (config, secret) = context.fetcher.kubeconfig(&spec.kubeconfig_secret).await?;
        Ok(Self { context, member, spec, config, secret })
    }

    fn text(&self, key: &str) -> String {
        String::from_utf8(secret_value(&self.secret, key).unwrap_or_default()).unwrap_or_default()
    }

    fn bearer(&self) -> &str {
        self.config.auth_info.token.as_ref().map_or("", ExposeSecret::expose_secret)
    }

    /// The kubeconfig with another token, and otherwise as its author wrote it. `None` if the token is not spelt out there.
    fn with_token(&self, token: &str) -> Option<String> {
        let text = self.text(self.spec.kubeconfig_secret.key());
        (!self.bearer().is_empty() && text.contains(self.bearer())).then(|| text.replace(self.bearer(), token))
    }

    /// A digest of all but the token. While that stays, so can the connection.
    pub fn route(&self) -> Digest {
        let whole = || Digest::of(&self.secret["data"][self.spec.kubeconfig_secret.key()]);
        self.with_token("").map_or_else(whole, |rest| Digest::of(&rest))
    }

    pub fn token(&self) -> Token {
        let (claims, metadata) = (Claims::of(self.bearer()), &self.secret["metadata"]);
        let is_joined = metadata["labels"][names::JOINED] == self.member && claims.is_of(self.member);
        let renewed = metadata["annotations"][names::TOKEN_RENEWED].text().parse().ok();
        let renew_at = is_joined.then(|| claims.renew_at(renewed, Timestamp::now()));
        Token { claims, spare: Claims::of(&self.text(tokens::SPARE_KEY)), renew_at }
    }

    /// Stores a new token. The old one is revoked only once the new one has been read back and has worked.
    pub async fn renew(&self, client: &Client) -> Result<()> {
        let folded = || Problem::invalid("its kubeconfig does not have the token in one piece");
        self.with_token("").ok_or_else(folded)?;
        let (lifetime, anchor) = (tokens::lifetime(&self.secret), self.token().spare.anchor);
        let issued = Issued::by(client, self.member, lifetime, anchor.as_deref()).await?;
        let kubeconfig = self.with_token(&issued.token).ok_or_else(folded)?;
        let (mut patch, metadata) =
            (issued.stored(self.spec.kubeconfig_secret.key(), &kubeconfig), &self.secret["metadata"]);
        patch.put(&["metadata", "resourceVersion"], metadata["resourceVersion"].clone());
        let path = Path::named(&Resource::core("secrets"), metadata["namespace"].text(), metadata["name"].text());
        if let Err(error) = self.context.client.merge(&path, patch, Detail::Metadata).await {
            // Otherwise it may have been stored after all.
            if !error.is_transient() {
                issued.discard(client, anchor.as_deref()).await;
            }
            return Err(error.into());
        }
        tracing::info!(member = self.member, "renewed its token");
        Ok(())
    }

    /// For a token that the member refuses: renews it with the spare. Returns whether the member has taken that.
    pub async fn recover(&self) -> Result<bool> {
        let mut config = self.config.clone();
        config.auth_info.token = Some(self.text(tokens::SPARE_KEY).into());
        let client = Client::new(config, self.context.fence.clone(), None)?;
        match client.probe().await {
            Err(error) if error.kind() == ErrorKind::Unauthorized => Ok(false),
            _ => self.renew(&client).await.map(|()| true),
        }
    }

    /// Why the member refuses the token, and the way out.
    pub fn refusal(&self) -> Problem {
        let (token, member) = (self.token(), self.member);
        let way_out = match token.renew_at {
            Some(_) => format!("join it again with `windlass join {member} --member-kubeconfig FILE`"),
            None => {
                format!("put new credentials into Secret {}, or use `windlass join`", self.spec.kubeconfig_secret.name)
            }
        };
        match token.claims.expires.filter(|end| *end <= Timestamp::now()) {
            Some(end) => Problem::new(Reason::InvalidKubeconfig, format!("its token expired at {end}; {way_out}")),
            None => Problem::new(Reason::ClusterUnreachable, format!("it answers Unauthorized to the hub; {way_out}")),
        }
    }
}
