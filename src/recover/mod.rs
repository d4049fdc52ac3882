//! On-host commands: where a run stands, putting it right, and packing the evidence.

mod command;
pub mod gather;
pub mod offer;
mod proposal;
mod reapply;
mod redact;
pub mod screen;
pub mod status;
mod targets;

pub use proposal::{Action, Proposal};

use crate::failure::Failure;
use crate::state::StateDir;

fn never_started(dir: &StateDir) -> Failure {
    Failure::failed(format!("no run is recorded in {}", dir.path().display())).with_fix(
        "if the agent uses another folder, give --state-dir;\n\
         to see why it has not started, run: pilotlight doctor",
    )
}
