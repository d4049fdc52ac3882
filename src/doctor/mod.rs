//! The one examination, for `doctor`, for `start`, for a run that gets no further and beside kubeadm.
//!
//! `probes` gathers facts, as many as the occasion allows, and `rules` turns them into causes.

pub mod installer;
mod probes;
mod rules;
pub mod when_stalled;

use std::path::Path;

use crate::cause::{Cause, Report};
use crate::checks::Occasion;
use crate::config::Settings;
use crate::host::manifests::Manifests;
use crate::state::{State, StateDir};
use probes::run::RunFacts;
use probes::{Facts, Prober};

/// What `doctor` reports. `asset_dir` stands in for the one that the state records.
pub async fn examine(dir: &StateDir, asset_dir: Option<&Path>) -> Report {
    let run = RunFacts::read(dir, asset_dir);
    rules::judge(&Prober::new(dir).probe(run, Occasion::Doctor).await)
}

/// What `doctor` finds, root causes first.
pub async fn diagnose(dir: &StateDir) -> Vec<Cause> {
    examine(dir, None).await.findings
}

/// What a host finds while kubeadm is at work, each cause with how long it must last to be said.
pub async fn beside_kubeadm(dir: &StateDir) -> Vec<crate::kubeadm::Finding> {
    let causes = rules::judge(&Facts::beside_kubeadm(dir).await).findings;
    let timed = |cause| rules::unasked::grace_beside_kubeadm(&cause).map(|grace| (cause, grace));
    causes.into_iter().filter_map(timed).collect()
}

/// What `start` finds before it touches the host, and without the network. What stops it is first.
pub fn preflight(state: &State) -> Vec<Cause> {
    let mut causes = rules::judge(&Facts::at_start(state)).findings;
    causes.sort_by_key(|cause| !cause.stops_start);
    causes
}

/// What `start` finds in the manifests that the server will not. None of it stops the run.
pub fn in_manifests(state: &State, manifests: &Manifests) -> Vec<Cause> {
    rules::judge(&Facts::of_manifests(state, manifests)).findings
}

/// Asks registries for the static pods' images. Only warnings: an image may be on the host.
pub async fn static_pod_images(settings: &Settings) -> Vec<Cause> {
    rules::images::unavailable(&probes::registries::ask(settings).await).unwrap_or_default()
}
