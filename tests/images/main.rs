//! `pilotlight extract` against a real registry on loopback.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod contents;
mod credentials;
mod faults;
mod host;
mod mirrors;
mod registry;
mod server;
mod tls;
