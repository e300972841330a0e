//! What an import takes from Helm's record of a release, so that its takeover changes nothing.

use crate::{
    chart::{
        record::{self, HelmRecord},
        values::{assignment::ValuePath, secret_values},
    },
    problem::Result,
};
use serde_json::Value;

pub struct Running {
    pub values: Value,
    pub integers: Vec<String>,
    /// What its Secrets hold.
    pub held: Vec<String>,
}

impl Running {
    pub fn of(record: HelmRecord) -> Result<Self> {
        let (values, manifest) = (record.values()?, record.into_manifest());
        // The record does not say which numbers came from `--set`. But from a file, a million would be rendered as 1e+06.
        let is_integer = |number: i64| number.unsigned_abs() >= 1_000_000 && manifest.contains(&number.to_string());
        let integers = ValuePath::of_integers(&values).into_iter().filter(|(_, number)| is_integer(*number));
        let integers = integers.map(|(path, _)| path.to_string()).collect();
        let held = record::objects_in(&manifest)?.iter().flat_map(secret_values::held_by).collect();
        Ok(Self { values, integers, held })
    }
}
