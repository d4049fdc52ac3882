//! What an API server would say of an object, worked out without one. No I/O.

mod lookup;
mod removed;

pub use lookup::{at, is_optional, prescribed, refusal, version};
pub use removed::Removed;
