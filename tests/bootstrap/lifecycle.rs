//! Lighting the control plane, waiting for its API, and the flags of `start`.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use lab::objects::{config_map, namespace, object, pod, with};
use lab::process::Signal;
use lab::proxy::Verdict;
use lab::{Cluster, Host, Options, Run};
use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify};
use serde_json::json;

use lab::scene::{NO_GATES, NO_PROBE, Scene, binary};

fn mode_of(path: &Path) -> u32 {
    path.metadata().unwrap().permissions().mode() & 0o777
}

#[test]
fn secrets_are_private_and_the_kubelet_never_sees_half_a_file() {
    let scene = Scene::for_start();
    let host = &scene.host;
    let pod = scene.static_pod();
    host.write("tls/nested/peer.key", "a key");
    let kubelet = Inotify::init(InitFlags::IN_NONBLOCK | InitFlags::IN_CLOEXEC).unwrap();
    let changes = AddWatchFlags::IN_MODIFY | AddWatchFlags::IN_MOVED_TO | AddWatchFlags::IN_CREATE;
    kubelet.add_watch(&host.pods, changes).unwrap();

    let mut run = host.start(&[NO_PROBE]);
    scene.wait_for_phase(&mut run, "applying");
    assert_eq!(mode_of(&host.secrets), 0o700);
    let copies = [
        ("kubeconfig", "auth/kubeconfig-loopback"),
        ("serving.key", "tls/serving.key"),
        ("nested/peer.key", "tls/nested/peer.key"),
    ];
    for (copy, source) in copies {
        assert_eq!(
            fs::read(host.secrets.join(copy)).unwrap(),
            fs::read(host.assets.join(source)).unwrap()
        );
        assert_eq!(mode_of(&host.secrets.join(copy)), 0o600, "{copy}");
    }
    assert_eq!(
        fs::read(&pod).unwrap(),
        fs::read(host.assets.join("bootstrap-manifests/api-pod.yaml")).unwrap()
    );

    // The kubelet passes over dotfiles.
    let mut seen = kubelet.read_events().unwrap();
    seen.retain(|event| {
        !event
            .name
            .as_ref()
            .unwrap()
            .to_string_lossy()
            .starts_with('.')
    });
    assert!(
        seen.len() == 1 && !seen[0].mask.contains(AddWatchFlags::IN_MODIFY),
        "{seen:?}"
    );
}

#[test]
fn an_identical_static_pod_is_adopted() {
    let scene = Scene::for_start();
    let pod = scene.static_pod();
    fs::copy(
        scene.host.assets.join("bootstrap-manifests/api-pod.yaml"),
        &pod,
    )
    .unwrap();
    let inode = pod.metadata().unwrap().ino();

    let mut run = scene.host.start(&[NO_PROBE]);
    scene.wait_for_phase(&mut run, "applying");
    assert_eq!(
        pod.metadata().unwrap().ino(),
        inode,
        "rewriting it would restart the pod"
    );
    scene.add_node("m0", "master", true);
    run.expect_exit(0);
    assert!(!pod.exists());
}

#[test]
fn a_strangers_static_pod_of_the_same_name_is_not_overwritten() {
    let scene = Scene::for_start();
    let path = scene.static_pod();
    let theirs = pod("kube-system", "theirs").to_string();
    fs::write(&path, &theirs).unwrap();

    let mut run = scene.host.start(&[NO_GATES]);
    assert!(!run.wait().success());
    run.assert_said(&["api-pod.yaml"]);
    assert_eq!(fs::read_to_string(&path).unwrap(), theirs);
}

#[test]
fn manifests_are_checked_before_there_is_an_api_and_sent_as_they_are_once_there_is() {
    let scene = Scene::for_start();
    let is_up = Arc::new(AtomicBool::new(false));
    let _proxy = scene.proxy({
        let is_up = is_up.clone();
        move |_| match is_up.load(Ordering::Relaxed) {
            true => Verdict::Pass,
            false => Verdict::Reset,
        }
    });
    let template = |image: &str| {
        let spec = json!({"containers": [{"name": "a", "image": image}]});
        let identity = object("v1", "PodTemplate", &scene.namespace, "a");
        with(identity, json!({"template": {"spec": spec}}))
    };
    let installed = scene.static_pod();
    scene.put("a.yaml", template("http://registry.test/a:1"));

    let mut run = scene.host.start(&[NO_GATES]);
    run.wait_for_output("an image name cannot start with");
    run.wait_for_output("is not ready");
    assert!(installed.exists());
    let corrected = scene.put("a.yaml", template("registry.test/a:1"));
    is_up.store(true, Ordering::Relaxed);
    run.expect_exit(0);
    let stored = &scene.live(&corrected)["template"]["spec"]["containers"][0];
    assert_eq!(stored["image"], "registry.test/a:1");
}

#[test]
fn sigterm_leaves_the_control_plane_up() {
    let scene = Scene::for_start();
    let pod = scene.static_pod();
    let mut run = scene.host.start(&[NO_PROBE]);
    scene.wait_for_phase(&mut run, "applying");
    run.signal(Signal::SIGTERM);
    run.expect_exit(1)
        .assert_said(&["warning: Unfinished, stopped by SIGTERM: Applying manifests"]);
    assert!(!run.output().contains("Failed"), "{}", run.output());
    assert!(pod.exists() && scene.host.secrets.join("kubeconfig").exists());
}

#[test]
fn strict_exits_at_the_first_rejection_and_leaves_the_control_plane_up() {
    let scene = Scene::for_start();
    let pod = scene.static_pod();
    scene.put("invalid.yaml", scene.config_map("Not_A_Name"));
    scene
        .host
        .start(&["--strict", NO_PROBE])
        .expect_exit(3)
        .assert_said(&["invalid.yaml"]);
    assert!(!scene.has_event("bootstrap-finished"));
    let was_lit = scene.host.state_file("state.json")["phase"] == "applying";
    assert_eq!(pod.exists(), was_lit);
}

#[test]
fn the_plain_kubeconfig_serves_when_there_is_no_loopback_one() {
    let scene = Scene::for_start();
    fs::remove_file(&scene.host.kubeconfig).unwrap();
    let object = scene.put("c.yaml", scene.config_map("c"));
    scene.host.start(&[NO_GATES]).expect_exit(0);
    assert!(scene.cluster.has(&object));
}

#[test]
fn assets_without_a_kubeconfig_light_nothing() {
    let host = Host::without_cluster(binary());
    let pod = host.write_static_pod("api-pod.yaml", pod("kube-system", "api"));
    host.start(&[NO_GATES])
        .expect_exit(3)
        .assert_said(&["kubeconfig"]);
    assert!(!pod.exists());
}

#[test]
fn bad_flags_are_usage_errors() {
    let host = Host::without_cluster(binary());
    host.run(&["start"])
        .expect_exit(2)
        .assert_said(&["--asset-dir"]);
    for flag in [
        "--tear-down-delay=5",
        "--masters=most",
        "--required-pods=no-slash",
        "--tear-down-event=no-slash",
        "--concurrency=0",
    ] {
        let name = flag.split('=').next().unwrap();
        host.start(&[flag]).expect_exit(2).assert_said(&[name]);
    }
    assert!(!host.state.join("state.json").exists());
}

#[test]
fn settings_come_from_variables_too_and_flags_win() {
    let scene = Scene::for_start();
    let host = &scene.host;
    let mut command = host.start_command(&["--masters=0", "--state-dir=other-state"]);
    command
        .env("PILOTLIGHT_MASTERS", "5")
        .env("PILOTLIGHT_REPORT_COMPLETE", "true");
    command.env("PILOTLIGHT_LOGS_DIR", "other-logs");

    Run::spawn(command).expect_exit(0);
    assert!(scene.cluster.has(&config_map("kube-system", "bootstrap")));
    assert!(host.root().join("other-state/state.json").exists() && !host.state.exists());
    assert!(host.root().join("other-logs/pilotlight.json").exists() && !host.logs.exists());
}

/// One story, since each start of a server is dear.
#[test]
fn the_api_may_come_late_die_midway_and_take_its_time_to_stop() {
    let cluster = Cluster::start_with(Options {
        api_down: true,
        ..Options::default()
    });
    let host = Host::new(binary(), &cluster);
    let pod = host.write_static_pod("api-pod.yaml", pod("kube-system", "api"));
    let (early, late) = (config_map("default", "early"), config_map("later", "late"));
    host.write_manifest("early.yaml", &early);
    host.write_manifest("late.yaml", &late);

    host.start(&[NO_GATES, "--api-timeout=1s"])
        .expect_exit(1)
        .assert_said(&["connection refused"]);
    assert!(pod.exists());

    let mut run = host.start(&[NO_GATES, "--tear-down-termination-timeout=10m"]);
    run.wait_for_output("connection refused");
    cluster.api_server.start();
    run.until("the first object exists", || cluster.has(&early));
    cluster.api_server.start();
    cluster.create(&namespace("later"));
    run.until("the static pod is removed", || !pod.exists());
    assert!(cluster.has(&late));

    lab::holds_for(
        lab::scene::A_WHILE,
        "it waits for the server to stop",
        || run.is_running(),
    );
    cluster.api_server.kill();
    run.expect_exit(0);
}
