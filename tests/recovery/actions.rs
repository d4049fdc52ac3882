//! Each action takes a stuck run to its end.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use lab::{Run, objects};
use serde_json::json;

use crate::scene::*;

#[test]
fn skipping_a_file_lets_a_running_agent_finish() {
    let (host, mut agent) = stuck("skip-file");
    recover(&host, &["skip", "bad.yaml", "--yes"], 0);
    agent.expect_exit(0);
    run(&host, &["status"], 0).assert_said(&["Skipped   manifests/bad.yaml", "1 skipped"]);
}

#[test]
fn a_skipped_object_comes_back_with_undo() {
    let host = host();
    let widget = objects::widget("undo.test", "w");
    host.write_manifest("w.yaml", &widget);
    host.write_manifest("bad.yaml", invalid("undo"));
    let mut agent = start_until(&host, "waiting");
    let skipped = || host.state_file("progress.json")["objects"]["skipped"].clone();

    recover(&host, &["skip", "widget/w", "-y"], 0);
    assert_eq!(status(&host)["skipped"], json!(["Widget.undo.test/w"]));
    agent.until("it is skipped", || skipped() == 1);
    recover(&host, &["skip", "widget/w", "-y"], 0).assert_said(&["Nothing to do"]);
    recover(&host, &["skip", "--undo", "Widget/w", "-y"], 0);
    agent.until("it is back", || skipped() == 0);

    recover(&host, &["skip", "configmap/default/undo", "-y"], 0);
    CLUSTER.create(&objects::widget_crd("undo.test", objects::any_object()));
    agent.expect_exit(0);
    assert!(CLUSTER.has(&widget));
}

#[test]
fn a_vanished_file_can_be_skipped() {
    let (host, mut agent) = stuck("skip-vanished");
    fs::remove_file(host.manifests.join("bad.yaml")).unwrap();
    recover(&host, &["skip", "assets/manifests/bad.yaml", "--yes"], 0);
    agent.expect_exit(0);
}

#[test]
fn without_an_agent_the_printed_command_resumes_the_run() {
    let (host, mut agent) = stuck("skip-dead");
    agent.kill();
    let skip = recover(&host, &["skip", "bad.yaml", "--yes"], 0).stdout();
    let command = skip.lines().last().unwrap();
    Run::spawn(wrapper(&host, "sh", &["-c", command])).expect_exit(0);
    assert_eq!(status(&host)["standing"], "finished");
}

#[test]
fn retry_tries_a_rejected_object_again() {
    let host = host();
    let service = |name| {
        let spec = json!({"type": "NodePort", "ports": [{"port": 80, "nodePort": 30123}]});
        objects::with(
            objects::object("v1", "Service", "default", name),
            json!({"spec": spec}),
        )
    };
    CLUSTER.create(&service("squatter"));
    host.write_manifest("service.yaml", service("retried"));
    let mut agent = start_until(&host, "rejected");

    // No watch tells the agent that the port is free.
    CLUSTER.delete(&service("squatter"));
    let report = recover(&host, &["retry", "--yes", "-o", "json"], 0).json();
    assert_eq!(report["performed"], true);
    agent.expect_exit(0);
    assert!(
        agent.lines_with("After 1m").is_empty(),
        "it sat out its pause"
    );
    assert!(CLUSTER.has(&service("retried")));
}

/// A test cannot give the host's systemd a unit, so a script stands in for `systemctl`.
#[test]
fn retry_asks_systemd_to_start_the_unit_of_a_dead_agent() {
    let (host, mut agent) = stuck("retry-unit");
    agent.kill();
    let mut state = host.state_file("state.json");
    state["agent"]["unit"] = "pilotlight-test.service".into();
    fs::write(host.state.join("state.json"), state.to_string()).unwrap();
    let retry_with = |script: &str| {
        let systemctl = host.root().join("systemctl");
        fs::write(&systemctl, format!("#!/bin/sh\n{script}\n")).unwrap();
        fs::set_permissions(&systemctl, fs::Permissions::from_mode(0o755)).unwrap();
        let mut command = host.command(&["recover", "retry", "--yes"]);
        command.env("PATH", host.root());
        Run::spawn(command)
    };

    retry_with(r#"echo "$@" >asked"#).expect_exit(0);
    let asked = fs::read_to_string(host.root().join("asked")).unwrap();
    assert_eq!(asked, "start --no-block -- pilotlight-test.service\n");
    let mut refused = retry_with("echo Unit is masked. >&2; exit 1");
    refused
        .expect_exit(1)
        .assert_said(&["Unit is masked.", "systemctl status"]);
}

#[test]
fn restart_restores_what_the_control_plane_needs() {
    let host = host();
    let gate = objects::pod("kube-system", "restored");
    let mut agent = host.start(&["--required-pods=kube-system/restored", "--masters=0"]);
    agent.until("it applies", || {
        host.state_file("state.json")["phase"] == "applying"
    });
    let (pod, key) = (host.pods.join("api.yaml"), host.secrets.join("serving.key"));
    let originals = [&pod, &key].map(|path| fs::read(path).unwrap());
    recover(&host, &["restart", "--yes"], 0).assert_said(&["Nothing to do"]);

    fs::remove_file(&pod).unwrap();
    fs::write(&key, "damaged").unwrap();
    recover(&host, &["restart", "--yes"], 0).assert_said(&["api.yaml", "serving.key"]);
    assert_eq!([&pod, &key].map(|path| fs::read(path).unwrap()), originals);
    assert_eq!(key.metadata().unwrap().permissions().mode() & 0o777, 0o600);

    CLUSTER.try_create(&objects::service_account("kube-system", "default"));
    CLUSTER.create(&gate);
    CLUSTER.patch_status(&gate, objects::pod_status(true));
    agent.expect_exit(0);
    assert!(!pod.exists());
}

#[test]
fn after_hand_off_restart_needs_force() {
    let host = finished();
    let pod = host.pods.join("api.yaml");
    recover(&host, &["retry", "--yes"], 0).assert_said(&["Nothing to do"]);
    recover(&host, &["restart", "--yes"], 3).assert_said(&["--force"]);
    assert!(!pod.exists());
    recover(&host, &["restart", "--force", "--yes"], 0);
    assert!(pod.exists());
    recover(&host, &["teardown", "--yes"], 0);
    assert!(!pod.exists());
}

#[test]
fn teardown_ends_the_run_and_leaves_other_pods() {
    for is_running in [true, false] {
        let (host, mut agent) = stuck("teardown");
        let foreign = host.pods.join("etcd.yaml");
        fs::write(&foreign, "not ours").unwrap();
        if !is_running {
            agent.kill();
        }
        recover(&host, &["teardown", "--yes"], 0);
        agent.wait();
        assert!(foreign.exists() && !host.pods.join("api.yaml").exists());
        assert!(!host.secrets.join("serving.key").exists());
        run(&host, &["status"], 0).assert_said(&["Torn down", "1 object missing"]);
    }
}

#[test]
fn bare_recover_offers_a_restart_and_never_a_skip() {
    let (host, _agent) = stuck("bare");
    let pod = host.pods.join("api.yaml");
    fs::remove_file(&pod).unwrap();
    let offer = recover(&host, &["--dry-run", "-o", "json"], 0).json();
    assert_eq!(offer["action"], "restart");
    assert!(!pod.exists());

    recover(&host, &["--yes"], 0).assert_said(&["recover skip"]);
    assert!(pod.exists());
    assert_eq!(
        recover(&host, &["--yes", "-o", "json"], 0).json()["action"],
        "retry"
    );
    assert_eq!(status(&host)["skipped"], json!([]));
}
