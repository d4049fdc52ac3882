//! Helm's hooks for installing, and Jobs that clear themselves away. The tests play the controllers.

use lab::objects::{documents, object, pod, service_account, with};
use lab::scene::{A_WHILE, NO_PROBE, Scene, only_line};
use lab::{Run, holds_for};
use serde_json::{Value, json};

fn hook(object: Value, events: &str, weight: i32, policy: &str) -> Value {
    let annotations = json!({
        "helm.sh/hook": events,
        "helm.sh/hook-weight": weight.to_string(),
        "helm.sh/hook-delete-policy": policy,
    });
    with(object, json!({"metadata": {"annotations": annotations}}))
}

fn job(scene: &Scene, name: &str) -> Value {
    let spec = with(
        pod("", name)["spec"].take(),
        json!({"restartPolicy": "Never"}),
    );
    let identity = object("batch/v1", "Job", &scene.namespace, name);
    with(identity, json!({"spec": {"template": {"spec": spec}}}))
}

fn expiring(job: Value) -> Value {
    with(job, json!({"spec": {"ttlSecondsAfterFinished": 0}}))
}

const LONG_AGO: &str = "2020-01-01T00:00:00Z";

/// Waits for the Job, and takes it up as its controller would.
fn begin(scene: &Scene, run: &mut Run, job: &Value) {
    scene.wait_for(run, job);
    (scene.cluster).patch_status(job, json!({"startTime": LONG_AGO}));
}

fn end(scene: &Scene, job: &Value, succeeds: bool) {
    let condition =
        |kind| json!({"type": kind, "status": "True", "reason": "BackoffLimitExceeded"});
    let status = match succeeds {
        true => json!({
            "conditions": (["SuccessCriteriaMet", "Complete"].map(condition)),
            "completionTime": LONG_AGO,
        }),
        false => json!({"conditions": (["FailureTarget", "Failed"].map(condition))}),
    };
    scene.cluster.patch_status(job, status);
}

/// Without a garbage collector, a Job goes only if its pods need not be orphaned first.
fn remove(scene: &Scene, job: &Value) {
    let path = lab::objects::path_of(job) + "?propagationPolicy=Background";
    scene.cluster.request("DELETE", &path, None).success();
}

fn stays_absent(scene: &Scene, object: &Value) {
    holds_for(A_WHILE, "it waits", || !scene.cluster.has(object));
}

fn jobs_created(scene: &Scene) -> usize {
    let mut requests = scene.requests();
    requests.retain(|request| request.resource == "jobs" && request.code == 201);
    requests.len()
}

/// In the shape of ingress-nginx: an account for both events, a Job for each, and the release.
fn chart(scene: &Scene) -> [Value; 4] {
    let (account, policy) = (service_account(&scene.namespace, "z"), "hook-succeeded");
    let objects = [
        hook(account, "pre-install,post-install", -1, policy),
        hook(job(scene, "before"), "pre-install", 0, policy),
        scene.config_map("release"),
        hook(job(scene, "after"), "post-install", -5, policy),
    ];
    (scene.host).write_manifest("chart.yaml", documents(objects.iter().rev()));
    objects
}

#[test]
fn hooks_run_in_helms_order_are_cleared_away_and_do_not_run_again() {
    let scene = Scene::new();
    let [account, before, release, after] = chart(&scene);
    let other = scene.put("other.yaml", scene.config_map("other"));

    let mut run = scene.host.apply(&[]);
    begin(&scene, &mut run, &before);
    assert!(scene.cluster.has(&account));
    scene.wait_for(&mut run, &other);
    run.wait_for_output("/before has not finished");
    stays_absent(&scene, &release);
    end(&scene, &before, true);
    begin(&scene, &mut run, &after);
    assert!(scene.cluster.has(&release) && scene.cluster.has(&account));
    run.until("the first Job is deleted", || !scene.cluster.has(&before));
    end(&scene, &after, true);
    run.expect_exit(0);
    assert!(!scene.cluster.has(&account) && !scene.cluster.has(&after));
    assert!(!run.output().contains("Fix") && !run.output().contains("warning"));

    let mut again = scene.host.apply(&[]);
    assert!(only_line(again.expect_exit(0), "not run again").contains("3 objects"));
    assert_eq!(jobs_created(&scene), 2);
}

#[test]
fn a_failed_hook_is_named_holds_its_release_and_runs_again_on_request() {
    let scene = Scene::new();
    let migrate = hook(job(&scene, "migrate"), "pre-install", 0, "");
    let release = scene.config_map("release");
    (scene.host).write_manifest("chart.yaml", documents([&release, &migrate]));

    let mut run = scene.host.apply(&[]);
    begin(&scene, &mut run, &migrate);
    let first = scene.live(&migrate)["metadata"]["uid"].take();
    end(&scene, &migrate, false);
    let line = only_line(run.expect_exit(3), "has failed: BackoffLimitExceeded");
    assert!(
        line.contains("chart.yaml") && line.contains("logs job/migrate"),
        "{line}"
    );
    assert!(!scene.cluster.has(&release));

    let mut again = scene.host.apply(&[]);
    again.until("the Job is replaced", || {
        (scene.cluster.live(&migrate)).is_some_and(|live| live["metadata"]["uid"] != first)
    });
    begin(&scene, &mut again, &migrate);
    end(&scene, &migrate, true);
    again.expect_exit(0);
    assert!(scene.cluster.has(&release) && scene.cluster.has(&migrate));
}

#[test]
fn a_hook_that_fails_and_expires_at_once_has_not_succeeded() {
    let scene = Scene::new();
    let check = hook(
        expiring(job(&scene, "check")),
        "post-install",
        0,
        "hook-failed",
    );
    scene.put("chart.yaml", check.clone());

    let mut run = scene.host.apply(&[]);
    begin(&scene, &mut run, &check);
    run.wait_for_output("/check has not finished");
    end(&scene, &check, false);
    let path = lab::objects::path_of(&check) + "?propagationPolicy=Background";
    scene.cluster.request("DELETE", &path, None);
    run.expect_exit(3).assert_said(&["/check", "has failed"]);
}

#[test]
fn a_hook_that_went_unseen_is_not_taken_to_have_succeeded_nor_run_again() {
    let scene = Scene::for_start();
    let [first_hook, second_hook] = [("first", 1), ("second", 2)]
        .map(|(name, weight)| hook(expiring(job(&scene, name)), "pre-install", weight, ""));
    (scene.host).write_manifest("chart.yaml", documents([&first_hook, &second_hook]));
    let flags = ["--masters=1", NO_PROBE];

    let mut first = scene.host.start(&flags);
    begin(&scene, &mut first, &first_hook);
    first.wait_for_output("/first has not finished");
    first.kill();
    remove(&scene, &first_hook);

    let mut second = scene.host.start(&flags);
    second.wait_for_output("/first went before it was seen to end");
    begin(&scene, &mut second, &second_hook);
    second.wait_for_output("/second has not finished");
    remove(&scene, &second_hook);
    second.wait_for_output("/second went before it was seen to end");
    scene.add_node("m0", "master", true);
    second.expect_exit(0);
    assert_eq!(jobs_created(&scene), 2);
}

#[test]
fn an_edit_replaces_a_pod_that_hangs() {
    let scene = Scene::new();
    (scene.cluster).create(&service_account(&scene.namespace, "default"));
    let stuck = hook(pod(&scene.namespace, "stuck"), "pre-install", 0, "");
    scene.put("chart.yaml", stuck.clone());

    let mut run = scene.host.apply(&[]);
    scene.wait_for(&mut run, &stuck);
    (scene.cluster).patch_status(&stuck, json!({"phase": "Running"}));
    let label = json!({"metadata": {"labels": {"edited": "yes"}}});
    scene.put("chart.yaml", with(stuck.clone(), label));
    run.until("the pod is replaced", || {
        (scene.cluster.live(&stuck)).is_some_and(|live| live["metadata"]["labels"].is_object())
    });
    (scene.cluster).patch_status(&stuck, json!({"phase": "Succeeded"}));
    run.expect_exit(0);
}

#[test]
fn a_restart_takes_the_hooks_up_where_they_were_and_nothing_is_called_deleted() {
    let scene = Scene::for_start();
    let [account, before, _, after] = chart(&scene);
    let plain = scene.put("plain.yaml", expiring(job(&scene, "plain")));
    let flags = ["--masters=1", NO_PROBE];

    let mut first = scene.host.start(&flags);
    begin(&scene, &mut first, &before);
    end(&scene, &before, true);
    begin(&scene, &mut first, &after);
    first.wait_for_output("/after has not finished");
    first.until("the first Job is deleted", || !scene.cluster.has(&before));
    first.kill();
    remove(&scene, &plain);

    let mut second = scene.host.start(&flags);
    second.wait_for_output("/after has not finished");
    end(&scene, &after, true);
    second.wait_for_output("Applied the manifests");
    scene.add_node("m0", "master", true);
    second.expect_exit(0);
    assert!(!scene.cluster.has(&account) && !scene.cluster.has(&after));
    assert_eq!(jobs_created(&scene), 3);
    let output = second.output();
    assert!(
        !output.contains("eleted") && !output.contains("may have failed"),
        "{output}"
    );
}

#[test]
fn a_hook_that_waits_for_a_later_worker_does_not_hold_the_hand_off() {
    let scene = Scene::for_start();
    let account = service_account(&scene.namespace, "z");
    let objects = [
        hook(account, "pre-install", -1, "hook-succeeded"),
        hook(job(&scene, "before"), "pre-install", 0, "hook-succeeded"),
        scene.config_map("release"),
    ];
    (scene.host).write_manifest("chart.yaml", documents(&objects));
    scene.add_node("m0", "master", true);

    let mut run = scene.host.start(&["--masters=1", NO_PROBE]);
    begin(&scene, &mut run, &objects[1]);
    let line = only_line(
        run.expect_exit(0),
        "none of the present Nodes takes its pod",
    );
    assert!(
        line.contains("/before") && !line.contains("warning"),
        "{line}"
    );
    assert!(objects.iter().all(|object| scene.cluster.has(object)));
}

#[test]
fn a_teardown_by_hand_misses_only_the_job_that_was_never_stored() {
    let scene = Scene::for_start();
    let cleared = scene.put("cleared.yaml", expiring(job(&scene, "cleared")));
    let mut run = scene.host.start(&["--masters=1", NO_PROBE]);
    run.wait_for_output("Applied the manifests");
    run.kill();
    remove(&scene, &cleared);
    scene.put("new.yaml", expiring(job(&scene, "new")));

    let mut teardown = scene.host.run(&["recover", "teardown", "--yes"]);
    (teardown.expect_exit(0)).assert_said(&["/new", "with 1 object missing"]);
}
