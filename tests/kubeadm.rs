//! `pilotlight kubeadm`. A script stands in for `init` and `join`, which would take over this
//! machine; tests/cluster runs the real ones.

#![allow(clippy::unwrap_used)]

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;

use lab::Run;
use serde_json::Value;

const BINARY: &str = env!("CARGO_BIN_EXE_pilotlight");

struct Host(tempfile::TempDir);

impl Host {
    fn new() -> Self {
        let host = Self(lab::scratch());
        host.write(
            "kubeadm.yaml",
            "kind: JoinConfiguration\nskipPhases: [own]\n",
        );
        host
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, text: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
    }

    fn text(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    /// Each call is noted in `calls`.
    fn install_kubeadm(&self, script: &str) {
        self.write(
            "new",
            &format!("#!/bin/sh\necho \"$*\" >>calls\n{script}\n"),
        );
        fs::set_permissions(self.path("new"), fs::Permissions::from_mode(0o755)).unwrap();
        fs::rename(self.path("new"), self.path("kubeadm")).unwrap();
    }

    fn pilotlight(&self, line: &str) -> Run {
        let mut command = Command::new(BINARY);
        command.current_dir(self.0.path());
        command.args(line.split(' ')).arg("--state-dir=state");
        Run::spawn(command)
    }

    fn run(&self, verb: &str) -> Run {
        let paths = "--kubeadm=./kubeadm --kubernetes-dir=etc --kubelet-dir=kubelet";
        self.pilotlight(&format!("kubeadm {verb} --config=kubeadm.yaml {paths}"))
    }

    fn status(&self) -> Value {
        self.pilotlight("status -o json").expect_exit(0).json()
    }

    fn wait_for_failure(&self, run: &mut Run, id: &str) {
        run.until(id, || self.text("state/kubeadm.json").contains(id));
        assert_eq!(self.status()["kubeadm"]["failure"]["id"], id);
    }
}

#[test]
fn a_failure_is_quoted_once_and_retried_until_it_ends() {
    let host = Host::new();
    let mut run = host.run("join");
    host.wait_for_failure(&mut run, "kubeadm-missing");
    host.run("join")
        .expect_exit(1)
        .assert_said(&["already running"]);

    host.install_kubeadm(
        "[ $2 = phase ] && exit; [ -e mended ] && exit\n\
         echo '[kubelet-start] Starting'\n\
         echo 'error: token abcdef.0123456789abcdef has expired' >&2; exit 1",
    );
    host.wait_for_failure(&mut run, "kubeadm-failed");
    let mut status = host.pilotlight("status");
    let words = ["kubeadm join: running, at kubelet-start", "has expired"];
    status.expect_exit(0).assert_said(&words);
    run.until("a retry", || host.text("calls").lines().count() >= 3);
    host.write("mended", "");
    run.expect_exit(0)
        .assert_said(&["No longer so: kubeadm join failed"]);

    assert_eq!(run.lines_with("kubeadm join failed: ").len(), 1);
    assert!(!(run.output() + &status.output()).contains("0123456789abcdef"));
    assert_eq!(host.status()["standing"], "finished");
    let calls = host.text("calls");
    assert_eq!(calls.matches("join phase preflight").count(), 1);
    assert!(calls.ends_with("join --skip-phases=own,preflight --config kubeadm.yaml\n"));

    host.run("join").expect_exit(0);
    assert_eq!(host.text("calls"), calls);
}

#[test]
fn nothing_is_touched_until_the_checks_pass() {
    let host = Host::new();
    host.write("etc/admin.conf", "");
    host.install_kubeadm("echo '\t[ERROR Port-6443]: Port 6443 is in use' >&2; exit 1");
    host.write("console", "");
    let mut run = host.run("init --console=console");
    host.wait_for_failure(&mut run, "kubeadm-failed");
    assert!(host.text("console").contains("Port 6443 is in use"));
    run.kill();

    assert_eq!(host.status()["standing"], "stopped");
    assert!(host.path("etc/admin.conf").exists());
    assert!(
        host.text("calls")
            .lines()
            .all(|call| call.starts_with("init phase preflight"))
    );
}

#[test]
fn the_real_kubeadm_gets_past_files_that_a_power_cut_has_torn() {
    let host = Host::new();
    let header = "apiVersion: kubeadm.k8s.io/v1beta4\nkind:";
    let config = format!(
        "{header} ClusterConfiguration\nkubernetesVersion: v1.99.0\ncertificatesDir: {}\n\
         encryptionAlgorithm: ECDSA-P256\n---\n\
         {header} InitConfiguration\nlocalAPIEndpoint: {{advertiseAddress: 192.0.2.1}}\n\
         nodeRegistration: {{name: a, criSocket: 'unix://{}'}}\n",
        host.path("etc/pki").display(),
        host.path("no-runtime").display(),
    );
    host.write("kubeadm.yaml", &config);
    let phase = format!("'{}' init phase", lab::program("kubeadm").display());
    host.install_kubeadm(&format!(
        "[ $2 = phase ] && exit\n{phase} certs all --config kubeadm.yaml &&\n\
         {phase} kubeconfig all --config kubeadm.yaml --kubeconfig-dir etc"
    ));
    host.run("init").expect_exit(0);
    let whole = [
        "etc/pki/ca.key",
        "etc/pki/etcd/server.key",
        "etc/super-admin.conf",
    ];
    let before = whole.map(|name| host.text(name));

    let cut = |name: &str, by: usize| {
        let text = host.text(name);
        host.write(name, &text[..text.len().saturating_sub(by)]);
    };
    cut("etc/pki/apiserver.crt", usize::MAX);
    cut("etc/pki/etcd/peer.key", 40);
    cut("etc/admin.conf", usize::MAX);
    cut("etc/scheduler.conf", 41);
    fs::remove_file(host.path("etc/pki/front-proxy-client.crt")).unwrap();
    fs::remove_dir_all(host.path("state")).unwrap();

    let mut run = host.run("init");
    run.expect_exit(0);
    assert_eq!(
        run.lines_with("left unfinished").len(),
        7,
        "{}",
        run.output()
    );
    assert_eq!(host.status()["kubeadm"]["failures"], 0);
    assert_eq!(whole.map(|name| host.text(name)), before);
}

#[test]
fn init_never_starts_a_second_cluster() {
    let cluster = lab::Cluster::start();
    let host = Host::new();
    host.install_kubeadm("");
    fs::copy(cluster.kubeconfig(), host.path("kubeconfig")).unwrap();
    let mut run = host.run("init --unless-running=kubeconfig");
    host.wait_for_failure(&mut run, "cluster-exists");
    assert_eq!(host.text("calls"), "");

    drop(cluster);
    run.expect_exit(0);
}

#[test]
fn a_retired_host_is_not_brought_back() {
    let host = Host::new();
    host.install_kubeadm("");
    host.write(
        "state/state.json",
        r#"{"version": 1, "phase": "tearing-down"}"#,
    );
    host.run("init")
        .expect_exit(3)
        .assert_said(&["is not run again"]);
    assert_eq!(host.text("calls"), "");
}
