//! What waiting costs, and how soon the agent acts when the wait is over.

use std::fs;
use std::path::Path;
use std::thread::sleep;
use std::time::Duration;

use jiff::Timestamp;
use lab::objects::{any_object, config_map, namespace, node, readiness, widget, widget_crd};
use lab::{Cluster, Host, Run};

const IDLE: Duration = Duration::from_secs(20);
const SETTLE: Duration = Duration::from_secs(2);
/// The unit of CPU time in /proc.
const TICKS_PER_SECOND: f64 = 100.0;

pub struct Wait {
    pub requests_per_second: f64,
    pub percent_of_a_core: f64,
    pub crd_milliseconds: f64,
    pub master_milliseconds: f64,
}

/// One `start` that waits for a CRD, a namespace and the last of three masters.
pub fn observe(binary: &Path) -> Wait {
    eprintln!("waiting: pilotlight");
    let cluster = Cluster::start();
    let host = Host::new(binary, &cluster);
    host.write_manifest("widget.yaml", widget("example.com", "w"));
    host.write_manifest("late.yaml", config_map("later", "late"));
    let masters = ["m0", "m1", "m2"].map(|name| cluster.create(&node(name, "master")));
    for master in &masters[..2] {
        cluster.patch_status(master, readiness(true));
    }
    let mut run = host.start(&["--masters=3", "--probe-masters=off"]);
    run.wait_for_output("widget.yaml");
    sleep(SETTLE);

    let requests = || cluster.requests_by(&host.user);
    let (requests_before, cpu_before) = (requests().len(), cpu_seconds(&run));
    sleep(IDLE);
    let (sent, cpu) = (
        requests().len() - requests_before,
        cpu_seconds(&run) - cpu_before,
    );

    // The clock starts before the cause is sent, so the server's share counts against the agent.
    let crd_sent = Timestamp::now();
    cluster
        .try_create(&widget_crd("example.com", any_object()))
        .success();
    sleep(SETTLE);
    cluster.create(&namespace("later"));
    sleep(SETTLE);
    let master_sent = Timestamp::now();
    cluster.patch_status(&masters[2], readiness(true));
    run.expect_exit(0);

    let requests = requests();
    let milliseconds_until_create = |resource: &str, cause: Timestamp| {
        let create = requests
            .iter()
            .find(|request| request.resource == resource && request.code == 201);
        let arrival: Timestamp = create
            .expect("the audit log has the create")
            .received
            .parse()
            .unwrap();
        arrival.duration_since(cause).as_secs_f64() * 1000.0
    };
    Wait {
        requests_per_second: sent as f64 / IDLE.as_secs_f64(),
        percent_of_a_core: 100.0 * cpu / IDLE.as_secs_f64(),
        crd_milliseconds: milliseconds_until_create("widgets", crd_sent),
        master_milliseconds: milliseconds_until_create("events", master_sent),
    }
}

fn cpu_seconds(run: &Run) -> f64 {
    let stat = fs::read_to_string(format!("/proc/{}/stat", run.id())).unwrap();
    let (_, after_name) = stat.rsplit_once(')').unwrap();
    let user_and_system = after_name.split_whitespace().skip(11).take(2);
    user_and_system
        .map(|ticks| ticks.parse::<f64>().unwrap())
        .sum::<f64>()
        / TICKS_PER_SECOND
}
