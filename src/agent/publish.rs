//! The run, as seen from afar.

use std::convert::Infallible;

use crate::config::Settings;
use crate::report::Reporter;
use crate::state::Store;

pub async fn keep_published(
    _settings: &Settings,
    _store: &Store,
    _reporter: &Reporter,
) -> Infallible {
    std::future::pending().await
}

/// The gates have held, and the temporary API server is about to go.
pub async fn before_teardown(_settings: &Settings, _store: &Store, _reporter: &Reporter) {}

pub async fn last_word(
    _settings: &Settings,
    _store: &Store,
    _reporter: &Reporter,
    _result: &Result<(), crate::failure::Failure>,
) {
}
