//! Keeping secret values, and all that a chart derives from them, out of what Windlass reports.
//!
//! A plan hides the fields that a render has shown to depend on one. Helm, the API server and pods all quote values in
//! their messages, so text is also filtered where it leaves.

use crate::{
    api::Plan,
    manifest::{Chart, Digest, ObjectId, SecretFields, leaves},
};
use base64::{Engine, engine::general_purpose::STANDARD};
use parking_lot::Mutex;
use serde_json::{Value, json};
use std::{borrow::Cow, collections::BTreeSet, sync::Arc};

pub const HIDDEN: &str = "(hidden)";
/// Starts what stands for a field while it is compared. A digest of the value and a bracket follow.
const STAND_IN: &str = "(hidden ";
/// Hiding anything shorter, such as `1` or `no`, would make every message unreadable.
pub const SHORTEST: usize = 4;

/// Puts a stand-in in place of all but the maps. `Secrets::unmark` makes those presentable.
pub fn conceal(value: &mut Value) {
    match value {
        Value::Object(map) => map.values_mut().for_each(conceal),
        _ => *value = stand_in(value).into(),
    }
}

fn stand_in(value: &Value) -> String {
    format!("{STAND_IN}{})", Digest::of(value))
}

/// What one installation has used.
#[derive(Clone, Default)]
pub struct Secrets(Arc<Mutex<Known>>);

#[derive(Default)]
struct Known {
    texts: BTreeSet<String>,
    fields: SecretFields,
}

impl Secrets {
    pub fn learn<'v>(&self, values: impl IntoIterator<Item = &'v String>) {
        let known = &mut self.0.lock().texts;
        for value in values {
            let quoted = json!(value).to_string();
            let forms = [value.as_str(), &quoted[1..quoted.len() - 1], &STANDARD.encode(value)].map(String::from);
            let lines = value.lines().map(|line| line.trim().to_owned());
            known.extend(forms.into_iter().chain(lines).filter(|form| form.len() >= SHORTEST));
        }
    }

    pub fn learn_from(&self, chart: &Chart) {
        self.learn(&chart.secrets);
        let fields = &mut self.0.lock().fields;
        fields.all |= chart.secret_fields.all;
        for (object, paths) in &chart.secret_fields.paths {
            fields.paths.entry(object.clone()).or_default().extend(paths.iter().cloned());
        }
    }

    /// Stops hiding the plain words, such as `true` or a name, that objects also have where no secret value has a say.
    pub fn forget_words_in(&self, objects: &[Value]) {
        let open = objects.iter().filter(|object| object["kind"] != "Secret");
        let open = String::from_iter(open.map(|object| self.mark(&ObjectId::of(object), object).to_string()));
        let is_word = |text: &str| text.len() < 12 && text.bytes().all(|letter| letter.is_ascii_lowercase());
        self.0.lock().texts.retain(|text| !is_word(text) || !open.contains(text));
    }

    /// The object with stand-ins for its secret fields, which differ if the values do. `unmark` makes them presentable.
    pub fn mark<'o>(&self, id: &ObjectId, object: &'o Value) -> Cow<'o, Value> {
        let (fields, mut marked) = (&self.0.lock().fields, Cow::Borrowed(object));
        let paths = fields.paths.get(&SecretFields::key(id));
        if fields.all || paths.is_some() {
            leaves::each(object, &mut |leaf| {
                if fields.all && !leaf.path.ends_with("].name") || paths.is_some_and(|paths| paths.contains(leaf.path))
                {
                    leaves::set(marked.to_mut(), leaf.pointer, &stand_in(leaf.value));
                }
            });
        }
        marked
    }

    pub fn unmark(&self, text: &str) -> String {
        let mut parts = text.split(STAND_IN);
        let first = self.hide(parts.next().unwrap_or_default());
        parts.fold(first, |shown, part| shown + HIDDEN + &self.hide(part.split_once(')').unwrap_or_default().1))
    }

    pub fn hide(&self, text: &str) -> String {
        let known = &self.0.lock().texts;
        let mut spans: Vec<(usize, usize)> = known
            .iter()
            .flat_map(|value| text.match_indices(value).map(|(start, found)| (start, start + found.len())))
            .collect();
        // A message may have been cut short in the middle of a value.
        for (cut, _) in text.match_indices("...") {
            let starts = known.iter().flat_map(|value| {
                let lengths = SHORTEST..value.len().min(cut + 1);
                lengths.filter(|length| text.as_bytes()[..cut].ends_with(&value.as_bytes()[..*length]))
            });
            spans.extend(starts.max().map(|length| (cut - length, cut)));
        }
        spans.sort_unstable();
        let (mut shown, mut done) = (String::new(), 0);
        for (start, end) in spans {
            if start >= done {
                shown.extend([&text[done..start], HIDDEN]);
            }
            done = done.max(end);
        }
        shown + &text[done..]
    }

    pub fn hide_in(&self, plan: &mut Plan) {
        let Plan { steps, permissions, findings, snapshot, .. } = plan;
        snapshot.iter_mut().flat_map(|snapshot| &mut snapshot.skipped).for_each(|why| *why = self.hide(why));
        let of_steps =
            steps.iter_mut().flat_map(|step| [&mut step.name, &mut step.namespace].into_iter().chain(&mut step.note));
        let of_findings = findings.iter_mut().flat_map(|finding| [&mut finding.object, &mut finding.message]);
        for text in of_steps.chain(of_findings).chain(&mut permissions.added).chain(&mut permissions.removed) {
            *text = self.hide(text);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_hidden_however_it_is_quoted() {
        let secrets = Secrets::default();
        secrets.learn(&["hunter2", "ter2000", "a\"b\\c", "first line\nsecond line\n", "idde"].map(String::from));
        for (text, expected) in [
            ("postgres://u:hunter2@db", "postgres://u:(hidden)@db"),
            ("hunter2000 and hunter2", "(hidden) and (hidden)"),
            ("aHVudGVyMg==", "(hidden)"),
            (r#"Invalid value: "a\"b\\c""#, r#"Invalid value: "(hidden)""#),
            ("near second line", "near (hidden)"),
            ("value: hunte...", "value: (hidden)..."),
            ("nothing...", "nothing..."),
        ] {
            assert_eq!(secrets.hide(text), expected);
        }
    }
}
