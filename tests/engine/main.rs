//! Black-box tests of the manifest engine under pressure, and of what it says, on a real server.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod causes;
mod files;
mod generated;
mod pressure;
#[allow(dead_code)]
#[path = "../bootstrap/scene.rs"]
mod scene;
mod storing;
