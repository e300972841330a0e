//! Label selectors as kubectl takes them.

use kube::core::{Expression, Selector};

pub fn parse(text: &str) -> Result<Selector, String> {
    let mut depth = 0;
    let terms = text.split(|letter| {
        depth += i32::from(letter == '(') - i32::from(letter == ')');
        letter == ',' && depth == 0
    });
    terms
        .map(|term| {
            expression(term.trim()).ok_or_else(|| format!("{term:?} is not a label requirement such as app=web"))
        })
        .collect()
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
    use kube::core::SelectorExt;
    use std::collections::BTreeMap;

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
            assert_eq!(parse(selector).unwrap().matches(&labels), selected, "{selector}");
        }
        assert!(["", "a=b=c", "a in b"].iter().all(|selector| parse(selector).is_err()));
    }
}
