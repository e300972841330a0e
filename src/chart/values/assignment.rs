//! Paths into values, and assignments to them, as `helm --set` spells them.

use crate::{
    manifest::text::limits::MAX_DEPTH,
    problem::{Problem, Result},
};
use serde_json::{Value, json};
use std::fmt::{self, Write};

/// Skipped items are filled with nulls, so an index alone could take much memory.
const MAX_INDEX: usize = 1000;

/// A path such as `a.b[0].c`. A backslash makes the next character part of a key.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct ValuePath(Vec<Segment>);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Segment {
    Key(String),
    Index(usize),
}

impl ValuePath {
    pub fn parse(text: &str) -> Result<Self> {
        let invalid = || {
            Problem::invalid(format!(
                "{text:?} is not a path such as auth.password or hosts[0].name, with no index above {MAX_INDEX}"
            ))
        };
        let mut segments = Vec::new();
        for segment in split(text, '.') {
            let parts = split(segment, '[');
            let (key, indices) = parts.split_first().filter(|(key, _)| !key.is_empty()).ok_or_else(invalid)?;
            segments.push(Segment::Key(unescape(key)));
            for index in indices {
                let index = index.strip_suffix(']').and_then(|index| index.parse().ok());
                segments.push(Segment::Index(index.filter(|index| *index <= MAX_INDEX).ok_or_else(invalid)?));
            }
        }
        if segments.len() > MAX_DEPTH { Err(invalid()) } else { Ok(Self(segments)) }
    }

    /// The whole numbers in `values`, each with its path.
    pub fn of_integers(values: &Value) -> Vec<(Self, i64)> {
        let below = |segment: Segment, child: &Value| {
            Self::of_integers(child)
                .into_iter()
                .map(move |(path, number)| (Self([vec![segment.clone()], path.0].concat()), number))
        };
        match values {
            Value::Object(map) => map
                .iter()
                .filter(|(key, _)| !key.is_empty())
                .flat_map(|(key, child)| below(Segment::Key(key.clone()), child))
                .collect(),
            Value::Array(items) => {
                (0..=MAX_INDEX).zip(items).flat_map(|(index, item)| below(Segment::Index(index), item)).collect()
            }
            leaf => Vec::from_iter(leaf.as_i64().map(|number| (Self(Vec::new()), number))),
        }
    }

    pub fn has_index(&self) -> bool {
        self.0.iter().any(|segment| matches!(segment, Segment::Index(_)))
    }

    pub fn get<'v>(&self, values: &'v Value) -> Option<&'v Value> {
        self.0.iter().try_fold(values, |node, segment| match segment {
            Segment::Key(key) => node.get(key),
            Segment::Index(index) => node.get(index),
        })
    }

    pub fn set(&self, values: &mut Value, value: Value) {
        let place = self.0.iter().fold(values, |node, segment| match segment {
            Segment::Key(key) => {
                if !node.is_object() {
                    *node = json!({});
                }
                &mut node[key]
            }
            Segment::Index(index) => {
                let mut items = node.take().as_array_mut().map(std::mem::take).unwrap_or_default();
                items.resize(items.len().max(index + 1), Value::Null);
                *node = items.into();
                &mut node[index]
            }
        });
        *place = value;
    }
}

impl fmt::Display for ValuePath {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for (position, segment) in self.0.iter().enumerate() {
            match segment {
                Segment::Index(index) => write!(f, "[{index}]")?,
                Segment::Key(key) => {
                    f.write_str(if position > 0 { "." } else { "" })?;
                    for letter in key.chars() {
                        f.write_str(if r"\.[=,".contains(letter) { r"\" } else { "" })?;
                        f.write_char(letter)?;
                    }
                }
            }
        }
        Ok(())
    }
}

/// Reads assignments such as `a.b=1,c={x,y}`.
pub fn parse(text: &str) -> Result<Vec<(ValuePath, Value)>> {
    parse_with(text, typed)
}

/// As `helm --set-string` does.
pub fn parse_as_text(text: &str) -> Result<Vec<(ValuePath, Value)>> {
    parse_with(text, |text| unescape(text).into())
}

fn parse_with(mut text: &str, typed: fn(&str) -> Value) -> Result<Vec<(ValuePath, Value)>> {
    let mut assignments = Vec::new();
    while !text.is_empty() {
        let unassigned =
            || Problem::invalid(format!("{text:?} is not KEY=VALUE; a comma in a value needs a backslash"));
        let (path, rest) = cut(text, '=');
        let rest = rest.filter(|_| cut(path, ',').1.is_none()).ok_or_else(unassigned)?;
        let value;
        (value, text) = match rest.strip_prefix('{').map(|list| cut(list, '}')) {
            Some((list, Some(rest))) => {
                (split(list, ',').into_iter().map(typed).collect(), rest.trim_start_matches(','))
            }
            Some((_, None)) => return Err(Problem::invalid(format!("the list for {path} has no closing brace"))),
            None => (typed(cut(rest, ',').0), cut(rest, ',').1.unwrap_or_default()),
        };
        assignments.push((ValuePath::parse(path)?, value));
    }
    Ok(assignments)
}

/// A number with a leading zero or a fraction stays text.
fn typed(text: &str) -> Value {
    let text = unescape(text);
    match (text.to_lowercase().as_str(), text.parse::<i64>()) {
        ("true", _) => true.into(),
        ("false", _) => false.into(),
        ("null", _) => Value::Null,
        (_, Ok(number)) if text == "0" || !text.starts_with('0') => number.into(),
        _ => text.into(),
    }
}

/// Cuts at the first `separator` that has no backslash.
fn cut(text: &str, separator: char) -> (&str, Option<&str>) {
    let mut letters = text.char_indices();
    while let Some((index, letter)) = letters.next() {
        if letter == separator {
            return (&text[..index], Some(&text[index + 1..]));
        }
        if letter == '\\' {
            letters.next();
        }
    }
    (text, None)
}

fn split(text: &str, separator: char) -> Vec<&str> {
    let cuts = std::iter::successors(Some(cut(text, separator)), |(_, rest)| Some(cut((*rest)?, separator)));
    cuts.map(|(part, _)| part).collect()
}

fn unescape(text: &str) -> String {
    let mut letters = text.chars();
    std::iter::from_fn(|| letters.next().and_then(|letter| if letter == '\\' { letters.next() } else { Some(letter) }))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn assignments_mean_what_they_mean_to_helm() {
        for (text, expected) in [
            ("a.b=1,a.c=TRUE,d=null", json!({"a": {"b": 1, "c": true}, "d": null})),
            ("tag=1.10,zip=01234,none=,url=a=b", json!({"tag": "1.10", "zip": "01234", "none": "", "url": "a=b"})),
            (r"labels.a\.b/c=x\,y", json!({"labels": {"a.b/c": "x,y"}})),
            ("list={a,2},b=é", json!({"list": ["a", 2], "b": "é"})),
            ("hosts[1].name=a,hosts[1].ports[0]=80", json!({"hosts": [null, {"name": "a", "ports": [80]}]})),
        ] {
            let mut values = json!({});
            parse(text).unwrap().into_iter().for_each(|(path, value)| path.set(&mut values, value));
            assert_eq!(values, expected, "{text}");
        }
        for text in ["a", "a=1,b", "a,b=1", "a..b=1", "=1", "a[x]=1", "a[1001]=1", "a={1"] {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
