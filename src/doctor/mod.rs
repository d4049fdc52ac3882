//! Why a run is stuck: probes of the host and the cluster, and the causes that they show.
//! docs/troubleshooting.md lists the ids.

mod agent;
mod api;
mod blocked;
mod cluster;
mod examine;
mod host;
mod installed;
mod names;
mod preflight;
mod registries;
pub mod vigil;

use std::time::Duration;

use crate::checks::static_pods;
use crate::config::Settings;
use crate::diagnosis::Cause;
use crate::state::StateDir;
pub use examine::examine;
pub use preflight::preflight;

/// For every probe. They run side by side, so this also bounds `doctor` as a whole.
const DEADLINE: Duration = Duration::from_millis(3500);

/// What `doctor` finds, root causes first.
pub async fn diagnose(dir: &StateDir) -> Vec<Cause> {
    examine(dir, None).await.findings
}

/// Asks registries for the static pods' images. Only warnings: an image may be on the host.
pub async fn static_pod_images(settings: &Settings) -> Vec<Cause> {
    let pods = static_pods::StaticPods::read(&settings.assets().static_pods());
    let answers = registries::ask_registries(&pods.pods, &settings.images).await;
    answers.unwrap_or_default()
}
