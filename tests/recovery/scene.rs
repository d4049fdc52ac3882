//! Hosts whose runs are stuck, on one shared cluster.

use std::process::Command;
use std::sync::LazyLock;

use lab::{Cluster, Host, Run, objects};
use serde_json::{Value, json};

pub const BINARY: &str = env!("CARGO_BIN_EXE_pilotlight");
pub const NO_GATES: &[&str] = &["--required-pods="];

pub static CLUSTER: LazyLock<Cluster> = LazyLock::new(Cluster::start);

/// A host with one static pod, `api.yaml`, and no manifests.
pub fn host() -> Host {
    let host = Host::new(BINARY, &CLUSTER);
    let containers = json!([{"name": "api", "image": "localhost/api:1"}]);
    let pod = objects::with(
        objects::object("v1", "Pod", "kube-system", "api"),
        json!({"spec": {"containers": containers}}),
    );
    host.write_static_pod("api.yaml", pod);
    host
}

/// The server rejects it, for the space in a key.
pub fn invalid(name: &str) -> Value {
    let data = json!({"data": {"bad key": "x"}});
    objects::with(objects::config_map("default", name), data)
}

/// A running agent that only `bad.yaml` keeps from finishing.
pub fn stuck(name: &str) -> (Host, Run) {
    let host = host();
    host.write_manifest("bad.yaml", invalid(name));
    let agent = start_until(&host, "rejected");
    (host, agent)
}

/// Starts the agent, and waits until nothing is left but objects with this outcome.
pub fn start_until(host: &Host, outcome: &str) -> Run {
    let mut agent = host.start(NO_GATES);
    agent.until(&format!("an object is {outcome}"), || {
        let objects = &host.state_file("progress.json")["objects"];
        objects[outcome].as_u64() > Some(0) && host.state_file("state.json")["phase"] == "finishing"
    });
    agent
}

pub fn finished() -> Host {
    let host = host();
    host.start(NO_GATES).expect_exit(0);
    host
}

#[track_caller]
pub fn run(host: &Host, args: &[&str], exit: i32) -> Run {
    let mut run = host.run(args);
    run.expect_exit(exit);
    run
}

#[track_caller]
pub fn recover(host: &Host, args: &[&str], exit: i32) -> Run {
    run(host, &[&["recover"], args].concat(), exit)
}

pub fn status(host: &Host) -> Value {
    run(host, &["status", "-o", "json"], 0).json()
}

/// Another program in the host's environment, with the binary's path in `$BINARY`.
pub fn wrapper(host: &Host, program: &str, args: &[&str]) -> Command {
    let mut command = Command::new(program);
    for (name, value) in host.command(&[]).get_envs() {
        match value {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }
    command.env("BINARY", BINARY).current_dir(host.root());
    command.args(args);
    command
}

/// Runs `recover ARGS` on a terminal, and types `answer`.
pub fn on_terminal(host: &Host, args: &str, answer: &str) -> Run {
    let script = format!(r#"(echo {answer}) | script -qec '"$BINARY" recover {args}' /dev/null"#);
    Run::spawn(wrapper(host, "sh", &["-c", &script]))
}

/// Only a path, which must stay whole, may make a line longer.
#[track_caller]
pub fn assert_fits(screen: &str) {
    for line in screen.lines().filter(|line| line.chars().count() > 80) {
        assert!(line.split_whitespace().count() <= 2, "too long: {line}");
    }
}
