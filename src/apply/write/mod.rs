//! Trying a decision as a dry run, and carrying it out.

pub mod contest;
pub mod dry_run;
pub mod execute;
pub mod trial;
