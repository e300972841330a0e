//! Finding out before a rollout that a query can tell nothing.

use super::query::{Answer, ask};
use crate::{
    api::Query,
    install::installation::Installation,
    problem::{Problem, Result},
};
use std::time::Duration;
use tokio::time::timeout;

const ANSWER_WITHIN: Duration = Duration::from_secs(5);

/// An error or silence is no refusal, since Prometheus may come with the revision.
pub async fn vet(installation: &Installation, (name, query): &(String, Query)) -> Result<()> {
    let answer = match &query.service {
        _ if is_bool_comparison(&query.query) => {
            Answer::Refused("with `bool` it returns a sample even if the comparison is false".into())
        }
        Some(_) => timeout(ANSWER_WITHIN, ask(installation, query)).await.unwrap_or(Answer::Empty),
        // A command that plans is not where Windlass is, and has no business with that address.
        None => Answer::Empty,
    };
    let Answer::Refused(why) = answer else { return Ok(()) };
    Err(Problem::invalid(format!("spec.checks: the query of {name} is refused: {why}")))
}

/// Whether all that filters a query's samples is one comparison with `bool`, which filters none.
fn is_bool_comparison(query: &str) -> bool {
    let (mut outermost, mut depth, mut closer, mut is_escaped) = (String::new(), 0, None, false);
    for letter in query.chars() {
        match (closer, letter) {
            (Some(end), _) if letter == end && !is_escaped => closer = None,
            (Some(_), _) => is_escaped = letter == '\\' && !is_escaped && matches!(closer, Some('"' | '\'')),
            (None, '"' | '\'' | '`') => closer = Some(letter),
            (None, '#') => closer = Some('\n'),
            (None, '(' | '{' | '[') => depth += 1,
            (None, ')' | '}' | ']') => depth -= 1,
            (None, _) if depth == 0 => outermost.push(letter),
            _ => {}
        }
    }
    let sides = Vec::from_iter(outermost.split(['<', '>', '=', '!']).filter(|side| !side.is_empty()));
    let has_filter = outermost.split_whitespace().any(|word| ["and", "unless"].contains(&word));
    matches!(sides[..], [_, right] if right.split_whitespace().next() == Some("bool")) && !has_filter
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bool_is_senseless_only_in_the_last_comparison() {
        for (query, expected) in [
            ("up > bool 3", true),
            (r#"sum(up{a="b)\""}) >= bool (1) # == 1"#, true),
            ("up > 3", false),
            ("sum(up == bool 1) > 2", false),
            ("up > bool 3 == 1", false),
            ("up > bool 0 and other", false),
            (r#"up{a="> bool 1"} # > bool 1"#, false),
        ] {
            assert_eq!(is_bool_comparison(query), expected, "{query}");
        }
    }
}
