//! Finding and running etcd and kube-apiserver.

use std::ffi::OsStr;
use std::fs;
use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{LazyLock, Mutex};
use std::time::Duration;

use crate::api::Api;
use crate::audit::{self, Request};
use crate::pki::{Authority, Identity, Subject};
use crate::ports::Port;
use crate::process::Daemon;

const ADVICE: &str = "install micromamba, or set KUBEBUILDER_ASSETS to a folder that holds etcd, \
    kube-apiserver, kube-controller-manager and kubectl";

static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/find-servers");
    let output = Command::new(script).stderr(Stdio::inherit()).output();
    let output = output.unwrap_or_else(|error| panic!("cannot run {script}: {error}"));
    assert!(output.status.success(), "no servers: {ADVICE}");
    PathBuf::from(String::from_utf8_lossy(&output.stdout).trim())
});

/// The path of a Kubernetes program such as `kubectl`, installed on first use.
pub fn program(name: &str) -> PathBuf {
    let path = FOLDER.join(name);
    assert!(path.exists(), "{} is missing: {ADVICE}", path.display());
    path
}

pub(crate) fn flag(name: &str, value: impl AsRef<OsStr>) -> String {
    format!("--{name}={}", value.as_ref().display())
}

pub(crate) struct Etcd {
    folder: PathBuf,
    client_port: Port,
    peer_port: Port,
    daemon: Mutex<Option<Daemon>>,
}

impl Etcd {
    pub fn new(folder: &Path) -> Etcd {
        Etcd {
            folder: folder.to_owned(),
            client_port: Port::reserve(),
            peer_port: Port::reserve(),
            daemon: Mutex::new(None),
        }
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.client_port.number)
    }

    pub fn start(&self) {
        self.kill();
        let peer = format!("http://127.0.0.1:{}", self.peer_port.number);
        let mut command = Command::new(program("etcd"));
        command.args([
            flag("data-dir", self.folder.join("etcd")),
            flag("listen-client-urls", self.url()),
            flag("advertise-client-urls", self.url()),
            flag("listen-peer-urls", &peer),
            flag("initial-advertise-peer-urls", &peer),
            flag("initial-cluster", format!("default={peer}")),
            // A lone member still sits out an election before it serves.
            flag("heartbeat-interval", "20"),
            flag("election-timeout", "100"),
        ]);
        // Keeps the API server's caches fresh. As a variable, since not every etcd has the flag.
        command.env("ETCD_EXPERIMENTAL_WATCH_PROGRESS_NOTIFY_INTERVAL", "1s");
        let mut daemon = Daemon::spawn(command, &self.folder.join("etcd.log"));
        daemon.wait_until(|| self.is_healthy().unwrap_or(false));
        *self.daemon.lock().unwrap() = Some(daemon);
    }

    pub fn kill(&self) {
        self.daemon.lock().unwrap().take();
    }

    fn is_healthy(&self) -> std::io::Result<bool> {
        let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, self.client_port.number))?;
        stream.set_read_timeout(Some(Duration::from_secs(5)))?;
        stream.write_all(b"GET /health HTTP/1.0\r\n\r\n")?;
        let mut reply = String::new();
        stream.read_to_string(&mut reply)?;
        Ok(reply.contains(r#""health":"true""#))
    }
}

/// One kube-apiserver. It dereferences to an administrator's [`Api`] for it.
pub struct ApiServer {
    api: Api,
    folder: PathBuf,
    flags: Vec<String>,
    daemon: Mutex<Option<Daemon>>,
}

impl ApiServer {
    /// Prepares a server whose files go in `folder`. Of two flags of one name, the later wins.
    pub(crate) fn new(
        folder: PathBuf,
        (address, port): (Ipv4Addr, u16),
        authority: &Authority,
        admin: &Identity,
        extra_flags: Vec<String>,
    ) -> ApiServer {
        fs::create_dir_all(&folder).expect("the server's folder");
        fs::write(folder.join("audit.yaml"), audit::POLICY).expect("the audit policy");
        let names = Subject::server(&["localhost", "127.0.0.1", &address.to_string()]);
        let (certificate, key) = authority.issue(&names).write(&folder, "serving");
        let mut flags = vec![
            flag("bind-address", address.to_string()),
            flag("advertise-address", address.to_string()),
            flag("secure-port", port.to_string()),
            flag("tls-cert-file", certificate),
            flag("tls-private-key-file", key),
            flag("cert-dir", &folder),
            flag("audit-policy-file", folder.join("audit.yaml")),
            flag("audit-log-path", folder.join("audit.log")),
            flag("audit-log-maxsize", "4096"),
            flag("authorization-mode", "Node,RBAC"),
            flag("allow-privileged", "true"),
            flag("service-account-issuer", "https://kubernetes.default.svc"),
            flag("service-cluster-ip-range", "10.96.0.0/16"),
            // Loopback is no valid endpoint for the `kubernetes` Service.
            flag("endpoint-reconciler-type", "none"),
            // Without this the server dials Service addresses, which would leave the machine.
            flag("enable-aggregator-routing", "true"),
        ];
        flags.extend(extra_flags);
        ApiServer {
            api: Api::new(&format!("https://{address}:{port}"), authority, admin),
            folder,
            flags,
            daemon: Mutex::new(None),
        }
    }

    /// Starts the server and waits until it is ready. One that runs is killed first.
    pub fn start(&self) {
        self.start_with(&[]);
    }

    /// As [`ApiServer::start`], with more flags for this run only.
    pub fn start_with(&self, flags: &[&str]) {
        self.kill();
        let mut command = Command::new(program("kube-apiserver"));
        command.args(&self.flags).args(flags).env("NO_PROXY", "*");
        let mut daemon = Daemon::spawn(command, &self.folder.join("kube-apiserver.log"));
        // The system namespaces are made a moment after the server calls itself ready.
        let paths = [
            "/readyz",
            "/api/v1/namespaces/default",
            "/api/v1/namespaces/kube-system",
        ];
        daemon.wait_until(|| {
            paths
                .iter()
                .all(|path| self.request("GET", path, None).is_success())
        });
        *self.daemon.lock().unwrap() = Some(daemon);
    }

    /// `kill -9`.
    pub fn kill(&self) {
        self.daemon.lock().unwrap().take();
    }

    /// What `user` has asked this server, oldest first.
    pub fn requests_by(&self, user: &str) -> Vec<Request> {
        audit::read(&self.folder.join("audit.log"), user)
    }
}

impl Deref for ApiServer {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}
