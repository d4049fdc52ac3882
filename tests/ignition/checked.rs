//! What `check` and `ignition` find in the assets that a config carries.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use crate::openshift::newest_bootstrap_ign;
use crate::workshop::{KUBECONFIG, Run, SECRET, Workshop, file_entry, static_program};

const EXTRA: &str = "/opt/openshift/openshift/99_extra.yaml";

fn config_map(name: &str, rest: &str) -> String {
    format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: {name}}}\n{rest}\n")
}

fn bootstrap_ign(install_config: Value, more: &[Value]) -> Value {
    let data = json!({"install-config": install_config.to_string()});
    let cluster_config = config_map("cluster-config-v1", &format!("data: {data}"));
    let mut config = newest_bootstrap_ign();
    let files = config["storage"]["files"].as_array_mut().unwrap();
    files.push(file_entry("/opt/openshift/auth/kubeconfig", KUBECONFIG));
    files.push(file_entry(
        "/opt/openshift/manifests/cluster-config.yaml",
        &cluster_config,
    ));
    files.extend_from_slice(more);
    config
}

fn with_extra(text: &str) -> Value {
    bootstrap_ign(json!({}), &[file_entry(EXTRA, text)])
}

/// Also asserts that nothing is left in the temporary folder, and that no path there is named.
pub fn check(name: &str, config: impl ToString, flags: &[&str]) -> (i32, String) {
    let workshop = Workshop::new();
    workshop.write(name, config.to_string());
    let temporary = workshop.path("temporary");
    fs::create_dir(&temporary).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_pilotlight"));
    command.env_clear().env("TMPDIR", &temporary);
    command.current_dir(workshop.path("")).args(["check", name]);
    let output = command.args(flags).output().unwrap();
    assert_eq!(fs::read_dir(&temporary).unwrap().count(), 0);
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(
        !text.contains("/temporary") && !text.contains(SECRET),
        "{text}"
    );
    (output.status.code().unwrap(), text)
}

fn ids(json: &str) -> Vec<String> {
    let report: Value = serde_json::from_str(json).unwrap();
    let findings = report["findings"].as_array().unwrap().iter();
    let grave = findings.filter(|finding| finding["severity"] != "note");
    grave
        .map(|finding| finding["id"].as_str().unwrap().into())
        .collect()
}

fn ignition(base: &Value, arguments: &[&str]) -> Run {
    Workshop::new().run_on(base, arguments)
}

#[test]
fn a_healthy_config_passes_under_any_name_and_with_many_files() {
    let extra = |number| {
        let path = format!("/opt/openshift/openshift/{number}.yaml");
        file_entry(&path, &config_map(&format!("c{number}"), ""))
    };
    let mut files: Vec<Value> = (0..1100).map(extra).collect();
    // The extra manifest of that name takes its place at boot.
    files.push(file_entry("/opt/openshift/manifests/0.yaml", "kind: ["));
    let config = bootstrap_ign(json!({}), &files);
    for name in ["bootstrap.ign", "config.json"] {
        let (status, json) = check(name, &config, &["-o", "json"]);
        assert_eq!((status, ids(&json)), (0, vec![]));
        assert!(
            !json.contains(r#""static pods""#),
            "there are none to be fine"
        );
        assert!(json.contains(r#""file": "/opt/openshift/openshift/1099.yaml""#));
    }
    assert!(!ignition(&config, &[]).stderr().contains("warning"));
}

#[test]
fn a_manifest_that_would_hang_the_run_is_named_by_its_path_and_refused() {
    let config = with_extra("a: 1\n\tb: 2\n");
    let (status, screen) = check("bootstrap.ign", &config, &[]);
    assert_eq!(status, 3);
    assert!(screen.contains(&format!("{EXTRA}:2")), "{screen}");
    ignition(&config, &[]).assert_refused(3, &format!("{EXTRA}:2"));
}

#[test]
fn a_field_that_would_be_dropped_is_only_a_warning_unless_the_run_is_strict() {
    let config = with_extra(&config_map("a", "dtaa: {}"));
    assert_eq!(check("bootstrap.ign", &config, &[]).0, 3);
    let run = ignition(&config, &[]);
    assert!(run.json().is_object() && run.stderr().contains(&format!("{EXTRA}:4")));
    ignition(&config, &["--", "--validate=strict"]).assert_refused(3, "dtaa");
}

#[test]
fn what_cannot_be_read_is_never_called_fine() {
    let source = |source: &str| {
        let file = json!({"path": EXTRA, "contents": {"source": source}});
        bootstrap_ign(json!({}), &[file]).to_string()
    };
    let escape = file_entry("/opt/openshift/../../etc/a.yaml", "");
    let pointer = json!({"ignition": {"version": "3.2.0", "config": {"replace": {"source": "x"}}}});
    let cases: [(String, i32, &[&str]); 5] = [
        (source("https://127.0.0.1:1/a"), 0, &["ignition-unread"]),
        (source("data:;base64,!"), 3, &["ignition-bad"]),
        (
            bootstrap_ign(json!({}), &[escape]).to_string(),
            3,
            &["ignition-bad"],
        ),
        (pointer.to_string(), 0, &["no-manifests", "ignition-unread"]),
        ("{\"ignition\": ".into(), 3, &["ignition-bad"]),
    ];
    for (config, expected_status, expected_ids) in cases {
        let (status, json) = check("bootstrap.ign", config, &["-o", "json"]);
        assert_eq!(ids(&json), expected_ids);
        assert_eq!(status, expected_status);
    }
}

#[test]
fn its_own_output_is_checked_wherever_the_assets_go() {
    let workshop = Workshop::new();
    workshop.write_assets();
    // It exists only on the host.
    let kubeconfig =
        KUBECONFIG.replace(&format!("token: {SECRET}"), "tokenFile: /srv/a/auth/token");
    let flags = ["--assets=assets", "--", "--asset-dir=/srv/a"];
    let mut config = workshop.run(&flags).json();
    let files = config["storage"]["files"].as_array_mut().unwrap();
    files.push(file_entry("/srv/a/auth/kubeconfig-loopback", &kubeconfig));
    files.push(file_entry("/srv/a/auth/token", SECRET));
    files.push(file_entry("/srv/a/manifests/left-over.yaml", "kind: ["));

    let (_, json) = check("a.ign", &config, &["-o", "json"]);
    let errors = json.matches(r#""severity": "error""#).count();
    assert!(
        errors == 1 && json.contains("/srv/a/manifests/left-over.yaml"),
        "{json}"
    );
    workshop
        .run_on(config, &flags)
        .assert_refused(3, "left-over.yaml");
}

#[test]
fn a_config_that_does_not_fit_its_cluster_is_written_with_a_warning() {
    let workshop = Workshop::new();
    let mut arm = static_program();
    arm[18] = 183;
    let mut random = fastrand::Rng::with_seed(1);
    arm.extend((0..1 << 20).map(|_| random.u8(..)));
    workshop.write("arm", arm);

    let pool = |architecture| json!({"controlPlane": {"architecture": architecture}});
    let vsphere = || bootstrap_ign(json!({"platform": {"vsphere": {}}}), &[]);
    let two = [config_map("a", ""), config_map("b", "")].join("---\n");
    let cases = [
        (bootstrap_ign(pool("arm64"), &[]), "--binary=arm", None),
        (
            bootstrap_ign(pool("amd64"), &[]),
            "--binary=arm",
            Some("is for arm64"),
        ),
        (bootstrap_ign(json!({"fips": true}), &[]), "", Some("FIPS")),
        (vsphere(), "--binary=arm", Some("to vSphere")),
        (
            vsphere(),
            "--binary=arm --binary-url=https://a.test/p",
            None,
        ),
        (with_extra(&two), "", Some("99_extra.yaml holds 2 objects")),
    ];
    for (base, arguments, warning) in cases {
        let run = workshop.run_on(base, &arguments.split_whitespace().collect::<Vec<_>>());
        let stderr = run
            .stderr()
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" ");
        assert!(run.json().is_object());
        assert_eq!(stderr.contains("warning"), warning.is_some(), "{stderr}");
        assert!(stderr.contains(warning.unwrap_or("for arm64")), "{stderr}");
    }
}
