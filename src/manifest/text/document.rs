//! One document of a YAML or JSON file, read within the limits.

use super::limits::{Excess, RESERVED_KEY, Size};
use crate::problem::Problem;
use serde::de::{Deserialize, DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};
use std::fmt;

/// A document and the line where it starts.
pub struct Document {
    pub line: u64,
    pub value: Value,
}

/// Why a file was not read to its end.
#[derive(Debug)]
pub struct Stop {
    pub cause: Cause,
    pub problem: Problem,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cause {
    /// The text is neither YAML nor JSON.
    Malformed,
    /// A document, or the file, is past a limit of its own.
    Oversized,
    /// The meter allows no more work.
    Exhausted,
    /// The visitor has refused a document.
    Refused,
}

impl Cause {
    pub fn because(self, problem: Problem) -> Stop {
        Stop { cause: self, problem }
    }
}

impl From<Stop> for Problem {
    fn from(stop: Stop) -> Self {
        stop.problem
    }
}

/// A `Value` that stops at the limits for one document while it is built, which `Value`'s own deserializer cannot do.
#[derive(Default)]
pub struct Bounded {
    pub value: Value,
    pub size: Size,
    /// The values under keys named `<<`, each counted once for every such key around it.
    pub merged: usize,
}

impl<'de> Deserialize<'de> for Bounded {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut document = Self::default();
        document.value = Builder { document: &mut document, depth: 0, merges: 0 }.deserialize(deserializer)?;
        Ok(document)
    }
}

struct Builder<'s> {
    /// Its counts so far.
    document: &'s mut Bounded,
    /// The maps and lists around this value.
    depth: usize,
    /// The keys named `<<` around this value.
    merges: usize,
}

impl Builder<'_> {
    fn count<E: Error>(&mut self, text: &str) -> Result<(), E> {
        self.document.merged += self.merges;
        self.document.size.values += 1;
        self.document.size.bytes += text.len();
        self.document.size.check_document().map_err(E::custom)
    }

    fn scalar<E: Error>(mut self, value: impl Into<Value>) -> Result<Value, E> {
        self.count("").map(|()| value.into())
    }

    fn enter<E: Error>(&mut self) -> Result<(), E> {
        self.depth += 1;
        self.document.size.depth = self.document.size.depth.max(self.depth);
        self.count("")
    }

    fn child(&mut self) -> Builder<'_> {
        Builder { document: self.document, depth: self.depth, merges: self.merges }
    }
}

impl<'de> DeserializeSeed<'de> for Builder<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Builder<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any valid JSON value")
    }

    fn visit_unit<E: Error>(self) -> Result<Value, E> {
        self.scalar(())
    }

    fn visit_bool<E: Error>(self, value: bool) -> Result<Value, E> {
        self.scalar(value)
    }

    fn visit_i64<E: Error>(self, value: i64) -> Result<Value, E> {
        self.scalar(value)
    }

    fn visit_u64<E: Error>(self, value: u64) -> Result<Value, E> {
        self.scalar(value)
    }

    fn visit_f64<E: Error>(self, value: f64) -> Result<Value, E> {
        self.scalar(value)
    }

    fn visit_str<E: Error>(mut self, text: &str) -> Result<Value, E> {
        self.count(text).map(|()| text.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut access: A) -> Result<Value, A::Error> {
        self.enter()?;
        let mut items = Vec::new();
        while let Some(item) = access.next_element_seed(self.child())? {
            items.push(item);
        }
        Ok(Value::Array(items))
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut access: A) -> Result<Value, A::Error> {
        self.enter()?;
        let mut map = Map::new();
        while let Some(key) = access.next_key::<String>()? {
            if key == RESERVED_KEY {
                return Err(A::Error::custom(Excess::ReservedKey));
            }
            self.count(&key)?;
            let mut child = self.child();
            child.merges += usize::from(key == "<<");
            map.insert(key, access.next_value_seed(child)?);
        }
        Ok(Value::Object(map))
    }
}
