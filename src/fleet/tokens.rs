//! The tokens of the account that `windlass join` makes in a member.
//!
//! Kubernetes revokes a token only by the deletion of an object that it is bound to, so each has an *anchor*: an empty Secret.
//! With each token comes a *spare*, which is sent only if the token is refused. The spares share one anchor that stays, so a
//! hub that is restored from a backup, whose token has been revoked since, finds its way back in.

use crate::{
    api::names,
    cluster::{Client, Detail, Error, Path},
    manifest::{Json, Resource, version_of},
};
use base64::{
    Engine,
    engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD},
};
use jiff::Timestamp;
use serde_json::{Value, json};
use std::time::Duration;

pub const DEFAULT_LIFETIME: Duration = Duration::from_hours(14 * 24);
/// The key of the spare in the hub's Secret.
pub const SPARE_KEY: &str = "spare-token";
const RENEWED_AFTER: Duration = Duration::from_hours(24);
const ANCHOR_TYPE: &str = "windlass.dev/token-anchor";
/// A Secret of this type is itself a token that never ends. `join` once made these.
const LASTING_TYPE: &str = "kubernetes.io/service-account-token";

pub fn account_name(member: &str) -> String {
    format!("windlass-member-{member}")
}

/// Within what an API server takes.
pub fn parse_lifetime(text: &str) -> Result<Duration, String> {
    let lifetime = humantime::parse_duration(text).map_err(|error| error.to_string())?;
    let is_taken = (Duration::from_mins(10)..=Duration::from_hours(3653 * 24)).contains(&lifetime);
    if is_taken { Ok(lifetime) } else { Err("use between ten minutes and ten years".into()) }
}

/// That which the hub's Secret asks for.
pub fn lifetime(secret: &Value) -> Duration {
    parse_lifetime(secret["metadata"]["annotations"][names::TOKEN_LIFETIME].text()).unwrap_or(DEFAULT_LIFETIME)
}

/// What a token says of itself. Only the member can tell whether that is true.
#[derive(Clone, Default)]
pub struct Claims {
    subject: String,
    issued: Option<Timestamp>,
    pub expires: Option<Timestamp>,
    pub anchor: Option<String>,
}

impl Claims {
    /// Empty for a token that is no JWT.
    pub fn of(token: &str) -> Self {
        let payload = URL_SAFE_NO_PAD.decode(token.split('.').nth(1).unwrap_or_default()).unwrap_or_default();
        let claims: Value = serde_json::from_slice(&payload).unwrap_or_default();
        let time = |key: &str| Timestamp::from_second(claims[key].as_i64()?).ok();
        let anchor = claims["kubernetes.io"]["secret"]["name"].as_str().map(String::from);
        Self { subject: claims["sub"].text().into(), issued: time("iat"), expires: time("exp"), anchor }
    }

    pub fn is_of(&self, member: &str) -> bool {
        self.subject == format!("system:serviceaccount:{}:{}", names::DEFAULT_NAMESPACE, account_name(member))
    }

    /// `renewed` is by the hub's clock, so that a member whose clock is off has its token renewed no more often. An API
    /// server may grant less than was asked for, and such a token is renewed sooner.
    pub fn renew_at(&self, renewed: Option<Timestamp>, now: Timestamp) -> Timestamp {
        let granted =
            self.issued.zip(self.expires).map(|(issued, expires)| expires.duration_since(issued).unsigned_abs());
        let pause = granted.map(|granted| RENEWED_AFTER.min(granted / 4));
        let due = renewed.zip(pause).filter(|(renewed, pause)| *renewed <= now + *pause);
        due.map_or(Timestamp::UNIX_EPOCH, |(renewed, pause)| renewed + pause)
    }
}

pub struct Issued {
    pub token: String,
    pub spare: String,
}

impl Issued {
    /// Makes a token with an anchor of its own. The spare is bound to `spare_anchor`, if that still exists.
    pub async fn by(
        client: &Client,
        member: &str,
        lifetime: Duration,
        spare_anchor: Option<&str>,
    ) -> Result<Self, Error> {
        let path = Path::named(&Resource::core("serviceaccounts"), names::DEFAULT_NAMESPACE, &account_name(member));
        let account = client.read(&path, Detail::Metadata).await?;
        let new_anchor = async || {
            let (name, uid) = (account_name(member), &account["metadata"]["uid"]);
            let metadata = json!({
                "generateName": format!("{name}-"),
                "labels": {names::JOINED: member},
                "ownerReferences": [{"apiVersion": "v1", "kind": "ServiceAccount", "name": name, "uid": uid}],
            });
            client.create(&secrets(), json!({"metadata": metadata, "type": ANCHOR_TYPE})).await
        };
        let bound_to = async |anchor: &Value| {
            let metadata = &anchor["metadata"];
            let bound = json!({"apiVersion": "v1", "kind": "Secret", "name": metadata["name"], "uid": metadata["uid"]});
            let request = json!({"spec": {"expirationSeconds": lifetime.as_secs(), "boundObjectRef": bound}});
            Ok::<_, Error>(client.create(&path.then("token"), request).await?["status"]["token"].text().to_owned())
        };
        let anchored = async || {
            let anchor = new_anchor().await?;
            let token = bound_to(&anchor).await;
            if token.is_err() {
                drop(delete(client, anchor["metadata"]["name"].text()).await);
            }
            token
        };
        let known = match spare_anchor {
            Some(name) => client.get(&secrets().then(name), Detail::Metadata).await?,
            None => None,
        };
        let spare = match known {
            Some(anchor) => bound_to(&anchor).await?,
            None => anchored().await?,
        };
        Ok(Self { spare, token: anchored().await? })
    }

    /// For one that the hub has refused to store. A spare's anchor stays if it is `kept`.
    pub async fn discard(&self, client: &Client, kept: Option<&str>) {
        for anchor in [&self.token, &self.spare].map(|token| Claims::of(token).anchor).iter().flatten() {
            if Some(&**anchor) != kept {
                drop(delete(client, anchor).await);
            }
        }
    }

    /// The part of the hub's Secret that changes with each token. `kubeconfig` has this one.
    pub fn stored(&self, key: &str, kubeconfig: &str) -> Value {
        json!({
            "metadata": {"annotations": {names::TOKEN_RENEWED: format!("{:.0}", Timestamp::now())}},
            "data": {key: STANDARD.encode(kubeconfig), SPARE_KEY: STANDARD.encode(&self.spare)},
        })
    }
}

/// Revokes the tokens from before the one that the hub has stored. A later one may be on its way there.
pub async fn revoke_older(client: &Client, member: &str, token: &Claims, spare: &Claims) -> Result<(), Error> {
    let labelled = secrets().with("labelSelector", &format!("{}={member}", names::JOINED));
    let all = client.list(labelled, Detail::Full).await?;
    let is_anchor_of =
        |secret: &Value, claims: &Claims| secret["metadata"]["name"].as_str() == claims.anchor.as_deref();
    let Some(own) = all.iter().find(|secret| is_anchor_of(secret, token)) else { return Ok(()) };
    for secret in all.iter().filter(|secret| !is_anchor_of(secret, spare)) {
        if secret["type"] == LASTING_TYPE || secret["type"] == ANCHOR_TYPE && version_of(secret) < version_of(own) {
            delete(client, secret["metadata"]["name"].text()).await?;
        }
    }
    Ok(())
}

async fn delete(client: &Client, secret: &str) -> Result<(), Error> {
    client.delete(&secrets().then(secret), Default::default()).await.map(drop)
}

fn secrets() -> Path {
    Path::within(&Resource::core("secrets"), names::DEFAULT_NAMESPACE)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_is_renewed_daily_or_after_a_quarter_of_a_short_life() {
        let at = |hour: i64| Timestamp::from_second(hour * 3600).unwrap();
        for (case, claims, renewed, due) in [
            ("two weeks", json!({"iat": 0, "exp": 336 * 3600}), Some(1000), 1024),
            ("cut to a day", json!({"iat": 0, "exp": 24 * 3600}), Some(1000), 1006),
            ("one that never ends", json!({}), Some(1000), 0),
            ("no time is noted", json!({"iat": 0, "exp": 336 * 3600}), None, 0),
            ("the hub's clock was ahead", json!({"iat": 0, "exp": 336 * 3600}), Some(2000), 0),
        ] {
            let claims = Claims::of(&format!("a.{}.c", URL_SAFE_NO_PAD.encode(claims.to_string())));
            assert_eq!(claims.renew_at(renewed.map(at), at(1000)), at(due), "{case}");
        }
    }
}
