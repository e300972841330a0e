//! The values that must stay, and the texts that must never show.

use crate::support::*;
use std::collections::{BTreeMap, BTreeSet};

/// Each is an object and a pointer into it.
type Spot = (&'static str, &'static str);

pub const PASSWORD: Spot = ("secret $/db", "/data/password");
const OF_THE_DATABASE: [Spot; 2] = [PASSWORD, ("secret $/joined", "/data/key")];
const OF_THE_HUB: [Spot; 4] = [
    ("secret $/tls", "/data/tls.crt"),
    ("secret $/tls", "/data/tls.key"),
    ("secret $/filled", "/data/key"),
    ("cm $/notes", "/data/theirs"),
];

/// What one cluster must keep.
#[derive(Clone)]
pub struct Kept(BTreeMap<Spot, Value>);

fn read(cluster: &Api, (object, pointer): Spot) -> Value {
    cluster.get(object).pointer(pointer).cloned().unwrap_or_default()
}

impl Kept {
    pub fn in_hub(hub: &Api) -> Self {
        Self::at(hub, &[&OF_THE_DATABASE[..], &OF_THE_HUB].concat())
    }

    /// A member is never reinstalled, so its workload must stay the same one too.
    pub fn in_member(member: &Api) -> Self {
        Self::at(member, &[&OF_THE_DATABASE[..], &[("deploy $/db", "/metadata/uid")]].concat())
    }

    fn at(cluster: &Api, spots: &[Spot]) -> Self {
        let kept = BTreeMap::from_iter(spots.iter().map(|spot| (*spot, read(cluster, *spot))));
        kept.iter().for_each(|(spot, value)| assert!(!text(value).is_empty(), "{spot:?} is empty"));
        Self(kept)
    }

    /// The history has asked for another password by name.
    pub fn expect_new_password(&mut self, cluster: &Api) {
        let new = read(cluster, PASSWORD);
        assert_ne!(self.0.insert(PASSWORD, new.clone()), Some(new), "the password is the old one");
    }

    pub fn check(&self, cluster: &Api) {
        self.0.iter().for_each(|(spot, value)| assert_eq!(&read(cluster, *spot), value, "{spot:?} has changed"));
    }

    fn secret_texts(&self) -> impl Iterator<Item = String> {
        let secrets = self.0.iter().filter(|((object, key), _)| object.starts_with("secret") && !key.ends_with(".crt"));
        // A key is known by a line from its middle.
        let texts = secrets.map(|(_, value)| String::from_utf8(unbase64(value)).unwrap());
        texts.map(|text| text.lines().nth(5).unwrap_or(&text).to_owned())
    }
}

/// The copies of the hub's values agree with them.
pub fn check_copies(hub: &Api) {
    let decoded = |spot| String::from_utf8(unbase64(&read(hub, spot))).unwrap();
    assert_has(&decoded(("secret $/db", "/data/url")), &[&decoded(PASSWORD)]);
    let bundle = unbase64(&read(hub, ("hook $", "/webhooks/0/clientConfig/caBundle")));
    assert_eq!(verify(&decoded(OF_THE_HUB[0]), &bundle, "web.test"), Ok(()));
}

/// Every secret that the history has had, in each form that the chart gives it.
#[derive(Default)]
pub struct Marked(BTreeSet<String>);

impl Marked {
    pub fn add_token(&mut self, token: &str) {
        self.0.extend(["marked".into(), base64(token), base64(format!("robot:{token}"))]);
    }

    pub fn add(&mut self, kept: &Kept) {
        self.0.extend(kept.secret_texts().flat_map(|text| [base64(&text), text]));
    }

    #[track_caller]
    pub fn check(&self, what: &str, shown: &str) {
        if let Some((secret, at)) = self.0.iter().find_map(|secret| Some((secret, shown.find(secret)?))) {
            let before = String::from_utf8_lossy(&shown.as_bytes()[at.saturating_sub(300)..at]);
            panic!("{what} shows {secret}, after: {before}");
        }
    }

    /// Looks at all that can be read without the right to read Secrets or workloads.
    pub fn check_cluster(&self, lab: &Lab) {
        for collection in ["cinst", "fleet", "member", "event default/", "cm $/", "cm $-sys/"] {
            self.check(collection, &json!(lab.list(collection, "")).to_string());
        }
        self.check("the log", &lab.running().log());
        self.check("the metrics", &lab.running().fetch("/metrics"));
    }
}
