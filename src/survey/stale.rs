//! Comparing the cluster's CRDs with the copies in the chart that runs.

use super::{
    Surveyor,
    operator::{Operator, Reason},
};
use crate::{
    cluster::{Detail, Path},
    crd::{age, schema, transition::first_uncovered},
    manifest::{Json, Resource, kinds::crd::Crd, marks::managed_fields, text::json_text},
};
use jiff::Timestamp;
use std::cmp::Ordering;

impl Surveyor<'_> {
    /// `copies` are JSON, which takes less memory than their values.
    pub(super) async fn compare_crds(&self, operator: &mut Operator, copies: Vec<String>) {
        for copy in copies {
            let copy = json_text::parse(&copy).unwrap_or_default();
            let name = Crd(&copy).name();
            match self.client.get(&Path::named(&Resource::crds(), "", name), Detail::Full).await {
                Ok(live) => {
                    if let Some(how) = live.and_then(|live| staleness(Crd(&live), Crd(&copy), operator.traits.upgraded))
                    {
                        operator
                            .find(Reason::StaleCRD, format!("{name} is older than the running chart's copy: {how}"));
                    }
                }
                Err(error) => operator.unknown.push(format!("whether {name} is stale: {error}")),
            }
        }
    }
}

/// How `live` shows that it is older, if it is. `upgraded` is when the chart was.
fn staleness(live: Crd, copy: Crd, upgraded: Option<Timestamp>) -> Option<String> {
    let lacked = first_uncovered(live, copy).map(|lacked| format!("it lacks {lacked}"));
    let differs = |version: &str| schema::essence(live.schema(version)) != schema::essence(copy.schema(version));
    let times =
        managed_fields::entries(&live.0["metadata"]).map(|entry| entry["time"].text().parse::<Timestamp>().ok());
    let is_left_behind = times.max().flatten().zip(upgraded).is_some_and(|(written, upgraded)| written <= upgraded);
    match age::by_release(live, copy) {
        Some(Ordering::Less) => {
            lacked.or_else(|| Some(format!("{} has other rules", copy.served().find(|it| differs(it))?)))
        }
        Some(_) => None,
        // Each may have what the other lacks.
        None => lacked.filter(|_| first_uncovered(copy, live).is_none() || is_left_behind),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::{Value, json};

    fn crd(fields: &str, release: Option<&str>) -> Value {
        let properties = Value::from_iter(fields.split(' ').map(|name| (name, json!({"type": "string"}))));
        let version = json!({"name": "v1", "served": true, "schema": {"openAPIV3Schema": {"properties": properties}}});
        let metadata = json!({"labels": {"a/version": release}, "managedFields": [{"time": "2026-02-01T00:00:00Z"}]});
        json!({"metadata": metadata, "spec": {"versions": [version]}})
    }

    #[test]
    fn a_crd_is_stale_if_it_is_known_to_be_the_older_and_that_matters() {
        let [before, after] = ["2026-01-01T00:00:00Z", "2026-03-01T00:00:00Z"].map(|time| time.parse().ok());
        for (live, copy, upgraded, is_stale) in [
            (crd("a", None), crd("a b", None), None, true),
            (crd("a b", None), crd("a", None), after, false),
            (crd("a old", None), crd("a new", None), after, true),
            (crd("a new", None), crd("a old", None), before, false),
            (crd("a", Some("2.0.0")), crd("a b", Some("1.0.0")), after, false),
            (crd("a b", Some("1.0.0")), crd("a", Some("2.0.0")), None, true),
            (crd("a", Some("1.0.0")), crd("a", Some("2.0.0")), after, false),
        ] {
            assert_eq!(staleness(Crd(&live), Crd(&copy), upgraded).is_some(), is_stale, "{live} {copy}");
        }
    }
}
