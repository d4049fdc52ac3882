use lab::process::Signal;
use lab::{Host, objects};
use serde_json::json;

use crate::scene::*;

#[test]
fn a_stuck_run_shows_each_cause_once_with_its_objects() {
    let host = host();
    host.write_manifest("good.yaml", objects::config_map("default", "status-good"));
    host.write_manifest("bad.yaml", invalid("status-bad"));
    let widgets = ["a", "b", "c"].map(|name| objects::widget("status.test", name));
    host.write_manifest("widgets.yaml", objects::documents(&widgets));
    let mut agent = host.start(&["--required-pods=kube-system/never", "--masters=0"]);
    agent.until("all objects were tried", || {
        let progress = host.state_file("progress.json");
        let objects = &progress["objects"];
        let counts = ["done", "rejected", "waiting"].map(|outcome| objects[outcome].as_u64());
        counts == [1, 1, 3].map(Some) && progress["gates"].to_string().contains("never")
    });

    let screen = run(&host, &["status"], 0);
    screen.assert_said(&[
        &format!("running as process {}", agent.id()),
        "1 of 5 objects done",
        "NOT met",
        "Rejected  ConfigMap/status-bad (manifests/bad.yaml:1)",
        "Waiting   Widget/a",
        "and 1 more",
        "pilotlight doctor",
    ]);
    assert_fits(&screen.stdout());
    run(&host, &["status", "--all"], 0).assert_said(&["Widget/c"]);

    let status = status(&host);
    assert_eq!(status["version"], 1);
    assert_eq!(status["standing"], "running");
    assert_eq!(status["phase"], "applying");
    assert_eq!(status["blocked"].as_array().unwrap().len(), 2);
}

#[test]
fn a_dead_agent_is_named_with_its_reason() {
    let (host, mut agent) = stuck("status-dead");
    agent.kill();
    let screen = run(&host, &["status"], 0);
    screen.assert_said(&["Stopped in phase", "left no reason", "pilotlight recover"]);
    assert_eq!(status(&host)["agent"]["alive"], false);

    let mut agent = host.start(NO_GATES);
    agent.wait_for_output("status-dead");
    agent.signal(Signal::SIGTERM);
    agent.wait();
    run(&host, &["status"], 0).assert_said(&["NOT running: stopped by SIGTERM"]);
}

#[test]
fn a_finished_run_shows_its_repairs_from_the_state_alone() {
    let host = host();
    let mode = json!({"type": "string", "enum": ["On", "Off"], "default": "On"});
    let schema =
        json!({"type": "object", "properties": {"mode": mode, "note": {"type": "string"}}});
    host.write_manifest("crd.yaml", objects::widget_crd("repairs.test", schema));
    let widget = objects::widget("repairs.test", "w");
    let status = json!({"status": {"mode": "", "note": "x"}});
    host.write_manifest("w.yaml", objects::with(widget, status));
    host.start(NO_GATES).expect_exit(0);

    std::fs::remove_dir_all(&host.assets).unwrap();
    let screen = run(&host, &["status"], 0);
    screen.assert_said(&["Finished: handed off", "Repaired  Widget/w: status.mode"]);
    assert!(!screen.stdout().contains("Next"));
}

#[test]
fn watching_ends_with_the_run() {
    let (host, mut agent) = stuck("status-watch");
    let mut watch = host.run(&["status", "--watch"]);
    watch.wait_for_output("Rejected");
    host.write_manifest("bad.yaml", objects::config_map("default", "status-watch"));
    agent.expect_exit(0);
    watch.expect_exit(0).assert_said(&["Finished: handed off"]);
}

#[test]
fn a_host_with_no_run_says_so_and_is_left_untouched() {
    let host = Host::without_cluster(BINARY);
    for args in [&["status"][..], &["recover", "teardown", "--yes"]] {
        run(&host, args, 1).assert_said(&["no run is recorded", "--state-dir"]);
    }
    assert!(!host.state.exists());
}

#[test]
fn help_fits_and_has_examples() {
    let host = Host::without_cluster(BINARY);
    for args in [
        &["status"][..],
        &["recover"],
        &["recover", "skip"],
        &["gather"],
    ] {
        let mut command = host.command(args);
        command.arg("--help").env("COLUMNS", "80");
        let mut help = lab::Run::spawn(command);
        help.expect_exit(0).assert_said(&["Examples:"]);
        assert_fits(&help.stdout());
    }
}
