//! What `recover` adds to the journal of a run.

use crate::report::{Event, Kind, Reporter};

/// The journal is a record and no precondition: a host without one can still be recovered.
pub fn journal(kind: Kind, message: &str) {
    Reporter::journal_only(&Event::new(kind, message));
}
