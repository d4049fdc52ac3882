//! `check` and `doctor`: each fault is really produced, and must be named.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod agent;
mod check;
mod cluster;
mod credentials;
mod evidence;
mod host;
mod images;
mod network;
#[path = "../images/registry.rs"]
mod registry;
mod support;
