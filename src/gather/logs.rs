//! The journals, and the ends of the containers' logs.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::path::Path;

use futures_util::future::join_all;

use super::Bundle;
use crate::host::files::FileError;
use crate::host::pod_logs::{self, Line};
use crate::host::systemd;
use crate::state::State;

const UNITS: [&str; 11] = [
    "pilotlight.service",
    "pilotlight-extract.service",
    "pilotlight-kubeadm.service",
    "pilotlight-approve.service",
    "node-image-pull.service",
    "release-image.service",
    "bootkube.service",
    "approve-csr.service",
    "kubelet.service",
    "crio.service",
    "containerd.service",
];

/// Enough for the whole usage text that the API server prints around a bad flag.
const TAIL_BYTES: u64 = 128 << 10;
/// A container in a restart loop may only just have begun its latest log.
const RUNS: usize = 2;

/// A name and its text, or why that is missing.
type Journal<'a> = (&'a str, Result<String, String>);

pub async fn journals(state: &State) -> Vec<Journal<'_>> {
    let own = systemd::own_journal().await;
    if own.is_err() {
        return vec![("pilotlight", own)];
    }
    let units: BTreeSet<&str> = (UNITS.into_iter())
        .chain(state.agent.unit.as_deref())
        .collect();
    let of_unit = async |unit| (unit, systemd::unit_journal(unit).await);
    let mut journals = join_all(units.into_iter().map(of_unit)).await;
    journals.push(("pilotlight", own));
    journals
}

pub fn add_journals(bundle: &mut Bundle, journals: Vec<Journal>) {
    for (name, journal) in journals {
        match journal {
            Ok(text) if text.is_empty() => {}
            Ok(text) => bundle.add_log(&format!("journal/{name}.log"), &text),
            Err(cause) => bundle.gaps.push(format!("the journal: {cause}")),
        }
    }
}

pub fn add_containers(bundle: &mut Bundle, folder: &Path) {
    let containers = match pod_logs::list(folder) {
        Ok(containers) => containers,
        // No kubelet has started a container yet.
        Err(error) if error.kind() == ErrorKind::NotFound => return,
        Err(error) => {
            return bundle
                .gaps
                .push(FileError::on("list", folder)(error).to_string());
        }
    };
    for container in containers {
        for run in container.runs.iter().take(RUNS) {
            let path = run.path.strip_prefix(folder).unwrap_or(&run.path);
            match pod_logs::tail(&run.path, TAIL_BYTES) {
                Ok(lines) => {
                    let text: String = lines.iter().map(|line| dated(bundle, line)).collect();
                    bundle.add_log(&format!("containers/{}", path.display()), &text);
                }
                Err(error) => bundle
                    .gaps
                    .push(FileError::on("read", &run.path)(error).to_string()),
            }
        }
    }
}

/// Some secrets are known by how their line begins, so the time is added after the search.
fn dated(bundle: &mut Bundle, line: &Line) -> String {
    let text = bundle.redactor.hide_in_text(&line.text);
    match line.at {
        Some(time) => format!("{time:.3} {text}\n"),
        None => format!("{text}\n"),
    }
}
