//! What this host's files and sockets show: the assets, their copies, the disks and the API's port.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use http::Uri;

use super::installed::{self, InstalledFile};
use super::off_thread;
use super::run::RunFacts;
use crate::api::kubeconfig::Kubeconfig;
use crate::checks::Occasion::{self, Doctor, ManifestsRead, Stalled, Start};
use crate::checks::table::{Inputs, Scope};
use crate::checks::{Judged, Options};
use crate::config::Settings;
use crate::host::manifests::Manifests;
use crate::host::probes::{self, Disk, Listener, Process};
use crate::host::proxy;
use crate::host::view::View;
use crate::state::{State, StateDir};

const DATA_FOLDERS: [&str; 4] = [
    "/var/lib/etcd",
    "/var/lib/containers",
    "/var/lib/containerd",
    "/var/lib/kubelet",
];

/// Why the assets cannot be looked at.
pub enum OutOfReach {
    Unknown,
    /// This user may not read this kubeconfig.
    Forbidden(PathBuf),
    Missing(io::Error),
}

impl OutOfReach {
    pub fn of(settings: &Settings) -> Option<Self> {
        let kubeconfig = settings.assets().local_kubeconfig();
        if settings.asset_dir.as_os_str().is_empty() {
            Some(Self::Unknown)
        } else if probes::is_forbidden(&kubeconfig) {
            Some(Self::Forbidden(kubeconfig))
        } else {
            Self::missing(settings)
        }
    }

    pub fn missing(settings: &Settings) -> Option<Self> {
        settings.asset_dir.read_dir().err().map(Self::Missing)
    }
}

#[derive(Default)]
pub struct OnHost {
    /// What the checks of the assets say.
    pub assets: Vec<(&'static str, Judged)>,
    pub has_pods: bool,
    pub installed: Vec<InstalledFile>,
    /// One for each file system that the run and its control plane write to.
    pub disks: Vec<Result<Disk, (PathBuf, io::Error)>>,
    /// Looked up only where no API server is known to answer on it.
    pub port: Option<Port>,
}

impl OnHost {
    pub fn at_start(state: &State) -> Self {
        Self {
            disks: disks(&state.settings, None),
            ..Self::read(state, Start, Scope::All, &Manifests::default(), false)
        }
    }

    pub fn of_manifests(state: &State, manifests: &Manifests) -> Self {
        Self::read(state, ManifestsRead, Scope::All, manifests, false)
    }

    /// Of the assets, only the static pods are looked at while the API answers.
    pub async fn when_stalled(run: &RunFacts, dir: &StateDir, api_answers: bool) -> Self {
        let (state, folder) = (run.state.clone(), dir.path().to_path_buf());
        let scope = match !api_answers && run.state.is_lit() {
            true => Scope::All,
            false => Scope::PodsAlone,
        };
        let probe = move || Self {
            disks: disks(&state.settings, Some(&folder)),
            ..Self::read(&state, Stalled, scope, &Manifests::default(), true)
        };
        off_thread(probe).await
    }

    pub fn beside_kubeadm(run: &RunFacts, dir: &StateDir, has_pods: bool) -> Self {
        Self {
            disks: disks(&run.state.settings, Some(&dir.path())),
            has_pods,
            ..Self::default()
        }
    }

    pub fn for_doctor(run: &RunFacts, dir: &StateDir, has_assets: bool) -> Self {
        let mut host = Self::default();
        if has_assets {
            let mut roots = run.state.settings.assets().manifest_roots();
            roots.retain(|_| !run.is_finished());
            let (manifests, is_applying) =
                (Manifests::read(&roots), run.progress.objects.total > 0);
            host = Self::read(&run.state, Doctor, Scope::All, &manifests, is_applying);
        } else if run.no_state.is_some() {
            host.port = Port::of(&Uri::from_static("https://localhost:6443"));
        }
        host.disks = disks(&run.state.settings, Some(&dir.path()));
        host
    }

    fn read(
        state: &State,
        when: Occasion,
        scope: Scope,
        all: &Manifests,
        is_applying: bool,
    ) -> Self {
        let (settings, is_gone) = (&state.settings, state.plane().is_removing());
        let scope = if is_gone { Scope::AfterTeardown } else { scope };
        let options = Options {
            repair: settings.apply.repair,
            ..Options::default()
        };
        let mut inputs = Inputs::new(when, scope, settings, &options, View::Disk)
            .with_manifests(all, &state.skipped);
        inputs.is_applying = is_applying;
        let pods = &inputs.pods.pods;
        let mut bodies = pods.iter().map(|pod| String::from_utf8_lossy(&pod.body));
        let needs_port = match when {
            Start => state.installed.is_empty() && bodies.any(|pod| pod.contains("kube-apiserver")),
            Stalled => scope == Scope::All && !pods.is_empty(),
            _ => false,
        };
        Self {
            assets: inputs.check(),
            has_pods: when == Doctor && !pods.is_empty(),
            installed: installed::read(state),
            disks: Vec::new(),
            port: needs_port.then(|| local_port(settings)).flatten(),
        }
    }
}

fn disks(
    settings: &Settings,
    state_folder: Option<&Path>,
) -> Vec<Result<Disk, (PathBuf, io::Error)>> {
    let ours = [&*settings.pod_manifest_path, &settings.secrets_dir];
    let folders = state_folder
        .into_iter()
        .chain(ours)
        .chain(DATA_FOLDERS.map(Path::new));
    let mut seen = BTreeSet::new();
    let probe = |path: &Path| match probes::disk(path) {
        Ok(disk) => disk.filter(|disk| seen.insert(disk.device)).map(Ok),
        Err(error) => Some(Err((path.into(), error))),
    };
    folders.filter_map(probe).collect()
}

/// A port of this host on which something listens.
pub struct Port {
    pub number: u16,
    pub listener: Listener,
    pub processes: Vec<Process>,
}

impl Port {
    /// `None` if `server` is on another host, or nothing listens there.
    pub fn of(server: &Uri) -> Option<Self> {
        let number = server.port_u16().unwrap_or(443);
        // The port first: an API server that starts in between is then among the processes.
        if !proxy::is_loopback(proxy::host_of(server))
            || !probes::listening_ports().contains(&number)
        {
            return None;
        }
        let processes = probes::processes();
        let listener = probes::listener(number, &processes)?;
        Some(Self {
            number,
            listener,
            processes,
        })
    }
}

fn local_port(settings: &Settings) -> Option<Port> {
    let kubeconfig = Kubeconfig::load(&settings.assets().local_kubeconfig()).ok()?;
    Port::of(&kubeconfig.config.cluster_url)
}
