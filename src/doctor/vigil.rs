//! The probes that a run makes by itself.

use std::convert::Infallible;

use crate::config::Settings;
use crate::report::Reporter;
use crate::state::Store;

pub async fn keep(_settings: &Settings, _store: &Store, _reporter: &Reporter) -> Infallible {
    std::future::pending().await
}

pub async fn before_teardown(_settings: &Settings, _store: &Store, _reporter: &Reporter) {}
