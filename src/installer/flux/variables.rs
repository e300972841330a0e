//! Flux's `${NAME}`. It replaces these in the YAML text that it makes of an object, so a result can be a number or a list.

use crate::{
    installer::fields::cannot_follow,
    manifest::text::{limits::MAX_DEPTH, yaml},
    problem::{Problem, Result, clip},
};
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};

pub type Variables = BTreeMap<String, String>;

/// `unset` gets the names that have neither a value nor a default.
pub fn fill(value: &Value, variables: &Variables, unset: &mut BTreeSet<String>) -> Result<Value> {
    Ok(match value {
        Value::Object(map) => {
            let field = |(key, child): (&String, &Value)| {
                Ok((expand(key, variables, unset, 0)?, fill(child, variables, unset)?))
            };
            Value::Object(map.iter().map(field).collect::<Result<_>>()?)
        }
        Value::Array(items) => items.iter().map(|item| fill(item, variables, unset)).collect::<Result<_>>()?,
        Value::String(text) => match expand(text, variables, unset, 0)? {
            // The parser's complaint would quote a value that may be secret.
            filled if filled != *text && is_unquoted(text) => reread(&filled).ok_or_else(|| {
                Problem::invalid(format!("{} is not valid YAML once it is filled in", clip(text, 80)))
            })?,
            filled => filled.into(),
        },
        other => other.clone(),
    })
}

/// Whether Go's YAML writer puts no quotes around a text that has a variable. Those of the file are gone by then.
fn is_unquoted(text: &str) -> bool {
    !text.starts_with(|first| "#,[]{}&*!|>'\"%@` ".contains(first))
        && !["- ", "? ", "---"].iter().any(|start| text.starts_with(start))
        && ![": ", " #", "\n", "\t"].iter().any(|part| text.contains(part))
        && !text.ends_with([':', ' '])
}

pub fn reread(text: &str) -> Option<Value> {
    let mut found = None;
    let read = yaml::each("", format!("value: {text}").as_bytes(), |mut document| {
        found = document.value.get_mut("value").map(Value::take);
        Ok(())
    });
    read.ok().and(found)
}

fn expand(mut rest: &str, variables: &Variables, unset: &mut BTreeSet<String>, depth: usize) -> Result<String> {
    let mut filled = String::new();
    while let Some((before, after)) = rest.split_once('$') {
        filled += before;
        let Some(inside) = after.strip_prefix('{') else {
            filled.push('$');
            rest = after.strip_prefix('$').unwrap_or(after);
            continue;
        };
        let unknown = |shown: &str| {
            let why = "Windlass knows ${NAME} and ${NAME:=DEFAULT}, and Flux leaves $${NAME} as it is";
            cannot_follow(&format!("the variable ${{{}", clip(shown, 60)), why)
        };
        let end = closing(inside).filter(|_| depth < MAX_DEPTH).ok_or_else(|| unknown(inside))?;
        let name_end = inside.find(|letter: char| !letter.is_alphanumeric() && letter != '_').unwrap_or(end);
        let (name, function) = inside[..end].split_at(name_end);
        let default = [":=", ":-", "="].iter().find_map(|sign| function.strip_prefix(sign));
        match (variables.get(name), default) {
            _ if name.is_empty() || default.is_none() && !function.is_empty() => return Err(unknown(&inside[..=end])),
            (Some(value), _) if !value.is_empty() || default.is_none() => filled += value,
            (_, Some(default)) => filled += &expand(default, variables, unset, depth + 1)?,
            _ => drop(unset.insert(name.into())),
        }
        rest = &inside[end + 1..];
    }
    Ok(filled + rest)
}

/// Where the brace is that ends a variable, whose default may have variables too.
fn closing(inside: &str) -> Option<usize> {
    let mut open = 0;
    inside.match_indices(['{', '}']).find_map(|(index, brace)| {
        match brace {
            "{" => open += usize::from(inside[..index].ends_with('$')),
            _ if open == 0 => return Some(index),
            _ => open -= 1,
        }
        None
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn filled(value: Value) -> Result<(Value, Vec<String>)> {
        let variables = [("port", "8080"), ("host", "a.test"), ("empty", ""), ("list", "[a, b]"), ("bad", "[s3cret")];
        let (variables, mut unset) = (variables.map(|(name, value)| (name.into(), value.into())).into(), [].into());
        fill(&value, &variables, &mut unset).map(|value| (value, Vec::from_iter(unset)))
    }

    #[test]
    fn a_variable_is_replaced_in_the_text_of_the_yaml() {
        for (written, expected) in [
            (json!("${port}"), json!(8080)),
            (json!("${list}"), json!(["a", "b"])),
            (json!("${empty}"), json!(null)),
            (json!("https://${host}:${port}"), json!("https://a.test:8080")),
            (json!("*.${host}"), json!("*.a.test")),
            (json!("port: ${port}\n"), json!("port: 8080\n")),
            (
                json!({"${host}": ["${empty:=x}", "${none:-${host}}", "${port=1}"]}),
                json!({"a.test": ["x", "a.test", 8080]}),
            ),
            (json!("$${host} $host $$ $"), json!("${host} $host $ $")),
        ] {
            assert_eq!(filled(written), Ok((expected, vec![])));
        }
        assert_eq!(filled(json!("a${none}")), Ok((json!("a"), vec!["none".into()])));
    }

    #[test]
    fn what_cannot_be_filled_in_is_named_without_its_value() {
        for text in ["${host^^}", "${host", "${}", "${bad}"] {
            let message = filled(json!(text)).unwrap_err().message;
            assert!(message.contains(text) && !message.contains("s3cret"), "{message}");
        }
    }
}
