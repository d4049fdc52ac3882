//! The two clusters that the tests of approval share.

use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use lab::objects::{object, with};
use lab::process::Daemon;
use lab::{Cluster, Host, Run};
use serde_json::json;

use crate::kubelet::CSRS;

/// A cluster with a real signer. Tests run side by side on it, each with node names of its own.
pub fn signing() -> &'static Cluster {
    static SHARED: LazyLock<(Cluster, Daemon)> = LazyLock::new(|| {
        let cluster = open_to_requests();
        let signer = cluster.start_signer();
        (cluster, signer)
    });
    &SHARED.0
}

/// A cluster with no signer and no requests, for one test at a time.
pub fn exclusive() -> MutexGuard<'static, Cluster> {
    static SHARED: LazyLock<Mutex<Cluster>> = LazyLock::new(|| open_to_requests().into());
    let cluster = SHARED.lock().unwrap_or_else(PoisonError::into_inner);
    cluster.request("DELETE", CSRS, None).success();
    cluster
}

fn open_to_requests() -> Cluster {
    let cluster = Cluster::start();
    grant(
        &cluster,
        "system:node-bootstrapper",
        "Group",
        "system:authenticated",
    );
    let stranger = cluster.impersonate("stranger", &[]);
    lab::until("anyone may make requests", || {
        stranger.request("GET", CSRS, None).is_success()
    });
    cluster
}

pub fn grant(cluster: &Cluster, role: &str, kind: &str, name: &str) {
    let rbac = "rbac.authorization.k8s.io/v1";
    cluster.create(&with(
        object(rbac, "ClusterRoleBinding", "", &format!("{role}-{name}")),
        json!({
            "roleRef": {"kind": "ClusterRole", "name": role},
            "subjects": [{"kind": kind, "name": name}],
        }),
    ));
}

pub fn approve(host: &Host, flags: &[&str]) -> Run {
    let mut command = host.command(&["approve"]);
    command.env("KUBECONFIG", &host.kubeconfig).args(flags);
    Run::spawn(command)
}
