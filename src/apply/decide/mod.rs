//! What an object needs, from what is declared and what is live. Nothing here does I/O.

pub mod body;
pub mod change;
pub mod crd;
pub mod ownership;
pub mod patches;
pub mod removal;
#[cfg(test)]
mod tests;
pub mod volumes;
