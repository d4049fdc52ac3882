//! `check` on manifests and static pods.

use lab::objects::{self, with};
use serde_json::{Value, json};

use crate::support::*;

fn strict_crd() -> Value {
    let id = json!({"type": "string", "pattern": "^rg-.+$"});
    let name = json!({"type": "string", "minLength": 1});
    let schema = json!({"type": "object", "properties": {"id": id, "name": name}});
    let mut status = schema.clone();
    status["required"] = json!(["name"]);
    objects::crd("check.test", "Widget", schema, status)
}

#[test]
fn it_shows_the_plan_and_the_repairs_to_come() {
    let host = Dark::new().host;
    let status = json!({"status": {"id": "", "name": "n"}, "spec": {"id": null}});
    host.write_manifest(
        "10-widget.yaml",
        with(objects::widget("check.test", "w"), status),
    );
    host.write_manifest("2-map.yaml", objects::config_map("default", "early"));
    host.write_manifest("99-crd.yaml", strict_crd());

    let found = check(&host);
    assert_eq!(found.ids(), [""; 0]);
    let plan = found.0["plan"].as_array().unwrap().iter();
    let order: Vec<&Value> = plan.map(|step| &step["object"]).collect();
    let crd = "CustomResourceDefinition/widgets.check.test";
    assert_eq!(order, [crd, "ConfigMap/early", "Widget/w"]);
    assert_eq!(found.0["repairs"][0]["path"], "status.id");
    host.run(&["check", "assets/manifests"])
        .expect_exit(0)
        .assert_said(&[
            "3 objects in 3 waves",
            "Widget/w: status.id is empty",
            "No errors.",
        ]);
}

#[test]
fn an_empty_value_that_will_not_be_repaired_is_an_error() {
    let host = Dark::new().host;
    host.write_manifest("crd.yaml", strict_crd());
    let widget = |name, more| with(objects::widget("check.test", name), more);
    host.write_manifest("a.yaml", widget("a", json!({"spec": {"id": ""}})));
    host.write_manifest(
        "b.yaml",
        widget("b", json!({"status": {"id": "rg-1", "name": ""}})),
    );
    host.write_manifest("c.yaml", widget("c", json!({"status": {"name": ""}})));

    let found = check(&host);
    found.expect(
        "error",
        "manifest-rejected",
        &["a.yaml", "spec.id", "--repair=all"],
    );
    found.expect("error", "manifest-rejected", &["b.yaml", "status.name"]);
    assert_eq!(found.errors().len(), 2);
    let thorough = Found::by(host.command(&["check", "assets", "--repair=all"]));
    assert_eq!(thorough.errors().len(), 1);
}

#[test]
fn what_operators_may_create_is_only_a_note() {
    let host = Dark::new().host;
    host.write_manifest("crd.yaml", strict_crd());
    host.write_manifest(
        "a.yaml",
        objects::object("check.test/v1", "Widgte", "later", "a"),
    );
    host.write_manifest("README.md", "words");
    let found = check(&host);
    found.expect("note", "kind-undefined", &["nearest known kind is Widget"]);
    found.expect("note", "namespace-undefined", &["later"]);
    found.expect("note", "file-ignored", &["README.md"]);
    assert!(found.errors().is_empty());
}

#[test]
fn broken_files_are_named_and_twins_are_noticed() {
    let host = Dark::new().host;
    host.write_manifest("bad.yaml", "a: 1\nb: [\n");
    host.write_manifest("one.yaml", objects::namespace("twice"));
    host.write_manifest("two.yaml", objects::namespace("twice"));
    host.write_static_pod("broken.yaml", "{");
    host.write_static_pod("api.yaml", pod_with(json!({})));
    host.write_static_pod("api.yaml.orig", pod_with(json!({})));

    let found = check(&host);
    found.expect("error", "manifest-rejected", &["bad.yaml:"]);
    found.expect("warning", "manifest-duplicate", &["one.yaml", "two.yaml"]);
    found.expect(
        "error",
        "static-pod-shadowed",
        &["mv assets/bootstrap-manifests/api.yaml.orig"],
    );
    let unreadable = found.expect("error", "static-pod-unreadable", &["broken.yaml"]);
    assert_eq!(unreadable["stops_start"], true);
}

#[test]
fn nothing_to_check_is_not_called_fine() {
    let host = Dark::new().host;
    let absent = Found::by(host.command(&["check", "nowhere"]));
    assert_eq!(absent.errors(), ["assets-missing"]);
    let empty = Found::by(host.command(&["check", "assets/manifests"]));
    assert_eq!(empty.ids(), ["no-manifests"]);
}

#[test]
fn screens_fit_80_columns_and_carry_no_control_characters() {
    let dark = Dark::new();
    dark.issue("old", &valid(-9, -3));
    dark.host.write_manifest("a\x1b[2J.yaml", "{");
    for args in [
        &["check", "assets"][..],
        &["check", "--help"],
        &["doctor", "--help"],
    ] {
        let mut command = dark.host.command(args);
        command.env("COLUMNS", "80");
        let mut run = lab::Run::spawn(command);
        run.wait();
        let screen = run.stdout();
        assert!(
            screen.lines().count() > 5 && !screen.contains('\x1b'),
            "{screen}"
        );
        assert!(screen.lines().all(|line| line.len() <= 80), "{screen}");
    }
}
