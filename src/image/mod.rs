//! Images: references, registries, and copying programs out of layers.

mod digest;
mod reference;
pub mod registries;

pub use reference::{Reference, ReferenceError, UserImage, corrected};
