//! Taking an installation out: `survey` reads the cluster, `plan` decides, and `perform` acts on that plan.

mod perform;
mod plan;
pub mod snapshot;
mod survey;

pub use perform::perform;
pub use plan::UninstallPlan;
pub use survey::{Depth, assess, instances};

#[cfg(test)]
mod tests;
