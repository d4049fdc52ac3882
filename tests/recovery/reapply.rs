use lab::objects::{self, with};
use serde_json::{Value, json};

use crate::scene::*;

fn settings(name: &str, data: Value) -> Value {
    let object = objects::object("v1", "ConfigMap", "default", name);
    with(object, json!({"data": data}))
}

#[test]
fn a_corrected_crd_lets_the_run_finish() {
    let host = host();
    let crd = |most: u32| {
        let size = json!({"type": "integer", "maximum": most});
        let spec = json!({"type": "object", "properties": {"size": size}});
        objects::crd("reapply.test", "Widget", spec, objects::any_object())
    };
    let widget = with(
        objects::widget("reapply.test", "w"),
        json!({"spec": {"size": 5}}),
    );
    host.write_manifest("crd.yaml", crd(1));
    host.write_manifest("w.yaml", &widget);
    let mut agent = start_until(&host, "rejected");

    // The agent never overwrites, so editing the file is not enough.
    host.write_manifest("crd.yaml", crd(9));
    let reapply = recover(&host, &["reapply", "crd.yaml", "--yes"], 0);
    reapply.assert_said(&["size.maximum", "- 1", "+ 9", "Overwrote"]);
    agent.expect_exit(0);
    assert!(CLUSTER.has(&widget));
}

#[test]
fn it_overwrites_the_data_and_keeps_what_the_server_owns() {
    let host = finished();
    let finalizer = json!({"metadata": {"finalizers": ["example.com/keep"]}});
    let before = CLUSTER.create(&with(
        settings("over", json!({"a": "1", "b": "2"})),
        finalizer,
    ));
    let null = json!({"metadata": {"creationTimestamp": null}});
    host.write_manifest("over.yaml", with(settings("over", json!({"a": "3"})), null));

    recover(&host, &["reapply", "over.yaml", "--dry-run"], 0).assert_said(&["data.a", "data.b"]);
    assert_eq!(CLUSTER.live(&before).unwrap(), before);
    recover(&host, &["reapply", "over.yaml", "--yes"], 0);
    let after = CLUSTER.live(&before).unwrap();
    assert_eq!(after["data"], json!({"a": "3"}));
    for field in ["uid", "creationTimestamp", "finalizers"] {
        assert_eq!(after["metadata"][field], before["metadata"][field]);
    }
    recover(&host, &["reapply", "over.yaml", "--yes"], 0).assert_said(&["Nothing to do"]);
}

#[test]
fn a_change_made_while_it_asks_is_not_overwritten() {
    let host = finished();
    let live = CLUSTER.create(&settings("raced", json!({"a": "1"})));
    host.write_manifest("raced.yaml", settings("raced", json!({"a": "2"})));
    let mut reapply = on_terminal(
        &host,
        "reapply raced.yaml",
        "$(until cat answer; do sleep 0.1; done 2>&-)",
    );
    reapply.wait_for_output("[y/N]");
    CLUSTER.patch(&live, json!({"data": {"a": "theirs"}}));
    std::fs::write(host.root().join("typed"), "y").unwrap();
    std::fs::rename(host.root().join("typed"), host.root().join("answer")).unwrap();
    reapply.expect_exit(1).assert_said(&["has changed since"]);
    assert_eq!(CLUSTER.live(&live).unwrap()["data"]["a"], "theirs");
}

#[test]
fn absent_objects_are_created_with_their_repaired_status() {
    let host = finished();
    let mode = json!({"type": "string", "enum": ["On", "Off"], "default": "On"});
    let schema =
        json!({"type": "object", "properties": {"mode": mode, "note": {"type": "string"}}});
    let widget = |note| {
        let status = json!({"status": {"mode": "", "note": note}});
        with(objects::widget("absent.test", "w"), status)
    };
    let all = [
        widget("first"),
        objects::config_map("absent", "c"),
        objects::widget_crd("absent.test", schema),
        objects::namespace("absent"),
    ];
    host.write_manifest("all.yaml", objects::documents(&all));
    recover(&host, &["reapply", "all.yaml", "--yes"], 0).assert_said(&["Repaired Widget/w"]);
    assert!(all.iter().all(|object| CLUSTER.has(object)));
    recover(&host, &["reapply", "all.yaml", "--yes"], 0).assert_said(&["Nothing to do"]);

    host.write_manifest("all.yaml", widget("second"));
    recover(&host, &["reapply", "all.yaml", "--yes"], 0).assert_said(&["status.note"]);
    let status = &CLUSTER.live(&all[0]).unwrap()["status"];
    assert_eq!(*status, json!({"mode": "On", "note": "second"}));
}

#[test]
fn what_only_the_server_refuses_is_repaired_as_under_start() {
    let host = host();
    host.start(&[NO_GATES, &["--repair=all"]].concat())
        .expect_exit(0);
    let since = json!({"type": "string", "format": "date-time"});
    let schema =
        json!({"type": "object", "properties": {"since": since, "note": {"type": "string"}}});
    let mut crd = objects::crd("format.test", "Widget", schema.clone(), schema);
    crd["spec"]["versions"][0]["subresources"] = json!({});
    host.write_manifest("crd.yaml", crd);
    recover(&host, &["reapply", "crd.yaml", "--yes"], 0);
    let widget = objects::widget("format.test", "w");
    lab::until("the kind is served", || {
        let collection = objects::collection_of(&widget);
        CLUSTER.request("GET", &collection, None).is_success()
    });

    for verb in ["Created", "Overwrote"] {
        let part = json!({"since": "", "note": verb});
        host.write_manifest(
            "w.yaml",
            with(widget.clone(), json!({"spec": part, "status": part})),
        );
        let before = CLUSTER.live(&widget);
        recover(&host, &["reapply", "w.yaml", "--dry-run"], 0);
        assert_eq!(CLUSTER.live(&widget), before);

        let said = [verb, "spec.since is empty", "status.since is empty"];
        recover(&host, &["reapply", "w.yaml", "--yes"], 0).assert_said(&said);
        let live = CLUSTER.live(&widget).unwrap();
        assert_eq!(live["spec"], json!({"note": verb}));
        assert_eq!(live["status"], json!({"note": verb}));
    }
    recover(&host, &["reapply", "w.yaml", "--yes"], 0).assert_said(&["Nothing to do"]);
}

#[test]
fn secret_values_are_not_shown() {
    let host = finished();
    let live = CLUSTER.create(&objects::secret("default", "hidden", "old-canary"));
    host.write_manifest("s.yaml", objects::secret("default", "hidden", "new-canary"));
    let reapply = recover(&host, &["reapply", "s.yaml", "--yes"], 0);
    reapply.assert_said(&["data.password", "not shown"]);
    for form in ["canary", "b2xkLWNhbmFye", "bmV3LWNhbmFye"] {
        assert!(!reapply.output().contains(form), "{}", reapply.output());
    }
    assert_eq!(
        CLUSTER.live(&live).unwrap()["data"]["password"],
        "bmV3LWNhbmFyeQ=="
    );
}

#[test]
fn a_file_that_cannot_be_applied_whole_changes_nothing() {
    let host = finished();
    let first = settings("whole", json!({"a": "1"}));
    let frozen = |value| {
        with(
            settings("frozen", json!({"a": value})),
            json!({"immutable": true}),
        )
    };
    CLUSTER.create(&frozen("1"));
    let cases = [
        (
            objects::documents([&first, &invalid("whole-bad")]),
            "bad key",
        ),
        (
            objects::documents([&first, &frozen("2")]),
            "delete the object",
        ),
        (
            objects::documents([&first, &objects::widget("no.test", "w")]),
            "has no Widget",
        ),
        (format!("{first}\n---\na: [\n"), "file.yaml:"),
        (String::new(), "holds no object"),
    ];
    for (content, expected) in cases {
        host.write("file.yaml", content);
        recover(&host, &["reapply", "assets/file.yaml", "--yes"], 3).assert_said(&[expected]);
    }
    assert!(!CLUSTER.has(&first));
}
