//! The resources that this process looks after, as `--selector` names them.

use kube::core::{Expression, Selector, SelectorExt};
use std::collections::BTreeMap;

#[derive(Clone, Debug, Default)]
pub struct Shard(pub Selector);

impl Shard {
    pub fn has(&self, labels: &BTreeMap<String, String>) -> bool {
        self.0.matches(labels)
    }

    /// Reads a label selector as kubectl takes it.
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut depth = 0;
        let terms = text.split(|letter| {
            depth += i32::from(letter == '(') - i32::from(letter == ')');
            letter == ',' && depth == 0
        });
        terms
            .map(|term| {
                expression(term.trim()).ok_or_else(|| format!("{term:?} is not a label requirement such as shard=a"))
            })
            .collect::<Result<_, _>>()
            .map(Self)
    }
}

fn expression(term: &str) -> Option<Expression> {
    let word = |text: &str| {
        Some(text.trim().to_owned())
            .filter(|text| text.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_./".contains(letter)))
    };
    let key = |text: &str| word(text).filter(|key| !key.is_empty());
    let set =
        |text: &str| text.trim().strip_prefix('(')?.strip_suffix(')')?.split(',').map(word).collect::<Option<_>>();
    Some(if let Some((left, right)) = term.split_once(" notin ") {
        Expression::NotIn(key(left)?, set(right)?)
    } else if let Some((left, right)) = term.split_once(" in ") {
        Expression::In(key(left)?, set(right)?)
    } else if let Some((left, right)) = term.split_once("!=") {
        Expression::NotEqual(key(left)?, word(right)?)
    } else if let Some((left, right)) = term.split_once("==").or(term.split_once('=')) {
        Expression::Equal(key(left)?, word(right)?)
    } else if let Some(absent) = term.strip_prefix('!') {
        Expression::DoesNotExist(key(absent)?)
    } else {
        Expression::Exists(key(term)?)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn selectors_read_as_kubectl_reads_them() {
        let labels = BTreeMap::from([("shard".to_owned(), "a".to_owned())]);
        for (selector, selected) in [
            ("shard=a", true),
            ("shard!=a", false),
            ("shard in (a, b),!other", true),
            ("shard notin (a)", false),
            ("shard", true),
        ] {
            assert_eq!(Shard::parse(selector).unwrap().has(&labels), selected, "{selector}");
        }
        assert!(["", "a=b=c", "a in b"].iter().all(|selector| Shard::parse(selector).is_err()));
    }
}
