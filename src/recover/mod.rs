//! On-host commands: where a run stands, putting it right, and packing the evidence.

mod command;
pub mod gather;
pub mod offer;
mod proposal;
mod reapply;
mod record;
mod redact;
pub mod screen;
pub mod status;
mod targets;

pub use proposal::{Action, Proposal};
