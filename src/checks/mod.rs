//! Findings shared by `check`, `doctor` and `start`. docs/troubleshooting.md lists their ids.
//!
//! `preflight`, `preview` and `doctor` choose and order the checks. Each other file judges one
//! subject.

mod agent;
mod api;
mod blocked;
mod cluster;
mod doctor;
mod finding;
mod host;
mod images;
mod installed;
mod kubeconfig;
mod manifests;
mod names;
mod pem;
mod preflight;
mod preview;
mod screen;
mod static_pods;
mod tls;

use std::path::Path;
use std::time::Duration;

pub use doctor::examine;
pub use finding::{Finding, Report, Severity};
pub use preflight::preflight;
pub use preview::Preview;
pub use screen::render;

use crate::state::{Settings, StateDir};

/// For every probe. They run side by side, so this also bounds `doctor` as a whole.
const DEADLINE: Duration = Duration::from_millis(3500);

/// What `check` finds in an asset or manifest folder.
pub fn offline(path: &Path) -> Vec<Finding> {
    Preview::of(path, Default::default()).report.findings
}

/// What `doctor` finds, root causes first.
pub async fn diagnose(dir: &StateDir) -> Vec<Finding> {
    examine(dir, None).await.findings
}

/// Asks registries for the static pods' images. Only warnings: an image may be on the host.
pub async fn static_pod_images(settings: &Settings) -> Vec<Finding> {
    let pods = static_pods::StaticPods::read(&settings.assets().static_pods());
    let answers = images::ask_registries(&pods.pods, &settings.images).await;
    answers.unwrap_or_default()
}
