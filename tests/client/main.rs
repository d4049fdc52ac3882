//! How pilotlight finds a cluster, logs in and talks to it; and `apply` as one would use kubectl.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod certificates;
mod connection;
mod dry_run;
mod finding;
mod piping;
mod plugins;
mod renewal;
mod support;
