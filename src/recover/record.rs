//! The record of a run: what its state says, and what is added to its journal.

use crate::failure::Failure;
use crate::report::{Event, Kind, Reporter};
use crate::state::{State, StateDir};

/// The journal is a record and no precondition: a host without one can still be recovered.
pub fn journal(kind: Kind, message: &str) {
    Reporter::journal_only(&Event::new(kind, message));
}

pub fn read(dir: &StateDir) -> Result<State, Failure> {
    dir.read()?.ok_or_else(|| never_started(dir))
}

fn never_started(dir: &StateDir) -> Failure {
    Failure::failed(format!("no run is recorded in {}", dir.path().display())).with_fix(
        "if the agent uses another folder, give --state-dir;\n\
         to see why it has not started, run: pilotlight doctor",
    )
}
