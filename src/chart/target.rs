//! The cluster that a chart is rendered for, and what has run there.

use super::{Sight, record::Reach};
use crate::cluster::Client;

#[derive(Clone)]
pub struct RenderTarget {
    /// Acts as the installation's account.
    pub client: Client,
    /// The label that the installation's own objects have.
    pub owner_label: String,
    pub history: History,
    /// `.Release.Revision`, unless Helm's record of the release has a higher one.
    pub number: u32,
    pub sight: Sight,
}

#[derive(Clone, Copy, PartialEq)]
pub enum History {
    /// No revision has been applied.
    None,
    /// Nor has one here, but Helm may have installed the release.
    Adopted(Reach),
    Applied,
}
