//! A pretend bootstrap host: every folder that the binary touches, inside a temporary one.

use std::fmt::Display;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::Value;
use tempfile::TempDir;

use crate::cluster::Cluster;
use crate::pki::Subject;
use crate::run::Run;
use crate::scratch::scratch;
use crate::servers::flag;

/// Variables through which the caller's own session would change what the binary does.
const INHERITED: [&str; 7] = [
    "PILOTLIGHT_",
    "KUBECONFIG",
    "NOTIFY_SOCKET",
    "WATCHDOG_",
    "JOURNAL_STREAM",
    "HTTP_PROXY",
    "HTTPS_PROXY",
];

pub struct Host {
    pub binary: PathBuf,
    /// The name under which this host's requests stand in the audit log.
    pub user: String,
    pub assets: PathBuf,
    /// `manifests/` in the asset folder.
    pub manifests: PathBuf,
    /// `auth/kubeconfig-loopback` in the asset folder.
    pub kubeconfig: PathBuf,
    /// Where the kubelet would look for static pods.
    pub pods: PathBuf,
    pub secrets: PathBuf,
    pub state: PathBuf,
    pub logs: PathBuf,
    root: TempDir,
}

impl Host {
    /// A host whose assets hold kubeconfigs for `cluster`, a few certificates, and no manifests.
    pub fn new(binary: impl AsRef<Path>, cluster: &Cluster) -> Host {
        let host = Host::without_cluster(binary);
        host.connect(&cluster.kubeconfig_for(&host.user));
        host.write("tls/ca.crt", &cluster.authority.identity.certificate);
        let serving = cluster.authority.issue(&Subject::server(&["localhost"]));
        serving.write(&host.assets.join("tls"), "serving");
        host
    }

    /// A host whose asset folders are empty.
    pub fn without_cluster(binary: impl AsRef<Path>) -> Host {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let root = scratch();
        let inside = |name| root.path().join(name);
        let host = Host {
            binary: std::path::absolute(binary).expect("the binary's path"),
            user: format!("host-{}", COUNT.fetch_add(1, Ordering::Relaxed)),
            assets: inside("assets"),
            manifests: inside("assets/manifests"),
            kubeconfig: inside("assets/auth/kubeconfig-loopback"),
            pods: inside("kubernetes/manifests"),
            secrets: inside("kubernetes/bootstrap-secrets"),
            state: inside("state"),
            logs: inside("logs"),
            root,
        };
        for folder in ["auth", "tls", "manifests", "bootstrap-manifests"] {
            fs::create_dir_all(host.assets.join(folder)).expect("an asset folder");
        }
        fs::create_dir_all(&host.pods).expect("the static pod folder");
        host
    }

    /// Makes `kubeconfig` the text of both kubeconfigs of the asset folder.
    pub fn connect(&self, kubeconfig: &str) {
        self.write("auth/kubeconfig-loopback", kubeconfig);
        self.write("auth/kubeconfig", kubeconfig);
    }

    /// The folder that holds all the others.
    pub fn root(&self) -> &Path {
        self.root.path()
    }

    /// Writes a file at `path` below the asset folder.
    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.assets.join(path);
        fs::create_dir_all(path.parent().expect("a parent")).expect("the folder is made");
        fs::write(&path, content).expect("the file is written");
        path
    }

    /// Writes text or a JSON value to `manifests/NAME`.
    pub fn write_manifest(&self, name: &str, content: impl Display) -> PathBuf {
        self.write(&format!("manifests/{name}"), content.to_string())
    }

    /// Writes text or a JSON value to `bootstrap-manifests/NAME`, and returns where `start` puts it.
    pub fn write_static_pod(&self, name: &str, content: impl Display) -> PathBuf {
        self.write(&format!("bootstrap-manifests/{name}"), content.to_string());
        self.pods.join(name)
    }

    /// Copies all that is in `source` to `path` below the asset folder.
    pub fn copy(&self, source: &Path, path: &str) {
        let entries = fs::read_dir(source);
        let entries = entries.unwrap_or_else(|error| panic!("{}: {error}", source.display()));
        for entry in entries.flatten() {
            let target = format!("{path}/{}", entry.file_name().display());
            if entry.path().is_dir() {
                self.copy(&entry.path(), &target);
            } else {
                self.write(&target, fs::read(entry.path()).expect("the file is read"));
            }
        }
    }

    /// The binary with `args`, and this host's state and log folders in its environment.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(&self.binary);
        for (name, _) in std::env::vars_os() {
            let upper = name.to_string_lossy().to_uppercase();
            if INHERITED.iter().any(|prefix| upper.starts_with(prefix)) {
                command.env_remove(name);
            }
        }
        command
            .env("STATE_DIRECTORY", &self.state)
            .env("LOGS_DIRECTORY", &self.logs);
        command.current_dir(self.root()).args(args);
        command
    }

    /// `start` on this host's folders. With `--required-pods=` among `flags` it needs no master.
    pub fn start_command(&self, flags: &[&str]) -> Command {
        let mut command = self.command(&["start"]);
        command.args([
            flag("asset-dir", &self.assets),
            flag("pod-manifest-path", &self.pods),
            flag("secrets-dir", &self.secrets),
        ]);
        command.args(flags);
        command
    }

    /// `apply` of this host's manifests.
    pub fn apply_command(&self, flags: &[&str]) -> Command {
        let mut command = self.command(&["apply"]);
        command
            .arg(&self.manifests)
            .arg(flag("kubeconfig", &self.kubeconfig))
            .args(flags);
        command
    }

    pub fn run(&self, args: &[&str]) -> Run {
        Run::spawn(self.command(args))
    }

    pub fn start(&self, flags: &[&str]) -> Run {
        Run::spawn(self.start_command(flags))
    }

    pub fn apply(&self, flags: &[&str]) -> Run {
        Run::spawn(self.apply_command(flags))
    }

    /// A JSON file of the state folder, such as `state.json`; null while there is none.
    pub fn state_file(&self, name: &str) -> Value {
        match fs::read(self.state.join(name)) {
            Ok(bytes) => serde_json::from_slice(&bytes).expect("a state file is whole JSON"),
            Err(_) => Value::Null,
        }
    }
}
