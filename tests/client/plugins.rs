//! Credential plugins: run for a person's commands, and never by `start`.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use lab::pki::Subject;
use serde_json::{Value, json};

use crate::support::{CLUSTER, Laptop, admin_token};

const VERSION: &str = "client.authentication.k8s.io/v1";

/// Gives the user a plugin that runs `script` in the laptop's folder.
fn install(laptop: &Laptop, script: &str) {
    let text = format!("#!/bin/sh\ncd \"$(dirname \"$0\")\"\n{script}\n");
    let path = laptop.write("plugin", text);
    fs::set_permissions(path, Permissions::from_mode(0o755)).unwrap();
    laptop.log_in(json!({"exec": {
        "apiVersion": VERSION,
        "command": "./plugin",
        "args": ["credential"],
        "env": [{"name": "NOTES", "value": "runs"}],
        "interactiveMode": "Never",
        "provideClusterInfo": true,
    }}));
}

fn offer(laptop: &Laptop, status: Value) {
    let credential = json!({"apiVersion": VERSION, "kind": "ExecCredential", "status": status});
    laptop.write("credential", credential.to_string());
}

const HAND_OUT: &str = r#"echo "$KUBERNETES_EXEC_INFO" >>"$NOTES"; cat "$1""#;

#[test]
fn a_plugin_gives_a_token_and_runs_once() {
    let laptop = Laptop::new("plugin-token");
    install(&laptop, HAND_OUT);
    offer(&laptop, json!({"token": admin_token("plugin-token")}));
    laptop.expect_stored(&mut laptop.apply(&[]));

    let runs = fs::read_to_string(laptop.host.root().join("runs")).unwrap();
    let told: Value = serde_json::from_str(&runs).expect("one run");
    assert_eq!(told["spec"]["cluster"]["server"], CLUSTER.url());
}

#[test]
fn a_plugin_gives_a_certificate() {
    let laptop = Laptop::new("plugin-certificate");
    install(&laptop, HAND_OUT);
    let admin = Subject::user("plugin-certificate", "system:masters");
    let identity = CLUSTER.authority.issue(&admin);
    offer(
        &laptop,
        json!({"clientCertificateData": identity.certificate, "clientKeyData": identity.key}),
    );
    laptop.expect_stored(&mut laptop.apply(&[]));
}

#[test]
fn a_plugin_is_asked_again_when_its_token_is_refused() {
    let laptop = Laptop::new("plugin-again");
    install(&laptop, HAND_OUT);
    offer(&laptop, json!({"token": "revoked"}));
    let mut run = laptop.apply(&["--verbose"]);
    run.wait_for_output("401 Unauthorized");

    offer(&laptop, json!({"token": admin_token("plugin-again")}));
    laptop.expect_stored(&mut run);
}

#[test]
fn a_token_that_is_about_to_expire_is_replaced_before_it_is_sent() {
    let laptop = Laptop::new("plugin-expiry");
    let token = admin_token("plugin-expiry");
    let expiring_in = |token: &str, seconds: i64| {
        let expiry = jiff::Timestamp::now() + jiff::SignedDuration::from_secs(seconds);
        json!({"token": token, "expirationTimestamp": format!("{expiry:.0}")})
    };
    offer(&laptop, expiring_in(&token, 3600));
    let root = laptop.host.root();
    fs::rename(root.join("credential"), root.join("next")).unwrap();
    offer(&laptop, expiring_in("as-good-as-expired", 1));
    install(&laptop, &format!(r#"{HAND_OUT}; cp next "$1""#));

    let mut run = laptop.apply(&["--verbose"]);
    laptop.expect_stored(&mut run);
    assert_eq!(run.lines_with("401 Unauthorized"), [""; 0]);
    let runs = fs::read_to_string(root.join("runs")).unwrap();
    assert_eq!(runs.lines().count(), 2);
}

#[test]
fn a_plugin_that_fails_is_named_without_its_output() {
    let laptop = Laptop::new("plugin-fails");
    let cases = [
        (
            "echo hunter2; echo log in first >&2; exit 7",
            "failed (exit status: 7): log in first",
        ),
        ("echo '{hunter2: ['", "did not print a usable"),
        (r#"echo '{"status": {}}'"#, "gave neither a token nor"),
        (
            r#"printf %s '{"status": {"token": "hunter2\n"}}'"#,
            "gave a token that holds a line break",
        ),
    ];
    for (script, words) in cases {
        install(&laptop, script);
        let mut run = laptop.apply(&["--verbose"]);
        run.expect_exit(3).assert_said(&["./plugin", words]);
        assert!(!run.output().contains("hunter2"), "{}", run.output());
    }

    laptop.log_in(json!({"exec": {"command": "no-such-plugin", "installHint": "Get\nit"}}));
    laptop
        .apply(&[])
        .expect_exit(3)
        .assert_said(&["no-such-plugin is not installed: Get it"]);
}

#[test]
fn start_runs_no_plugin() {
    let laptop = Laptop::new("plugin-start");
    install(&laptop, HAND_OUT);
    let root = laptop.host.root();
    let config = fs::read_to_string(root.join("kubeconfig")).unwrap();
    let plugin = root.join("plugin");
    laptop
        .host
        .connect(&config.replace("./plugin", plugin.to_str().unwrap()));

    let mut run = laptop.host.start(&["--required-pods="]);
    run.expect_exit(3).assert_said(&["credential plugin"]);
    assert!(!root.join("runs").exists());
}
