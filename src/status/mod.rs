//! Where a run stands, for a person who asks.

pub mod screen;
mod snapshot;

pub use snapshot::Snapshot;
