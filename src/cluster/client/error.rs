//! What a request can fail with. This is the only place that reads the API server's words.

use crate::{
    api::Reason,
    manifest::ObjectId,
    problem::{Problem, with_causes},
};
use kube::core::Status;
pub use kube::core::response::StatusCause as Cause;
use std::{fmt::Display, time::Duration};

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    /// The server asks for another try, whatever else it says.
    throttled: bool,
    pause: Duration,
    message: String,
    causes: Vec<Cause>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ErrorKind {
    /// The object, or one that it refers to, does not exist.
    NotFound,
    /// The collection does not exist at this API version. That says nothing about the object.
    NotServed,
    /// The object exists already, or has changed since it was read.
    Conflict,
    /// The resourceVersion of a list is no longer to be had.
    Expired,
    Invalid,
    /// An admission webhook or policy refused.
    Denied,
    OverQuota,
    /// A pod names a ServiceAccount that does not exist.
    AccountMissing,
    Forbidden,
    /// A role or binding would grant a right that its writer lacks.
    Escalation,
    Unauthorized,
    AdmissionWebhookDown,
    ConversionWebhookDown,
    /// The server behind an APIService does not answer.
    Unavailable,
    /// The API server failed in some other way.
    Internal,
    /// The request was refused for some other reason.
    Refused,
    HomeUnreachable,
    MemberUnreachable,
    /// This process no longer leads, so the write was not sent.
    Fenced,
}

/// The reason that kube gives to a failure whose body is not a `Status`.
const NOT_A_STATUS: &str = "Failed to parse error data";

/// Permanent faults of the input that the API server reports with status 500.
const INVALID_AS_500: [&str; 4] =
    ["failed to create typed patch object", "duplicate entries for key", "request is too large", "larger than max"];

const CONVERSION_FAILED: &str = "conversion webhook for";

impl Error {
    pub(super) fn new(kind: ErrorKind, message: String) -> Self {
        Self { kind, throttled: false, pause: Duration::ZERO, message, causes: Vec::new() }
    }

    pub(super) fn invalid(why: impl Display) -> Self {
        Self::new(ErrorKind::Invalid, why.to_string())
    }

    /// Reads a failed request's answer, whose body may not be a `Status`.
    pub(super) fn of(code: http::StatusCode, pause: Option<Duration>, body: &[u8]) -> Self {
        let status = Status { code: code.as_u16(), ..serde_json::from_slice(body).unwrap_or_default() };
        Self { pause: pause.unwrap_or_default(), ..status.into() }
    }

    /// How long the server asks to be left alone.
    pub fn pause(&self) -> Duration {
        self.pause
    }

    /// Names the collection that the request was for.
    pub fn about(self, subject: impl Display) -> Self {
        Self { message: format!("{subject}: {}", self.message), ..self }
    }

    /// Whether a quota refused because it is used up exactly, rather than overdrawn.
    pub fn is_at_quota(&self) -> bool {
        let amounts = self.message.split_once(", used: ").and_then(|(_, amounts)| amounts.split_once(", limited: "));
        self.kind == ErrorKind::OverQuota && amounts.is_some_and(|(used, limited)| used == limited)
    }

    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The fields at fault, without the remark that validation stopped early.
    pub fn causes(&self) -> impl Iterator<Item = &Cause> {
        self.causes.iter().filter(|cause| !cause.message.contains("rules were not checked"))
    }

    pub fn is_throttled(&self) -> bool {
        self.throttled
    }

    /// Whether the caller may not act as the account, which says nothing about the account's rights.
    pub fn is_about_impersonation(&self) -> bool {
        self.kind == ErrorKind::Forbidden && unquoted(&self.message).contains("cannot impersonate")
    }

    /// Whether the authorizer refused, and no admission plugin, such as the one for Pod Security.
    pub fn is_about_rights(&self) -> bool {
        self.kind == ErrorKind::Forbidden && tells_of_rights(&self.message)
    }

    pub fn is_missing(&self) -> bool {
        matches!(self.kind, ErrorKind::NotFound | ErrorKind::NotServed)
    }

    pub fn is_invalid(&self) -> bool {
        self.kind == ErrorKind::Invalid
    }

    /// Whether validation has found fault with some fields. A dry run of a creation tells whether they are wrong, or only
    /// cannot be changed: the API server has too many ways of saying that.
    pub fn fails_validation(&self) -> bool {
        self.is_invalid() && !self.causes.is_empty()
    }

    /// Whether a CRD's validation rule could not be evaluated, rather than was broken.
    pub fn has_faulty_rule(&self) -> bool {
        self.is_invalid() && unquoted(&self.message).contains("evaluating rule")
    }

    pub fn adding(self, remark: impl Display) -> Self {
        Self { message: format!("{}; {remark}", self.message), ..self }
    }

    pub fn is_unreachable(&self) -> bool {
        matches!(self.kind, ErrorKind::HomeUnreachable | ErrorKind::MemberUnreachable)
    }

    /// Whether the same request may well succeed a moment later.
    pub fn is_transient(&self) -> bool {
        self.is_unreachable() || matches!(self.kind, ErrorKind::Internal | ErrorKind::Unavailable)
    }

    /// The name of the admission webhook that could not be reached.
    pub fn failed_webhook(&self) -> Option<&str> {
        let rest = self.message.split_once("failed calling webhook \"")?.1;
        rest.split('"').next().filter(|_| self.kind == ErrorKind::AdmissionWebhookDown)
    }

    /// Whether the request failed because a webhook behind this Service is down.
    pub fn is_caused_by(&self, service: &ObjectId) -> bool {
        matches!(self.kind, ErrorKind::AdmissionWebhookDown | ErrorKind::ConversionWebhookDown)
            && self.message.contains(&format!("//{}.{}.svc", service.name, service.namespace))
    }
}

impl From<Status> for Error {
    fn from(status: Status) -> Self {
        let (kind, code) = (classify(&status), http::StatusCode::from_u16(status.code));
        let message = code.ok().filter(|_| status.message.is_empty()).map_or(status.message, |code| code.to_string());
        let causes = status.details.map(|details| details.causes).unwrap_or_default();
        Self { throttled: status.code == 429, causes, ..Self::new(kind, message) }
    }
}

/// What an `Api` has failed with.
impl From<kube::Error> for Error {
    fn from(error: kube::Error) -> Self {
        match error {
            // A proxy's page of HTML is no message for status.
            kube::Error::Api(status) if status.reason == NOT_A_STATUS => {
                Status::default().with_code(status.code).into()
            }
            kube::Error::Api(status) => Self::from(*status),
            kube::Error::SerdeError(why) if !why.is_data() => Self::new(
                ErrorKind::HomeUnreachable,
                format!("cannot reach the API server: its answer is not JSON: {why}"),
            ),
            kube::Error::Service(ref cause) if let Some(error) = cause.downcast_ref::<Self>() => error.clone(),
            error => Self::invalid(with_causes(&error)),
        }
    }
}

fn classify(status: &Status) -> ErrorKind {
    let words = unquoted(&status.message);
    let says = |phrase: &str| words.contains(phrase);
    let details = status.details.as_ref();
    match status.code {
        _ if says("denied the request") || says("denied request") => ErrorKind::Denied,
        _ if says("failed calling webhook") => ErrorKind::AdmissionWebhookDown,
        _ if says(CONVERSION_FAILED) => ErrorKind::ConversionWebhookDown,
        401 => ErrorKind::Unauthorized,
        403 if says("attempting to grant") => ErrorKind::Escalation,
        403 if says("exceeded quota") => ErrorKind::OverQuota,
        403 if says("error looking up service account") => ErrorKind::AccountMissing,
        403 if says("being terminated") => ErrorKind::Refused,
        403 => ErrorKind::Forbidden,
        404 if details.is_some_and(|details| !details.name.is_empty()) => ErrorKind::NotFound,
        404 => ErrorKind::NotServed,
        409 => ErrorKind::Conflict,
        410 => ErrorKind::Expired,
        400 | 413 | 422 => ErrorKind::Invalid,
        500 if INVALID_AS_500.iter().any(|phrase| says(phrase)) => ErrorKind::Invalid,
        503 => ErrorKind::Unavailable,
        500.. => ErrorKind::Internal,
        _ => ErrorKind::Refused,
    }
}

pub fn tells_of_rights(message: &str) -> bool {
    unquoted(message).contains("User  cannot ")
}

/// A message without its quoted strings, which hold users' names and values.
fn unquoted(message: &str) -> String {
    let (mut words, mut letters, mut quoted) = (String::new(), message.chars(), false);
    while let Some(letter) = letters.next() {
        match letter {
            '"' => quoted = !quoted,
            '\\' if quoted => drop(letters.next()),
            _ if quoted => {}
            _ => words.push(letter),
        }
    }
    words
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        use ErrorKind::*;
        let reason = match error.kind {
            // Windlass's own API server is not a member that can be waited for, so there it is a failure like any other.
            MemberUnreachable => Reason::ClusterUnreachable,
            Invalid => Reason::InvalidManifest,
            Forbidden | Escalation | OverQuota | AccountMissing => Reason::Forbidden,
            // An admission webhook may pass on the failure of its own read.
            ConversionWebhookDown | Denied | AdmissionWebhookDown
                if unquoted(&error.message).contains(CONVERSION_FAILED) =>
            {
                Reason::ConversionFailed
            }
            _ => Reason::ApplyFailed,
        };
        Self::new(reason, error.message)
    }
}

impl From<kube::Error> for Problem {
    fn from(error: kube::Error) -> Self {
        Error::from(error).into()
    }
}

#[cfg(test)]
mod tests {
    use super::{ErrorKind::*, *};
    use serde_json::json;

    fn kind(code: u16, body: serde_json::Value) -> ErrorKind {
        Error::of(code.try_into().unwrap(), None, body.to_string().as_bytes()).kind()
    }

    #[test]
    fn a_message_is_classified_by_what_is_not_quoted() {
        for (code, message, expected) in [
            (400, r#"admission webhook "a" denied the request: that field is immutable"#, Denied),
            (
                422,
                r#"pods "a" is forbidden: ValidatingAdmissionPolicy 'p' with binding 'b' denied request: no"#,
                Denied,
            ),
            (422, r#"ConfigMap "denied the request" is invalid"#, Invalid),
            (500, r#"Internal error occurred: failed calling webhook "a": connection refused"#, AdmissionWebhookDown),
            (500, "conversion webhook for a.test/v1, Kind=A failed: connection refused", ConversionWebhookDown),
            (500, "failed to create typed patch object (a/b; /v1, Kind=Service): .x: field not declared", Invalid),
            (500, "etcdserver: leader changed", Internal),
            (403, r#"roles "a" is forbidden: user "b" is attempting to grant RBAC permissions"#, Escalation),
            (403, r#"roles "attempting to grant" is forbidden: User "b" cannot patch resource "roles""#, Forbidden),
        ] {
            assert_eq!(kind(code, json!({"message": message})), expected, "{message}");
        }
    }

    #[tokio::test]
    async fn a_proxys_page_is_not_blamed_on_the_input_or_quoted() {
        for (code, expected) in [(502, Internal), (200, HomeUnreachable)] {
            let page = move |_| async move { http::Response::builder().status(code).body(String::from("<html>")) };
            let client = kube::Client::new(tower::service_fn(page), "default");
            let error = Error::from(client.apiserver_version().await.unwrap_err());
            assert_eq!((error.kind(), error.to_string().contains("html")), (expected, false), "{error}");
        }
    }

    #[test]
    fn a_failed_conversion_has_its_own_reason_and_is_shown_as_a_failed_apply() {
        for (kind, message, expected) in [
            (ConversionWebhookDown, "conversion webhook for a failed", Reason::ConversionFailed),
            (Denied, "denied the request: conversion webhook for a failed", Reason::ConversionFailed),
            (Denied, r#"denied the request for "conversion webhook for""#, Reason::ApplyFailed),
        ] {
            let reason = Problem::from(Error::new(kind, message.into())).about("Widget a").reason;
            assert_eq!((reason, &*reason.to_string()), (expected, "ApplyFailed"), "{message}");
        }
    }

    #[test]
    fn an_object_is_only_gone_if_the_server_names_it() {
        assert_eq!(kind(404, json!({"details": {"name": "a", "kind": "pods"}})), NotFound);
        assert_eq!(kind(404, json!({"details": {}})), NotServed);
        assert_eq!(Error::of(http::StatusCode::NOT_FOUND, None, b"404 page not found").kind(), NotServed);
    }
}
