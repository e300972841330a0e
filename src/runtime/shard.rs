//! The resources that this process looks after, as `--selector` names them.

use crate::manifest::kinds::selector;
use kube::core::{Selector, SelectorExt};
use std::collections::BTreeMap;

#[derive(Clone, Debug, Default)]
pub struct Shard(pub Selector);

impl Shard {
    pub fn has(&self, labels: &BTreeMap<String, String>) -> bool {
        self.0.matches(labels)
    }

    pub fn parse(text: &str) -> Result<Self, String> {
        selector::parse(text).map(Self)
    }
}
