//! One cluster for all tests, and a user with one ConfigMap to apply.

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use lab::objects::{self, config_map, with};
use lab::{Cluster, Host, Run};
use serde_json::{Value, json};

pub const BINARY: &str = env!("CARGO_BIN_EXE_pilotlight");

pub static CLUSTER: LazyLock<Cluster> = LazyLock::new(Cluster::start);

pub struct Laptop {
    pub host: Host,
    pub object: Value,
}

impl Laptop {
    /// `name` keeps its object apart from those of other tests.
    pub fn new(name: &str) -> Laptop {
        let host = Host::without_cluster(BINARY);
        let object = config_map("default", name);
        host.write_manifest("object.yaml", &object);
        Laptop { host, object }
    }

    /// Replaces a file of the home folder in one step.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.host.root().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::rename(self.host.write("draft", content), &path).unwrap();
        path
    }

    /// Replaces the kubeconfig with one that leads to the shared cluster as `user`.
    pub fn log_in(&self, user: Value) -> PathBuf {
        let config = kubeconfig(cluster_entry(), user);
        self.write("kubeconfig", config.to_string())
    }

    /// With its home here, and no kubeconfig named.
    pub fn bare_apply(&self, flags: &[&str]) -> Command {
        let mut command = self.host.command(&["apply"]);
        command.arg(&self.host.manifests).args(flags);
        command
            .env("HOME", self.host.root())
            .env_remove("KUBECONFIG");
        command
    }

    pub fn apply(&self, flags: &[&str]) -> Run {
        let mut command = self.bare_apply(flags);
        command.arg("--kubeconfig=kubeconfig");
        Run::spawn(command)
    }

    #[track_caller]
    pub fn expect_stored(&self, run: &mut Run) {
        run.expect_exit(0);
        assert!(CLUSTER.has(&self.object));
        CLUSTER.delete(&self.object);
    }
}

pub fn kubeconfig(cluster: Value, user: Value) -> Value {
    json!({
        "current-context": "lab",
        "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "lab"}}],
        "clusters": [{"name": "lab", "cluster": cluster}],
        "users": [{"name": "lab", "user": user}],
    })
}

pub fn cluster_entry() -> Value {
    let authority = BASE64_STANDARD.encode(&CLUSTER.authority.identity.certificate);
    json!({"server": CLUSTER.url(), "certificate-authority-data": authority})
}

/// The token of a new service account that may do anything.
pub fn admin_token(name: &str) -> String {
    let account = objects::service_account("default", name);
    CLUSTER.create(&account);
    let binding = objects::object(
        "rbac.authorization.k8s.io/v1",
        "ClusterRoleBinding",
        "",
        name,
    );
    CLUSTER.create(&with(
        binding,
        json!({
            "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"},
            "subjects": [{"kind": "ServiceAccount", "namespace": "default", "name": name}],
        }),
    ));
    let path = format!("{}/token", objects::path_of(&account));
    let reply = CLUSTER.request("POST", &path, Some(&json!({"spec": {}})));
    reply.success()["status"]["token"].as_str().unwrap().into()
}
