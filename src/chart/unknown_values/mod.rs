//! Finding values whose keys a chart does not know. Helm ignores them without a word.
//!
//! Templates are programs, so this judges from their text, and says nothing where that leaves a doubt.

#[cfg(test)]
mod tests;
mod vocabulary;

use super::archive::Archive;
use crate::{manifest::Json, problem::clip};
use serde_json::Value;
use std::collections::HashSet;
use vocabulary::{Key, Vocabulary};

const MOST_WARNINGS: usize = 20;

#[derive(Debug)]
struct Unknown {
    path: Vec<String>,
    /// A key beside it that the chart knows.
    nearest: Option<String>,
}

pub fn warnings(chart: &Archive, given: &Value) -> Vec<String> {
    let unknown = find(&Vocabulary::of(chart, given), given);
    let mut lines = Vec::from_iter(unknown.iter().take(MOST_WARNINGS).map(|Unknown { path, nearest }| {
        let hint = nearest.as_ref().map(|nearest| format!("; did you mean {nearest}?")).unwrap_or_default();
        format!("the chart does not know the value {}{hint}", clip(&path.join("."), 200).escape_debug())
    }));
    let more = unknown.len() - lines.len();
    lines.extend((more > 0).then(|| format!("the chart does not know {more} more values")));
    lines
}

fn find(vocabulary: &Vocabulary, given: &Value) -> Vec<Unknown> {
    let mut nested = HashSet::new();
    given.fields().for_each(|(_, value)| collect_nested(value, &mut nested));
    let mut search = Search { vocabulary, nested, path: Vec::new(), found: Vec::new() };
    search.look_into(given, &vocabulary.top, false);
    search.found
}

fn collect_nested<'v>(value: &'v Value, nested: &mut HashSet<&'v Value>) {
    for child in value.items().iter().chain(value.fields().map(|(_, child)| child)) {
        if (child.is_object() || child.is_array()) && nested.insert(child) {
            collect_nested(child, nested);
        }
    }
}

struct Search<'s> {
    vocabulary: &'s Vocabulary,
    /// The maps and lists below the top level. A key at the top that repeats one holds it for YAML aliases.
    nested: HashSet<&'s Value>,
    path: Vec<String>,
    found: Vec<Unknown>,
}

impl Search<'_> {
    fn look_into(&mut self, given: &Value, known: &Key, is_in_whole: bool) {
        let Vocabulary { loose, loose_and_whole, .. } = self.vocabulary;
        // Below the top of a chart, its templates tell more than that it is handed on.
        let is_whole = !known.is_chart
            && (is_in_whole || known.is_whole || self.path.last().is_some_and(|name| loose_and_whole.contains(name)));
        // If no template names any of its defaults, a map is read in some other way.
        let is_read = |(name, child): (&String, &Key)| child.is_named || loose.contains(name);
        let is_free_form = is_whole || known.is_whole || !known.children.iter().any(is_read);
        // A null takes a value away, and the other keys are by custom holders of YAML anchors.
        let counts = |(name, value): &(&String, &Value)| {
            !value.is_null() && !["x-", ".", "_"].iter().any(|start| name.starts_with(start))
        };
        for (name, value) in given.fields().filter(counts) {
            self.path.push(name.clone());
            match known.children.get(name) {
                Some(child) => self.look_into(value, child, is_whole),
                None => {
                    let nearest = nearest(name, known);
                    let is_typo = nearest.is_some_and(|nearest| is_slip(name, nearest));
                    let holds_anchor = self.path.len() == 1 && self.nested.contains(value);
                    let doubts =
                        [is_free_form || holds_anchor, loose.contains(name)].into_iter().filter(|doubt| *doubt).count();
                    // A likely slip outweighs one reason to think that the key counts, but not two.
                    if doubts <= usize::from(is_typo) {
                        self.found.push(Unknown { path: self.path.clone(), nearest: nearest.cloned() });
                    }
                }
            }
            self.path.pop();
        }
    }
}

fn nearest<'k>(name: &str, known: &'k Key) -> Option<&'k String> {
    let name = clip(name, 64).to_lowercase();
    let likeness = |other: &String| strsim::normalized_damerau_levenshtein(&name, &clip(other, 64).to_lowercase());
    let alike = known.children.keys().map(|other| (likeness(other), other)).filter(|(likeness, _)| *likeness >= 0.5);
    alike.max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, other)| other)
}

/// Whether a key of a free-form map is more likely a slip of the hand than a name of the user's own, such as `server2`.
fn is_slip(name: &str, nearest: &str) -> bool {
    (5..64).contains(&nearest.len())
        && name.len() <= 64
        && name.bytes().all(|letter| letter.is_ascii_alphabetic())
        && nearest.bytes().all(|letter| letter.is_ascii_alphabetic())
        && strsim::osa_distance(name, nearest) == 1
}
