//! The host itself: disks, the API's port, the kubelet and the container runtime.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use http::Uri;

use super::DEADLINE;
use crate::diagnosis::{Cause, Severity};
use crate::host::probes::{self, Disk, Port, Process, Unit};
use crate::host::proxy;
use crate::text::{self, shell_word};

const KUBELET: &str = "kubelet.service";
const RUNTIME_UNITS: [&str; 3] = ["crio.service", "containerd.service", "cri-docker.service"];
const RUNTIME_SOCKETS: [&str; 3] = ["crio.sock", "containerd.sock", "cri-dockerd.sock"];

/// One finding for each file system under these paths that is full or nearly so.
pub fn disks(paths: &[&Path]) -> Vec<Cause> {
    let mut seen = BTreeSet::new();
    let check = |path: &&Path| match probes::disk(path) {
        Ok(disk) => shortage(&disk.filter(|disk| seen.insert(disk.device))?),
        Err(error) => {
            let subject = format!("the space under {}", path.display());
            Some(Cause::unchecked("disk-unchecked", subject).because(text::root_cause(&error)))
        }
    };
    paths.iter().filter_map(check).collect()
}

fn shortage(disk: &Disk) -> Option<Cause> {
    // Both a share and an amount, so that neither a small disk nor a large one is misjudged.
    let has_under =
        |percent: u64, bytes: u64| disk.free_bytes < bytes.min(disk.total_bytes / 100 * percent);
    let (severity, id, state) = if disk.is_out_of_inodes {
        (Severity::Error, "disk-full", "has no inodes left")
    } else if has_under(1, 100_000_000) {
        (Severity::Error, "disk-full", "is full")
    } else if has_under(5, 1_000_000_000) {
        (Severity::Warning, "disk-low", "is nearly full")
    } else {
        return None;
    };
    let folder = disk.folder.display();
    let (free, total) = (text::size(disk.free_bytes), text::size(disk.total_bytes));
    let measure = if disk.is_out_of_inodes {
        "--inodes"
    } else {
        "-h"
    };
    let finding = Cause::new(
        severity,
        id,
        format!("the disk that holds {folder} {state}"),
    )
    .because(format!("{free} of {total} is free"))
    .with_fix(format!(
        "free some space; to see what takes it, run: du -x -d2 {measure} \"$(stat -c %m {})\"",
        shell_word(folder)
    ));
    Some(finding)
}

/// A program other than an API server on the port of `server`, if that is on this host.
pub fn foreign_listener(server: &Uri) -> Option<Cause> {
    let port = server.port_u16().unwrap_or(443);
    if !proxy::is_loopback(proxy::host_of(server)) {
        return None;
    }
    let Port::Taken(Some(Process { id, name })) = probes::port(port) else {
        return None;
    };
    if ["kube-apiserver", "hyperkube"].contains(&name.as_str()) {
        return None;
    }
    let finding = Cause::error("port-taken", format!("another program holds port {port}"))
        .because(format!(
            "{name} (process {id}) listens where the API server must"
        ))
        .with_fix(format!(
            "stop it; to find its unit, run: systemctl status {id}"
        ));
    Some(finding)
}

/// What the host shows of the two programs that run static pods.
pub struct Services {
    units: Vec<Unit>,
    kubelet: Option<Process>,
    listeners: std::io::Result<Vec<PathBuf>>,
}

impl Services {
    pub async fn probe() -> Self {
        let names = [&[KUBELET][..], &RUNTIME_UNITS].concat();
        let is_kubelet = |process: &Process| {
            // A process that has ended and not been collected has no arguments.
            process.name == "kubelet" && !process.arguments().is_empty()
        };
        Self {
            kubelet: probes::processes().find(is_kubelet),
            listeners: probes::unix_listeners(),
            units: probes::units(&names, DEADLINE).await,
        }
    }

    pub fn runtime(&self, severity: Severity) -> Option<Cause> {
        let Ok(listeners) = &self.listeners else {
            let finding = Cause::unchecked("runtime-unchecked", "the container runtime");
            return Some(finding.because("/proc/net/unix cannot be read"));
        };
        // By file name, since /var/run and /run are two ways to one socket.
        let endpoint = self.runtime_endpoint();
        let sockets = match &endpoint {
            Some(endpoint) => vec![endpoint.rsplit('/').next().unwrap_or_default()],
            None => RUNTIME_SOCKETS.to_vec(),
        };
        let is_served = |name: &&str| listeners.iter().any(|path| path.ends_with(name));
        if sockets.iter().any(is_served) {
            return None;
        }
        let finding = Cause::new(severity, "runtime-down", "the container runtime is down")
            .because(format!("nothing listens on {}", sockets.join(", ")));
        let unit = self.units.iter().find(|unit| unit.name != KUBELET);
        Some(with_cure(finding, unit, "start CRI-O or containerd"))
    }

    pub fn kubelet(&self, severity: Severity) -> Option<Cause> {
        let unit = self.units.iter().find(|unit| unit.name == KUBELET);
        if self.kubelet.is_some() || unit.is_some_and(|unit| unit.detail == "running") {
            return None;
        }
        let summary = "the kubelet is not running, so no static pod starts";
        let finding =
            Cause::new(severity, "kubelet-down", summary).because("no process is called kubelet");
        Some(with_cure(finding, unit, "install a kubelet, and start it"))
    }

    /// A kubelet exits when it finds no runtime, and systemd keeps trying it again.
    pub fn kubelet_is_restarting(&self) -> bool {
        let mut units = self.units.iter();
        units.any(|unit| unit.name == KUBELET && unit.state == "activating")
    }

    fn runtime_endpoint(&self) -> Option<String> {
        let arguments = self.kubelet.as_ref()?.arguments().join("=");
        let (_, rest) = arguments.split_once("--container-runtime-endpoint=")?;
        rest.split('=').next().map(String::from)
    }
}

fn with_cure(finding: Cause, unit: Option<&Unit>, without_unit: &str) -> Cause {
    let Some(Unit {
        name,
        state,
        detail,
    }) = unit
    else {
        return finding.with_fix(without_unit);
    };
    let fix =
        format!("run: systemctl restart {name}\nif it stops again, run: journalctl -eu {name}");
    let evidence = format!("{name} is {state} ({detail})");
    finding.because(evidence).with_fix(fix)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_disk_is_short_only_by_both_share_and_amount() {
        const GB: u64 = 1_000_000_000;
        let cases = [
            (100 * GB, 50 * GB, false, None),
            (1000 * GB, 5 * GB, false, None),
            (1_000_000, 900_000, false, None),
            (100 * GB, GB / 2, false, Some("disk-low")),
            (100 * GB, GB / 20, false, Some("disk-full")),
            (100 * GB, 50 * GB, true, Some("disk-full")),
        ];
        for (total_bytes, free_bytes, is_out_of_inodes, id) in cases {
            let disk = Disk {
                folder: "/var".into(),
                device: 0,
                total_bytes,
                free_bytes,
                is_out_of_inodes,
            };
            assert_eq!(
                shortage(&disk).map(|found| found.id).as_deref(),
                id,
                "{free_bytes}"
            );
        }
    }
}
