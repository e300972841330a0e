//! Merging a chart's values as Helm merges values files.

use super::values::{assignment::ValuePath, mask::Mask};
use crate::{
    api::{HelmSource, ValuesSource},
    blocking::CHARTS,
    manifest::{
        Digest, Json, leaves,
        text::{
            limits::{Allowance, Meter, Size},
            yaml,
        },
    },
    problem::{Problem, Result},
    secrets::{SHORTEST, conceal},
    source::Fetcher,
};
use serde_json::{Value, json};
use std::collections::BTreeSet;

const MAX_BYTES: usize = 4 << 20;
/// The inventory holds these, so that they are hidden after a restart too.
const MAX_SECRET_BYTES: usize = 128 << 10;

/// Values as `helm` is given them.
pub struct Given {
    pub file: String,
    /// Helm makes a float of each number in a file, and keeps an integer only from `--set`.
    pub flags: Vec<String>,
}

pub struct Values {
    pub given: Given,
    pub digest: Digest,
    /// For a later plan or history to compare.
    pub shown: Value,
    /// Each text and number that came from a Secret.
    pub secrets: Vec<String>,
    /// With all that came from Secrets masked, in the order of `Mask::BOTH`. Empty if nothing did.
    pub masked: Vec<Given>,
    /// Every text and number.
    pub texts: BTreeSet<String>,
    /// Those that are named like a password.
    pub passwords: Vec<String>,
}

/// What one entry of `valuesFrom` holds.
struct ValuesPart {
    source: ValuesSource,
    /// How messages name it.
    name: String,
    bytes: Vec<u8>,
}

impl Values {
    pub async fn gather(source: &HelmSource, fetcher: &Fetcher) -> Result<Self> {
        let mut parts: Vec<ValuesPart> = Vec::new();
        for from in &source.values_from {
            let unclear = || Problem::invalid("each entry of valuesFrom must name either a configMap or a secret");
            let (kind, key) = from.place().ok_or_else(unclear)?;
            if key.has_placeholder() {
                let why = "has a placeholder, which only a fleet fills; to render a fleet, give --cluster";
                return Err(Problem::invalid(format!("{kind} {}, key {} {why}", key.name, key.key())));
            }
            let bytes = fetcher.value(kind, &key.name, key.key()).await?;
            let name = format!("{kind} {}, key {}", key.name, key.key());
            parts.push(ValuesPart { source: from.clone(), name, bytes });
            within(parts.iter().map(|part| part.bytes.len()).sum(), MAX_BYTES, "the values")?;
        }
        let own = source.values.clone();
        let integers = source.integers.iter().map(|path| ValuePath::parse(path)).collect::<Result<BTreeSet<_>>>();
        let integers = integers.map_err(|problem| problem.about("integers"))?;
        CHARTS.run(move |_| Self::merged(&parts, own, &integers)).await?
    }

    fn merged(parts: &[ValuesPart], own: Option<Value>, integers: &BTreeSet<ValuePath>) -> Result<Self> {
        let (mut secrets, mut texts, meter) = (BTreeSet::new(), BTreeSet::new(), Meter::new(Allowance::VALUES));
        let mut parsed = Vec::new();
        for part @ ValuesPart { source, name, bytes } in parts {
            let value = match &source.path {
                Some(_) => String::from_utf8(bytes.clone())
                    .map_err(|_| Problem::invalid(format!("{name}: this is not UTF-8 text")))?
                    .into(),
                None => parse(&meter, name, bytes)?,
            };
            if source.secret.is_some() {
                collect_leaves(&value, &mut secrets);
            }
            parsed.push((part, value));
        }
        let merge_all = |disguise: &dyn Fn(&mut Value)| {
            let mut values = json!({});
            for (ValuesPart { source, name, .. }, value) in &parsed {
                let mut value = value.clone();
                source.secret.iter().for_each(|_| disguise(&mut value));
                match &source.path {
                    Some(path) => {
                        ValuePath::parse(path).map_err(|problem| problem.about(name))?.set(&mut values, value)
                    }
                    None => merge(&mut values, value),
                }
            }
            own.iter().for_each(|own| merge(&mut values, own.clone()));
            Ok::<_, Problem>(values)
        };
        let give = |values: &Value| {
            let flag = |path: &ValuePath| Some(format!("--set={path}={}", path.get(values)?.as_i64()?));
            Given { file: as_file(values), flags: integers.iter().filter_map(flag).collect() }
        };
        let values = merge_all(&|_| {})?;
        Size::of(&values).check_document().map_err(|excess| Problem::from(excess).about("the values"))?;
        let masks = Mask::BOTH.into_iter().filter(|_| !secrets.is_empty());
        let masked = masks.map(|mask| Ok(give(&merge_all(&|value| mask.leaves(value))?))).collect::<Result<_>>()?;
        let secrets = Vec::from_iter(secrets.into_iter().filter(|text| text.len() >= SHORTEST));
        within(secrets.iter().map(String::len).sum(), MAX_SECRET_BYTES, "the values from Secrets")?;
        collect_leaves(&values, &mut texts);
        let mut passwords = Vec::new();
        leaves::each(&values, &mut |leaf| {
            let is_password = ["pass", "secret", "token"].iter().any(|word| leaf.path.to_lowercase().contains(word));
            passwords.extend(leaf.value.as_str().filter(|_| is_password).map(String::from));
        });
        let mut shown = merge_all(&conceal)?;
        abridge(&mut shown);
        Ok(Self { given: give(&values), digest: Digest::of(&values), shown, secrets, masked, texts, passwords })
    }
}

/// A long text, such as a dashboard, shows in the objects that it goes into, and would only be stored twice.
fn abridge(value: &mut Value) {
    match value {
        Value::String(text) if text.len() > 1024 => {
            *text = format!("({} bytes with the digest {})", text.len(), Digest::of(text).short())
        }
        Value::Object(map) => map.values_mut().for_each(abridge),
        Value::Array(items) => items.iter_mut().for_each(abridge),
        _ => {}
    }
}

fn within(bytes: usize, limit: usize, what: &str) -> Result<()> {
    if bytes > limit {
        return Err(Problem::invalid(format!("{what} take more than {} KiB, the limit", limit >> 10)));
    }
    Ok(())
}

/// Reads a values file, of which each document overrides those before it.
pub fn parse(meter: &Meter, name: &str, bytes: &[u8]) -> Result<Value> {
    let mut values = json!({});
    yaml::each_within(meter, name, bytes, |document| {
        if !document.value.is_object() {
            return Err(Problem::invalid("values must be a map; to set one value to this text, give a `path`"));
        }
        merge(&mut values, document.value);
        Ok(())
    })?;
    Ok(values)
}

/// Unlike in a merge patch, a null stays, since it tells Helm to remove one of the chart's own values.
pub fn merge(base: &mut Value, over: Value) {
    match (base, over) {
        (Value::Object(base), Value::Object(over)) => {
            for (key, value) in over {
                merge(base.entry(key).or_insert(Value::Null), value);
            }
        }
        (base, over) => *base = over,
    }
}

/// Adds each text and number in a value.
pub fn collect_leaves(value: &Value, leaves: &mut BTreeSet<String>) {
    let text = if value.is_number() { value.to_string() } else { value.text().to_owned() };
    leaves.extend(Some(text).filter(|text| !text.is_empty()));
    for child in value.items().iter().chain(value.fields().map(|(_, child)| child)) {
        collect_leaves(child, leaves);
    }
}

/// JSON, with escapes for the characters that JSON allows in a text and that YAML refuses or takes for line breaks.
fn as_file(values: &Value) -> String {
    let mut text = String::new();
    for letter in values.to_string().chars() {
        match letter {
            '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}' => {
                text += &format!("\\u{:04x}", u32::from(letter))
            }
            _ => text.push(letter),
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::ValuesKey;

    fn part(is_secret: bool, path: Option<&str>, text: &str) -> ValuesPart {
        let secret = is_secret.then(|| ValuesKey { name: "any".into(), key: None });
        let source = ValuesSource { config_map: None, secret, path: path.map(String::from) };
        ValuesPart { source, name: "part".into(), bytes: text.into() }
    }

    #[test]
    fn later_values_win_and_a_path_takes_its_text_as_it_is() {
        let parts = [
            part(false, None, "\u{feff}a: {b: 1, c: [1, 2]}\r\n---\r\nd: public\r\n"),
            part(false, None, "# nothing\n"),
            part(true, None, "a: {c: [3], e: hunter2, f: true, pin: 1234}"),
            part(true, Some("a.g"), "0, {x}: #y\n"),
        ];
        let values = Values::merged(&parts, Some(json!({"a": {"b": null}})), &BTreeSet::new()).unwrap();
        let a = json!({"b": null, "c": [3], "e": "hunter2", "f": true, "g": "0, {x}: #y\n", "pin": 1234});
        assert_eq!(values.given.file, json!({"a": a, "d": "public"}).to_string());
        assert_eq!(values.secrets, ["0, {x}: #y\n", "1234", "hunter2"]);
    }

    #[test]
    fn bad_values_are_named_and_not_quoted() {
        for (bad, cause) in [
            (part(true, None, "hunter2"), "give a `path`"),
            (part(true, None, "a: hunter2\n  b: ["), "line 2"),
            (part(true, Some("a"), &"hunter2".repeat(20_000)), "128 KiB, the limit"),
        ] {
            let message = Values::merged(&[bad], None, &BTreeSet::new()).err().unwrap().message;
            assert!(message.contains(cause) && !message.contains("hunter2"), "{message}");
        }
    }
}
pub mod assignment;
pub mod mask;
pub mod secret_values;
pub mod value_changes;
