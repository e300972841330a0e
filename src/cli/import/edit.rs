//! Changing some values of a YAML document, and leaving the rest of its text as it is.

use crate::{
    cli::shell::output,
    manifest::{Json, text::yaml},
    problem::Result,
};
use serde_json::Value;
use yaml_edit::{Document, Mapping, Sequence, YamlFile, YamlNode};

/// `text` holds `old`. The result holds `new`: if an edit in place does not, as with aliases, it is written anew.
pub fn rewrite(text: &str, old: &Value, new: &Value) -> Result<String> {
    let holds_new = |edited: &String| documents("", edited).is_ok_and(|read| read == std::slice::from_ref(new));
    let edited = match in_place(&text.replace("\r\n", "\n"), old, new).filter(holds_new) {
        Some(edited) => edited,
        None => {
            output::warn("the installation could not be edited in place, so it is written anew, without its comments");
            yaml::write(new)?
        }
    };
    Ok(if text.contains("\r\n") { edited.replace('\n', "\r\n") } else { edited })
}

pub fn documents(label: &str, text: &str) -> Result<Vec<Value>> {
    let mut objects = Vec::new();
    yaml::each(label, text.as_bytes(), |document| {
        objects.push(document.value);
        Ok(())
    })?;
    Ok(objects)
}

fn in_place(text: &str, old: &Value, new: &Value) -> Option<String> {
    let file: YamlFile = text.parse().ok()?;
    edit_map(&file.documents().find_map(|document| document.as_mapping())?, old, new)?;
    Some(file.to_string())
}

fn edit_map(map: &Mapping, old: &Value, new: &Value) -> Option<()> {
    for (key, value) in new.fields().filter(|(key, value)| old.get(key) != Some(value)) {
        match map.get(key.as_str()).filter(|_| is_same_container(&old[key], value)) {
            Some(node) => edit(&node, &old[key], value)?,
            None => map.set(key.as_str(), node_of(value)?),
        }
    }
    old.fields().filter(|(key, _)| new.get(key).is_none()).try_for_each(|(key, _)| map.remove(key.as_str()).map(drop))
}

/// The items that differ lie together, between those that the lists begin and end with.
fn edit_list(list: &Sequence, old: &[Value], new: &[Value]) -> Option<()> {
    let same_end = old.iter().rev().zip(new.iter().rev()).take_while(|(a, b)| a == b).count();
    let (old, new) = (&old[..old.len() - same_end], &new[..new.len() - same_end]);
    for (index, value) in new.iter().enumerate().filter(|(index, value)| old.get(*index) != Some(value)) {
        match old.get(index) {
            Some(before) if is_same_container(before, value) => edit(&list.get(index)?, before, value)?,
            Some(_) => list.set(index, node_of(value)?).then_some(())?,
            None => list.insert(index, node_of(value)?),
        }
    }
    (new.len()..old.len()).try_for_each(|_| list.remove(new.len()).map(drop))
}

fn edit(node: &YamlNode, old: &Value, new: &Value) -> Option<()> {
    match new {
        Value::Array(items) => edit_list(node.as_sequence()?, old.items(), items),
        _ => edit_map(node.as_mapping()?, old, new),
    }
}

fn is_same_container(old: &Value, new: &Value) -> bool {
    old.is_object() && new.is_object() || old.is_array() && new.is_array()
}

/// JSON is YAML that fits any indentation, and in which no text is taken for a number.
fn node_of(value: &Value) -> Option<YamlNode> {
    format!("value: {value}").parse::<Document>().ok()?.get("value")
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn only_the_lines_of_changed_values_change() {
        let text = "# head\n---\nspec:\n  # why\n  version: 1.0.0 # now\n  sources:\n  - configMap:\n      name: a\n  # mine\n  - inline: []\n  timeout: 1m\n";
        let spec = |version: Option<&str>, names: &[&str]| {
            let sources = names.iter().map(|name| json!({"configMap": {"name": name}})).chain([json!({"inline": []})]);
            let mut object = json!({"spec": {"sources": Vec::from_iter(sources), "timeout": "1m"}});
            json_patch::merge(&mut object, &json!({"spec": {"version": version}}));
            object
        };
        let old = spec(Some("1.0.0"), &["a"]);
        let rewritten = |new: Value| rewrite(text, &old, &new).unwrap();
        assert_eq!(rewritten(spec(Some("1.10"), &["b"])), text.replace("1.0.0", "\"1.10\"").replace(": a", ": \"b\""));
        for new in [spec(None, &["a", "b", "c"]), spec(Some("2"), &[])] {
            let edited = rewritten(new);
            assert!(edited.starts_with("# head\n---\nspec:\n"), "{edited}");
            assert!(edited.ends_with("  - inline: []\n  timeout: 1m\n"), "{edited}");
        }
    }
}
