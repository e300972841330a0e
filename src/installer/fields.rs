//! Reading the fields of a HelmRelease or an Application, and refusing those that cannot be followed.

use crate::{
    manifest::Json,
    problem::{Problem, Result},
};
use serde_json::Value;

/// The refusal of a setting.
pub fn cannot_follow(setting: &str, why: &str) -> Problem {
    Problem::invalid(format!("cannot follow {setting}: {why}"))
}

/// Refuses a field that is not among the words of `known`, since it might change what the tool does.
pub(super) fn only_known(map: &Value, at: &str, known: &str) -> Result<()> {
    let unknown = map.fields().find(|(key, value)| !value.is_null() && !known.split(' ').any(|word| word == *key));
    unknown.map_or(Ok(()), |(key, _)| Err(cannot_follow(&format!("{at}.{key}"), "Windlass does not know this field")))
}

/// A text that is set. Both tools take an empty one for none.
pub(super) fn given(value: &Value) -> Option<&str> {
    value.as_str().filter(|text| !text.is_empty())
}

/// A field that must be text if it is set. YAML reads an unquoted `1.10` as the number 1.1.
pub(super) fn text_of<'v>(value: &'v Value, setting: &str) -> Result<Option<&'v str>> {
    match value {
        Value::Null | Value::String(_) => Ok(given(value)),
        _ => Err(Problem::invalid(format!("{setting} is not text; put it in quotes"))),
    }
}
