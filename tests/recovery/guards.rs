//! What keeps an action from happening by accident.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;

use lab::{Host, Run, objects};
use serde_json::json;

use crate::scene::*;

#[test]
fn nothing_changes_in_a_dry_run_or_without_a_terminal() {
    let (host, mut agent) = stuck("dry-run");
    let object = objects::config_map("default", "dry-run-new");
    host.write("new.yaml", object.to_string());
    fs::remove_file(host.secrets.join("ca.crt")).unwrap();
    let state = host.state_file("state.json");
    let actions: [&[&str]; 5] = [
        &["retry"],
        &["skip", "bad.yaml"],
        &["reapply", "assets/new.yaml"],
        &["restart"],
        &["teardown"],
    ];
    for action in actions {
        let dry_run = recover(&host, &[action, &["--dry-run", "--yes"]].concat(), 0);
        dry_run.assert_said(&["would:", "nothing was changed"]);
        assert_fits(&dry_run.stdout());
        recover(&host, action, 2).assert_said(&["nothing was changed", "--yes"]);
    }
    assert_eq!(host.state_file("state.json"), state);
    assert!(agent.is_running() && !CLUSTER.has(&object));
    assert!(!host.secrets.join("ca.crt").exists());
}

#[test]
fn only_yes_answers_the_question() {
    let (host, mut agent) = stuck("question");
    for answer in ["n", "", "maybe"] {
        let mut declined = on_terminal(&host, "skip bad.yaml", answer);
        declined
            .expect_exit(1)
            .assert_said(&["[y/N]", "Nothing was changed"]);
        assert_eq!(status(&host)["skipped"], json!([]));
    }
    on_terminal(&host, "skip bad.yaml", "y").expect_exit(0);
    agent.expect_exit(0);
}

#[test]
fn an_unclear_target_is_refused_with_the_nearest_names() {
    let host = host();
    host.write_manifest("a/bad.yaml", invalid("unclear-a"));
    host.write_manifest("b/bad.yaml", invalid("unclear-b"));
    let _agent = start_until(&host, "rejected");
    let cases: [(&[&str], &str); 4] = [
        (&["bad.yaml"], "b/bad.yaml"),
        (
            &["a/bad.yaml", "configmap/unclaer-b"],
            "did you mean ConfigMap/unclear-b",
        ),
        (&["--undo", "a/bad.yaml"], "no skipped file"),
        (&["\x1b[2J"], "pilotlight status"),
    ];
    for (names, expected) in cases {
        let refusal = recover(&host, &[&["skip", "--yes"], names].concat(), 2);
        refusal.assert_said(&[expected]);
        assert!(!refusal.output().contains('\x1b'));
    }
    assert_eq!(status(&host)["skipped"], json!([]));
}

#[test]
fn another_user_is_refused() {
    let (host, mut agent) = stuck("other-user");
    let is_root = host.state.metadata().unwrap().uid() == 0;
    let attempt = || {
        if !is_root {
            // Only root can become another user, but anyone can meet a folder of root's.
            return host.run(&["recover", "teardown", "--yes", "--state-dir=/usr"]);
        }
        let copy = host.root().join("pilotlight");
        if !copy.exists() {
            fs::copy(BINARY, &copy).unwrap();
        }
        for folder in host.root().ancestors().take(2) {
            fs::set_permissions(folder, fs::Permissions::from_mode(0o755)).unwrap();
        }
        let mut command = wrapper(
            &host,
            copy.to_str().unwrap(),
            &["recover", "teardown", "-y"],
        );
        command.uid(65534).gid(65534);
        Run::spawn(command)
    };
    attempt().expect_exit(1).assert_said(&[
        "only the user that runs the agent",
        "run: sudo /",
        "pilotlight recover teardown -",
    ]);
    assert!(agent.is_running());
    agent.kill();
    attempt()
        .expect_exit(1)
        .assert_said(&["only the user that runs the agent"]);
    assert!(host.pods.join("api.yaml").exists());
}

fn kept_aside(host: &Host) -> Vec<String> {
    let entries = fs::read_dir(&host.state).unwrap().flatten();
    let kept = entries.filter(|entry| entry.file_name().to_string_lossy().contains("damaged"));
    kept.map(|entry| fs::read_to_string(entry.path()).unwrap())
        .collect()
}

#[test]
fn a_damaged_state_is_set_aside_and_the_run_resumes() {
    let (host, mut agent) = stuck("damaged");
    agent.kill();
    fs::write(host.state.join("state.json"), "{\"vers").unwrap();
    for args in [&["status"][..], &["recover", "teardown", "--yes"]] {
        run(&host, args, 3).assert_said(&["is damaged", "recover retry"]);
    }
    recover(&host, &["retry", "--dry-run"], 0);
    assert!(kept_aside(&host).is_empty());

    recover(&host, &["retry", "--yes"], 0).assert_said(&["state.json.damaged-", "To resume"]);
    assert_eq!(kept_aside(&host), ["{\"vers"]);
    host.write_manifest("bad.yaml", objects::config_map("default", "damaged"));
    host.start(NO_GATES).expect_exit(0);
    assert!(!host.pods.join("api.yaml").exists());
}

#[test]
fn a_running_agent_replaces_a_damaged_state() {
    let (host, mut agent) = stuck("damaged-running");
    fs::write(host.state.join("state.json"), "junk").unwrap();
    recover(&host, &["retry", "--yes"], 0);
    assert_eq!(kept_aside(&host), ["junk"]);
    assert_eq!(status(&host)["standing"], "running");
    recover(&host, &["skip", "bad.yaml", "--yes"], 0);
    agent.expect_exit(0);
}
