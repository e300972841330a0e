//! The limits on content, and the meter that applies them while content is read.
//!
//! Bytes alone do not bound memory: parsed, a map with one short key takes 650 bytes. So values are counted too. A value
//! is a map, a list, a key or a scalar.

use crate::{
    manifest::Json,
    problem::{Problem, Result},
};
use serde_json::Value;
use std::{cell::Cell, iter::Sum, ops::Add};
use tokio_util::sync::CancellationToken;

/// Maps and lists inside each other. Code that walks a value recurses this deep.
pub const MAX_DEPTH: usize = 120;
/// The same for an object in the cluster, which the API server lets nest 10,000 deep.
pub const MAX_STORED_DEPTH: usize = 250;
pub const MAX_OBJECT_VALUES: usize = 100_000;
/// More than an object, since a document may be a `List` of them.
pub const MAX_DOCUMENT_VALUES: usize = 150_000;
pub const MAX_DOCUMENT_BYTES: usize = 8 << 20;
/// The YAML parser takes over 1 KiB for a value under a merge key, and as much again for each further merge key around it.
pub const MAX_MERGED_VALUES: usize = 20_000;
/// The bytes of text, or the list items, that can be moved or searched in the time that one value takes to copy.
pub const BULK_PER_STEP: usize = 64;

/// serde_json parses the text under this key as JSON, outside all limits, whenever it reads the map.
pub(super) const RESERVED_KEY: &str = "$serde_json::private::RawValue";

/// A limit that one document or object exceeds.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum Excess {
    #[error("nested more than {MAX_DEPTH} levels deep, the limit")]
    Depth,
    #[error("more than {MAX_OBJECT_VALUES} values, the limit for one object")]
    ObjectValues,
    #[error("more than {MAX_DOCUMENT_VALUES} values, the limit for one document")]
    DocumentValues,
    #[error("more than {} MiB of text, the limit for one document", MAX_DOCUMENT_BYTES >> 20)]
    DocumentBytes,
    #[error("more than {MAX_MERGED_VALUES} values under merge keys, the limit for one document")]
    MergedValues,
    #[error("the key {RESERVED_KEY} is reserved")]
    ReservedKey,
}

impl From<Excess> for Problem {
    fn from(excess: Excess) -> Self {
        Self::invalid(excess.to_string())
    }
}

/// How large a parsed value is.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Size {
    pub values: usize,
    /// The length of its keys and strings.
    pub bytes: usize,
    pub depth: usize,
}

impl Size {
    pub fn of(value: &Value) -> Self {
        let inside: Self = match value {
            Value::Array(items) => items.iter().map(Self::of).sum(),
            Value::Object(map) => map.iter().map(|(key, child)| Self::scalar(key) + Self::of(child)).sum(),
            scalar => return Self::scalar(scalar.text()),
        };
        Self { depth: 1 + inside.depth, ..inside + Self::scalar("") }
    }

    pub fn scalar(text: &str) -> Self {
        Self { values: 1, bytes: text.len(), depth: 0 }
    }

    /// The work of copying it, counted in values.
    pub fn steps(self) -> usize {
        self.values + self.bytes / BULK_PER_STEP
    }

    pub fn check_document(self) -> Result<(), Excess> {
        match self {
            _ if self.depth > MAX_DEPTH => Err(Excess::Depth),
            _ if self.values > MAX_DOCUMENT_VALUES => Err(Excess::DocumentValues),
            _ if self.bytes > MAX_DOCUMENT_BYTES => Err(Excess::DocumentBytes),
            _ => Ok(()),
        }
    }
}

/// The size of two values side by side.
impl Add for Size {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { values: self.values + other.values, bytes: self.bytes + other.bytes, depth: self.depth.max(other.depth) }
    }
}

impl Sum for Size {
    fn sum<I: Iterator<Item = Self>>(sizes: I) -> Self {
        sizes.fold(Self::default(), Add::add)
    }
}

/// Refuses an object that is too large or too deep to be parsed again.
pub fn check_object(object: &Value) -> Result<Size, Excess> {
    let size = Size::of(object);
    if size.values > MAX_OBJECT_VALUES {
        return Err(Excess::ObjectValues);
    }
    size.check_document()?;
    if has_reserved_key(object) { Err(Excess::ReservedKey) } else { Ok(size) }
}

fn has_reserved_key(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(has_reserved_key),
        Value::Object(map) => map.contains_key(RESERVED_KEY) || map.values().any(has_reserved_key),
        _ => false,
    }
}

/// How much all the documents of an installation or a catalog may take together.
#[derive(Clone, Copy, Debug)]
pub struct Allowance {
    /// Values read, where an alias counts as what it stands for.
    pub values: usize,
    /// The text of all objects, at any stage of rendering.
    pub bytes: usize,
    /// Targets compared, operations applied, and values that these copy or move.
    pub patch_steps: usize,
}

impl Allowance {
    pub const INSTALLATION: Self = Self { values: 1_000_000, bytes: 32 << 20, patch_steps: 2_000_000 };
    pub const VALUES: Self = Self { values: MAX_DOCUMENT_VALUES, bytes: 0, patch_steps: 0 };
    pub const KUSTOMIZATION: Self = Self { values: 20_000, bytes: 0, patch_steps: 0 };
    pub const CATALOG: Self = Self { values: 100_000_000, bytes: 0, patch_steps: 0 };
}

/// Counts work against an allowance, and stops work whose result nobody waits for.
pub struct Meter {
    allowance: Allowance,
    values: Cell<usize>,
    patch_steps: Cell<usize>,
    exhausted: Cell<bool>,
    cancellation: CancellationToken,
}

impl Meter {
    pub fn new(allowance: Allowance) -> Self {
        Self::cancellable(allowance, CancellationToken::new())
    }

    pub fn cancellable(allowance: Allowance, cancellation: CancellationToken) -> Self {
        Self { allowance, values: Cell::new(0), patch_steps: Cell::new(0), exhausted: Cell::new(false), cancellation }
    }

    /// Whether work was refused for its allowance, so that a larger one might do.
    pub fn is_exhausted(&self) -> bool {
        self.exhausted.get()
    }

    pub fn values_left(&self) -> usize {
        self.allowance.values.saturating_sub(self.values.get())
    }

    pub fn count_values(&self, values: usize) -> Result<()> {
        self.values.update(|counted| counted + values);
        let limit = self.allowance.values;
        self.check(self.values.get(), limit, || format!("more than {limit} values in all documents, the limit"))
    }

    pub fn count_patch_steps(&self, steps: usize) -> Result<()> {
        self.patch_steps.update(|counted| counted + steps);
        let limit = self.allowance.patch_steps;
        self.check(self.patch_steps.get(), limit, || format!("the patches take more than {limit} steps, the limit"))
    }

    /// `bytes` is the text of all the objects so far.
    pub fn check_bytes(&self, bytes: usize) -> Result<()> {
        let limit = self.allowance.bytes;
        self.check(bytes, limit, || format!("the rendered objects take more than {} MiB, the limit", limit >> 20))
    }

    fn check(&self, used: usize, limit: usize, message: impl FnOnce() -> String) -> Result<()> {
        if self.cancellation.is_cancelled() {
            return Err(Problem::progressing("the work was cancelled"));
        }
        if used > limit {
            self.exhausted.set(true);
            return Err(Problem::invalid(message()));
        }
        Ok(())
    }
}
