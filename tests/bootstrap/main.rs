//! Black-box tests of `start` and `apply` on a real API server.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod editing;
mod find_servers;
mod gates;
mod journal;
mod lifecycle;
mod order;
mod outcomes;
mod reading;
mod repair;
mod reporting;
mod resume;
mod retrying;
mod scene;
mod secrets;
mod teardown;
mod terminal;
