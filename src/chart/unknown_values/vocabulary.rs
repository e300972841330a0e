//! The keys that a chart knows, read from its defaults, its schema and the text of its templates.

use crate::{
    chart::{
        archive::{Archive, MAX_NESTING},
        values,
    },
    manifest::{
        Json,
        text::{
            json_text,
            limits::{Allowance, Meter},
        },
    },
};
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};

/// Functions that take the name of a key as a text.
const ACCESSORS: [&str; 5] = ["index", "get", "dig", "pluck", "pick"];
/// What a chart does with all its values if it shows them to its pods. Otherwise it only hands them to its own helpers.
const DUMPS: [&str; 5] = ["toYaml", "toJson", "deepCopy", "omit", "range"];
/// No chart's values are nested so deep, and each level takes stack.
const MAX_DEPTH: usize = 32;

#[derive(Default)]
pub struct Vocabulary {
    pub top: Key,
    /// Words that are keys somewhere, though the text does not tell where, as `port` in `$service.port`.
    pub loose: BTreeSet<String>,
    /// Those of them whose value is handed on whole.
    pub loose_and_whole: BTreeSet<String>,
}

#[derive(Default)]
pub struct Key {
    pub children: BTreeMap<String, Key>,
    /// A template spells out the path to it.
    pub is_named: bool,
    /// A template hands its value on, as to `toYaml` or `range`, so any key in it may count.
    pub is_whole: bool,
    /// It holds all the values of a chart or subchart.
    pub is_chart: bool,
}

impl Key {
    fn name<'p>(&mut self, path: impl IntoIterator<Item = &'p str>) -> &mut Self {
        path.into_iter().take(MAX_DEPTH).fold(self, |key, name| {
            let child = key.children.entry(name.into()).or_default();
            child.is_named = true;
            child
        })
    }

    fn add_defaults(&mut self, defaults: &Value) {
        defaults.fields().for_each(|(name, value)| self.children.entry(name.clone()).or_default().add_defaults(value));
    }

    fn absorb(&mut self, other: &Self) {
        self.is_named |= other.is_named;
        self.is_whole |= other.is_whole;
        self.is_chart |= other.is_chart;
        other.children.iter().for_each(|(name, child)| self.children.entry(name.clone()).or_default().absorb(child));
    }
}

impl Vocabulary {
    /// `given` are the user's values, whose texts a chart may treat as templates.
    pub fn of(chart: &Archive, given: &Value) -> Self {
        let (mut vocabulary, mut texts) = (Self::default(), BTreeSet::new());
        let mut top = vocabulary.read_chart(chart, 0, &Meter::new(Allowance::INSTALLATION));
        values::collect_leaves(given, &mut texts);
        texts.iter().for_each(|text| vocabulary.read_template(text, &mut top));
        Self { top, ..vocabulary }
    }

    fn read_chart(&mut self, chart: &Archive, nesting: usize, meter: &Meter) -> Key {
        let mut top = Key { is_chart: true, ..Key::default() };
        let defaults = chart.file("values.yaml").unwrap_or_default();
        // Helm names defaults that are broken.
        top.add_defaults(&values::parse(meter, "", defaults).unwrap_or_default());
        self.read_comments(&String::from_utf8_lossy(defaults));
        let schema = String::from_utf8_lossy(chart.file("values.schema.json").unwrap_or_default());
        self.read_schema(&json_text::parse(&schema).unwrap_or_default());
        chart.templates().for_each(|text| self.read_template(&text, &mut top));
        // Helm gives these to every chart, so one set of them often serves many.
        top.name(["global"]).is_whole = true;
        let description = chart.description();
        let dependencies = description["dependencies"].items();
        for dependency in dependencies {
            dependency["condition"].text().split(',').for_each(|path| _ = top.name(path.trim().split('.')));
            dependency["tags"].strings().for_each(|tag| _ = top.name(["tags", tag]));
        }
        for subchart in if nesting < MAX_NESTING { chart.subcharts() } else { Vec::new() } {
            let (description, known) = (subchart.description(), self.read_chart(&subchart, nesting + 1, meter));
            let name = description["name"].text();
            if description["type"] == "library" {
                top.absorb(&known);
            }
            let uses = Vec::from_iter(dependencies.iter().filter(|dependency| dependency["name"] == name));
            let aliases = uses.iter().map(|dependency| dependency["alias"].as_str().unwrap_or(name));
            aliases.chain(uses.is_empty().then_some(name)).for_each(|alias| top.name([alias]).absorb(&known));
            top.name(["global"]).absorb(&known.children["global"]);
        }
        top
    }

    /// Defaults often show a key that is not set as a comment.
    fn read_comments(&mut self, defaults: &str) {
        let comments = defaults.lines().filter_map(|line| line.trim_start().strip_prefix('#'));
        let keys = comments.filter_map(|comment| comment.trim_start_matches([' ', '#', '-']).split_once(':'));
        self.loose.extend(keys.map(|(key, _)| key.to_owned()));
    }

    fn read_schema(&mut self, schema: &Value) {
        self.loose.extend(schema["properties"].fields().map(|(name, _)| name.clone()));
        schema.items().iter().chain(schema.fields().map(|(_, part)| part)).for_each(|part| self.read_schema(part));
    }

    fn read_template(&mut self, text: &str, top: &mut Key) {
        for action in text.split("{{").skip(1).map(|rest| rest.split("}}").next().unwrap_or(rest)) {
            let is_in_word = |letter: char| letter.is_alphanumeric() || "_.$".contains(letter);
            let words = Vec::from_iter(action.split(|letter| !is_in_word(letter)).filter(|word| !word.is_empty()));
            let only_asks = matches!(words[..], ["if", ..] | ["else", "if", ..]);
            let has_any = |functions: &[&str]| words.iter().any(|word| functions.contains(word));
            for path in words.iter().map(|word| Vec::from_iter(word.split('.').skip(1))) {
                match path.iter().position(|name| *name == "Values") {
                    Some(start) if start + 1 == path.len() => top.is_whole |= has_any(&DUMPS),
                    Some(start) => top.name(path[start + 1..].iter().copied()).is_whole |= !only_asks,
                    None => self.note_loose(&path, !only_asks),
                }
            }
            for quoted in action.split('"').skip(1).step_by(2) {
                self.note_loose(&Vec::from_iter(quoted.split('.')), has_any(&ACCESSORS) && !only_asks);
                self.loose.insert(quoted.into());
            }
        }
    }

    fn note_loose(&mut self, path: &[&str], is_whole: bool) {
        self.loose.extend(path.iter().map(|name| name.to_string()));
        self.loose_and_whole.extend(path.last().filter(|_| is_whole).map(|name| name.to_string()));
    }
}
