//! `${cluster.name}` and `${cluster.labels.KEY}` in a chart's values, in the names that it takes them from, and in a check's query.
//!
//! They are replaced inside texts that are already parsed, so whatever a label holds stays text. Any other `${...}` is the
//! chart's own business, and `$${cluster.` stands for `${cluster.`.

use crate::{
    api::ValuesSource,
    fleet::FleetMember,
    problem::{Problem, Result, clip},
};
use serde_json::Value;

const OPENING: &str = "${cluster.";

pub fn fill(values: &mut Value, member: &FleetMember) -> Result<()> {
    match values {
        Value::String(text) => *text = filled(text, member)?,
        Value::Array(items) => items.iter_mut().try_for_each(|item| fill(item, member))?,
        Value::Object(fields) => fields.values_mut().try_for_each(|field| fill(field, member))?,
        _ => {}
    }
    Ok(())
}

pub fn fill_source(source: &mut ValuesSource, member: &FleetMember) -> Result<()> {
    for place in source.config_map.iter_mut().chain(&mut source.secret).filter(|place| place.has_placeholder()) {
        place.name = filled(&place.name, member)?;
        place.key = place.key.as_deref().map(|key| filled(key, member)).transpose()?;
        // A label may have capitals and `_`, or be empty.
        let is_plain = |letter: char| letter.is_ascii_lowercase() || letter.is_ascii_digit() || "-.".contains(letter);
        let is_name = place.name.chars().all(is_plain) && place.name.trim_matches(['-', '.']) == place.name;
        if !is_name || !(1..=253).contains(&place.name.len()) || place.key().is_empty() {
            let (name, key) = (&place.name, place.key());
            return Err(Problem::invalid(format!(
                "valuesFrom gives the name {name:?} and the key {key:?}, which no object can have"
            )));
        }
    }
    Ok(())
}

pub fn filled(text: &str, member: &FleetMember) -> Result<String> {
    let mut pieces = text.split(OPENING);
    let mut whole = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        if let Some(before) = whole.strip_suffix('$') {
            whole = format!("{before}{OPENING}{piece}");
            continue;
        }
        let unknown = || {
            let found = clip(piece, 60);
            Problem::invalid(format!("{OPENING}{found} is neither ${{cluster.name}} nor ${{cluster.labels.KEY}}"))
        };
        let (field, rest) = piece.split_once('}').ok_or_else(unknown)?;
        whole += match field.strip_prefix("labels.") {
            Some(key) => member.label(key)?,
            None if field == "name" => &member.name,
            None => return Err(unknown()),
        };
        whole += rest;
    }
    Ok(whole)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_clusters_own_placeholders_are_filled() {
        let member = FleetMember { name: "a".into(), labels: Some([("k8s.io/zone".into(), "1.10".into())].into()) };
        for (text, expected) in [
            ("${cluster.name}-${cluster.labels.k8s.io/zone}}", Ok("a-1.10}")),
            ("${HOME} ${clusters} $${cluster.name}", Ok("${HOME} ${clusters} ${cluster.name}")),
            ("${cluster.labels.tier}", Err("has no label \"tier\"")),
            ("${cluster.nam}", Err("is neither")),
            ("${cluster.name", Err("is neither")),
        ] {
            match (filled(text, &member), expected) {
                (Err(problem), Err(cause)) => assert!(problem.message.contains(cause), "{problem}"),
                (result, expected) => assert_eq!(result.ok().as_deref(), expected.ok(), "{text}"),
            }
        }
    }
}
