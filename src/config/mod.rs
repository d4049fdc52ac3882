//! Settings and their defaults.

mod settings;
pub mod values;

pub use settings::*;
