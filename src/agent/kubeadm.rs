//! What kubeadm has to say.

use std::convert::Infallible;

use crate::config::Settings;
use crate::report::Reporter;
use crate::state::Store;

pub async fn follow(_settings: &Settings, _store: &Store, _reporter: &Reporter) -> Infallible {
    std::future::pending().await
}
