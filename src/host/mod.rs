//! The only code that touches the host: its files, processes, network settings and units.

pub mod files;
pub mod process;
pub mod proxy;
