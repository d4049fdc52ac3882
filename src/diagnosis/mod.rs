//! What is wrong, as typed values, and the ledger that says each once. No I/O.

mod blocked;
mod cause;
mod fix;
mod ledger;
mod report;
mod subject;

pub use blocked::{Blocked, BlockedAs, Located};
pub use cause::{Cause, CauseId, Key, Severity, as_cause};
pub use fix::{Advice, Fix};
pub use ledger::{Ledger, News, Sighting, Source};
pub use report::{Report, merged};
pub use subject::Subject;
