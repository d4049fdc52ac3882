//! What is wrong, as typed values. No I/O.

mod cause;

pub use cause::{Cause, Report, Severity, merged};
