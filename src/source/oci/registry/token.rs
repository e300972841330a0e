//! Answering a registry's challenge, with the login itself or with a token that is bought with it.

use super::Registry;
use crate::{
    problem::{Problem, Result},
    source::{
        Budget,
        net::{http, login::Authorization},
    },
};
use reqwest::{
    Method, Response, StatusCode, Url,
    header::{self, HeaderMap},
};
use serde::Deserialize;
use std::collections::BTreeSet;

/// What a registry says if it wants a token rather than a password.
struct Challenge {
    server: Url,
    service: Option<String>,
    scopes: BTreeSet<String>,
}

#[derive(Deserialize)]
struct Token {
    token: Option<String>,
    access_token: Option<String>,
}

impl Registry {
    pub(super) async fn log_in(&self, refusal: &Response, budget: &mut Budget) -> Result<Authorization> {
        let login = &self.server.login;
        let Some(mut challenge) = Challenge::of(refusal).filter(|_| !matches!(login, Authorization::Bearer(_))) else {
            return Ok(login.clone());
        };
        let broken = |why: String| Problem::unavailable(format!("the registry's token server {why}"));
        if challenge.server.scheme() != "https" && self.server.address().scheme() == "https" {
            return Err(broken(format!("{} has no HTTPS, and gets no credentials", http::host_of(&challenge.server))));
        }
        challenge.scopes.insert(format!("repository:{}:pull", self.reference.repository()));
        let (method, address, login) = challenge.request(login);
        let response = self.server.send(method, address, &HeaderMap::new(), &login, budget).await?;
        match response.status() {
            StatusCode::OK => {}
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => return Err(self.refused()),
            // That is how OAuth refuses a token that has expired.
            StatusCode::BAD_REQUEST if matches!(login, Authorization::Form(_)) => return Err(self.refused()),
            status => return Err(broken(format!("answered {status}"))),
        }
        let answer = serde_json::from_slice::<Token>(&http::metadata(response, budget).await?).ok();
        let mut tokens = answer.into_iter().flat_map(|answer| [answer.access_token, answer.token]).flatten();
        tokens.find(|token| !token.is_empty()).map(Authorization::Bearer).ok_or_else(|| broken("sent no token".into()))
    }
}

impl Challenge {
    fn of(response: &Response) -> Option<Self> {
        let headers = response.headers().get_all(header::WWW_AUTHENTICATE);
        let mut challenges =
            headers.iter().filter_map(|value| http_auth::parse_challenges(value.to_str().ok()?).ok()).flatten();
        let bearer = challenges.find(|challenge| challenge.scheme.eq_ignore_ascii_case("bearer"))?;
        let parameter = |name: &str| {
            bearer.params.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value.to_unescaped())
        };
        let scopes = parameter("scope").unwrap_or_default().split_whitespace().map(String::from).collect();
        Some(Self { server: Url::parse(&parameter("realm")?).ok()?, service: parameter("service"), scopes })
    }

    /// An identity token is traded in a form, and anything else with a query.
    fn request(self, login: &Authorization) -> (Method, Url, Authorization) {
        let Self { mut server, service, scopes } = self;
        let service = service.map(|service| ("service", service));
        let Authorization::Refresh(token) = login else {
            server.query_pairs_mut().extend_pairs(service).extend_pairs(scopes.iter().map(|scope| ("scope", scope)));
            return (Method::GET, server, login.clone());
        };
        let form = form_urlencoded::Serializer::new(String::new())
            .extend_pairs([("grant_type", "refresh_token"), ("refresh_token", token), ("client_id", "windlass")])
            .extend_pairs(service)
            .append_pair("scope", &Vec::from_iter(scopes).join(" "))
            .finish();
        (Method::POST, server, Authorization::Form(form))
    }
}
