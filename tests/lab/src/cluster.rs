//! A control plane on loopback.

use std::fs;
use std::net::Ipv4Addr;
use std::ops::Deref;
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use crate::api::Api;
use crate::audit::Request;
use crate::pki::{Authority, Identity, Subject};
use crate::ports::Port;
use crate::process::Daemon;
use crate::scratch::scratch;
use crate::servers::{ApiServer, Etcd, flag, program};

#[derive(Default)]
pub struct Options<'a> {
    /// More flags for the first kube-apiserver.
    pub api_flags: &'a [&'a str],
    /// Leave the API server down, until `cluster.api_server.start()`.
    pub api_down: bool,
}

/// A real etcd and kube-apiserver, which end when this is dropped or the process ends.
/// It can be shared in a `static`, and dereferences to an administrator's [`Api`].
pub struct Cluster {
    pub api_server: ApiServer,
    pub authority: Authority,
    etcd: Etcd,
    admin: Identity,
    port: Port,
    shared_flags: Vec<String>,
    folder: TempDir,
}

impl Cluster {
    pub fn start() -> Cluster {
        Cluster::start_with(Options::default())
    }

    pub fn start_with(options: Options) -> Cluster {
        Cluster::start_on(Port::reserve(), options)
    }

    /// For a client that knows only one port.
    pub fn start_on(port: Port, options: Options) -> Cluster {
        let folder = scratch();
        let etcd = Etcd::new(folder.path());
        let authority = Authority::new(&Subject::named("lab-ca"));
        let admin = authority.issue(&Subject::user("lab", "system:masters"));
        let (ca_file, _) = authority.identity.write(folder.path(), "ca");
        let tokens = authority.issue(&Subject::named("service-accounts"));
        let (token_certificate, token_key) = tokens.write(folder.path(), "service-accounts");
        let shared_flags = vec![
            flag("etcd-servers", etcd.url()),
            flag("client-ca-file", ca_file),
            flag("service-account-key-file", token_certificate),
            flag("service-account-signing-key-file", token_key),
        ];
        let api_server = ApiServer::new(
            folder.path().join("api"),
            (Ipv4Addr::LOCALHOST, port.number),
            &authority,
            &admin,
            joined(&shared_flags, options.api_flags),
        );
        let kubeconfig = authority.kubeconfig(api_server.url(), &admin);
        fs::write(folder.path().join("kubeconfig"), kubeconfig).expect("the kubeconfig");

        etcd.start();
        if !options.api_down {
            api_server.start();
        }
        Cluster {
            api_server,
            authority,
            etcd,
            admin,
            port,
            shared_flags,
            folder,
        }
    }

    pub fn port(&self) -> u16 {
        self.port.number
    }

    /// An administrator's kubeconfig file. Its requests are left out of the audit log.
    pub fn kubeconfig(&self) -> PathBuf {
        self.folder.path().join("kubeconfig")
    }

    /// The text of a kubeconfig for an administrator whom the audit log knows as `user`.
    pub fn kubeconfig_for(&self, user: &str) -> String {
        let identity = self.authority.issue(&Subject::user(user, "system:masters"));
        self.authority.kubeconfig(self.url(), &identity)
    }

    /// What `user` has asked the first API server, oldest first.
    pub fn requests_by(&self, user: &str) -> Vec<Request> {
        self.api_server.requests_by(user)
    }

    /// The real kubectl, pointed at this cluster.
    pub fn kubectl(&self) -> Command {
        let mut command = Command::new(program("kubectl"));
        command
            .env("KUBECONFIG", self.kubeconfig())
            .env("NO_PROXY", "*");
        command.arg(flag("cache-dir", self.folder.path().join("kubectl")));
        command
    }

    /// `kill -9` of etcd. Its data stays.
    pub fn kill_etcd(&self) {
        self.etcd.kill();
    }

    /// Starts etcd again and waits until it is healthy. One that runs is killed first.
    pub fn start_etcd(&self) {
        self.etcd.start();
    }

    /// Restarts etcd with an empty data folder, and the API server with it.
    pub fn lose_data(&self) {
        self.api_server.kill();
        self.etcd.kill();
        fs::remove_dir_all(self.folder.path().join("etcd")).expect("etcd's data folder");
        self.etcd.start();
        self.api_server.start();
    }

    /// Starts one more API server on the same etcd and port at another 127.0.0.x, as a master's.
    pub fn add_api_server(&self, address: Ipv4Addr, flags: &[&str]) -> ApiServer {
        assert!(address.is_loopback(), "{address} is not on loopback");
        let server = ApiServer::new(
            self.folder.path().join(address.to_string()),
            (address, self.port()),
            &self.authority,
            &self.admin,
            joined(&self.shared_flags, flags),
        );
        server.start();
        server
    }

    /// Starts a kube-controller-manager that only signs approved CSRs, until it is dropped.
    #[must_use]
    pub fn start_signer(&self) -> Daemon {
        let folder = self.folder.path();
        let mut command = Command::new(program("kube-controller-manager"));
        command.env("NO_PROXY", "*").args([
            flag("kubeconfig", self.kubeconfig()),
            flag("controllers", "csrsigning"),
            flag("cluster-signing-cert-file", folder.join("ca.crt")),
            flag("cluster-signing-key-file", folder.join("ca.key")),
            flag("leader-elect", "false"),
            flag("secure-port", "0"),
        ]);
        Daemon::spawn(command, &folder.join("signer.log"))
    }
}

impl Deref for Cluster {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api_server
    }
}

fn joined(shared: &[String], extra: &[&str]) -> Vec<String> {
    let extra = extra.iter().map(|flag| flag.to_string());
    shared.iter().cloned().chain(extra).collect()
}
