//! Bootstraps examples/assets on a real etcd and kube-apiserver: `demo PATH-TO-BINARY`.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

use std::path::Path;
use std::process::ExitCode;
use std::thread::sleep;
use std::time::Duration;

use lab::objects::{any_object, crd, node, object, readiness};
use lab::process::Process;
use lab::{Cluster, Host, until};

const ASSETS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/assets");
const MASTERS: [&str; 3] = ["master-0", "master-1", "master-2"];
/// Long enough to read a line.
const PAUSE: Duration = Duration::from_secs(1);

fn main() -> ExitCode {
    let Some(binary) = std::env::args_os().nth(1) else {
        eprintln!("usage: demo PATH-TO-BINARY");
        return ExitCode::from(2);
    };
    println!("Starting a real etcd and kube-apiserver on loopback.");
    let cluster = Cluster::start();
    let host = Host::new(binary, &cluster);
    host.copy(Path::new(ASSETS), ".");

    println!("The masters are simulated: this demo registers three Nodes and marks them Ready.");
    println!("It also plays the network operator, which brings a CRD of its own.\n");
    let flags = ["--masters=3", "--probe-masters=off"];
    println!(
        "$ pilotlight start --asset-dir examples/assets {}",
        flags.join(" ")
    );
    let mut agent = Process::spawn(host.start_command(&flags));

    let platform = object("demo.example.com/v1", "Platform", "", "cluster");
    let status = || cluster.live(&platform).unwrap_or_default()["status"].take();
    until("the Platform has a status", || {
        status().is_object() || agent.status().is_some()
    });
    if agent.status().is_none() {
        play_the_masters(&cluster);
    }
    if !lab::until_some("pilotlight exits", || agent.status()).success() {
        return ExitCode::FAILURE;
    }

    println!("\nmanifests/10-platform.yaml has `resourceGroup: \"\"`, which its CRD refuses.");
    println!("The status that the API server now holds:\n{:#}", status());
    let pods_left = host.pods.read_dir().unwrap().count();
    println!("Static pods left on the bootstrap host: {pods_left}");
    ExitCode::SUCCESS
}

fn play_the_masters(cluster: &Cluster) {
    let masters = MASTERS.map(|name| cluster.create(&node(name, "control-plane")));
    sleep(PAUSE);
    cluster.patch_status(&masters[0], readiness(true));
    cluster.create(&crd(
        "network.example.com",
        "AddressPool",
        any_object(),
        any_object(),
    ));
    for master in &masters[1..] {
        sleep(PAUSE);
        cluster.patch_status(master, readiness(true));
    }
}
