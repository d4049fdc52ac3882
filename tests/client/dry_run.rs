//! `apply --dry-run`.

use std::sync::atomic::{AtomicUsize, Ordering};

use lab::mock::{Server, respond};
use lab::objects::{self, any_object, config_map, object, widget, widget_crd, with};
use lab::process::wrap;
use lab::{Host, Run};
use serde_json::{Value, json};

use crate::support::{BINARY, CLUSTER, Laptop, kubeconfig};

/// The ids of the findings that name the file.
fn found_in(report: &Value, file: &str) -> Vec<String> {
    let findings = report["findings"].as_array().unwrap().iter();
    findings
        .filter(|finding| {
            finding["evidence"]
                .to_string()
                .contains(&format!("/{file}:"))
        })
        .map(|finding| finding["id"].as_str().unwrap().into())
        .collect()
}

#[test]
fn it_writes_nothing_and_tells_refusals_from_what_it_cannot_judge() {
    let host = Host::new(BINARY, &CLUSTER);
    CLUSTER.create(&widget_crd("stored.example.com", any_object()));
    let old = config_map("default", "dry-old");
    CLUSTER.create(&old);
    let old_widget = widget("stored.example.com", "old");
    CLUSTER.create(&old_widget);

    let with_status = |object| with(object, json!({"status": {"phase": "set"}}));
    let secret = object("v1", "Secret", "default", "dry");
    let table = [
        ("good", config_map("default", "dry-good"), None),
        ("namespace", objects::namespace("dry"), None),
        ("crd", widget_crd("dry.example.com", any_object()), None),
        ("old-status", with_status(old_widget.clone()), None),
        (
            "name",
            config_map("default", "Dry"),
            Some("manifest-rejected"),
        ),
        (
            "secret",
            with(secret, json!({"data": {"k": "hunter2!"}})),
            Some("manifest-rejected"),
        ),
        (
            "removed",
            object("batch/v1beta1", "CronJob", "default", "c"),
            Some("manifest-rejected"),
        ),
        (
            "inside",
            config_map("dry", "inside"),
            Some("namespace-absent"),
        ),
        (
            "nowhere",
            config_map("nowhere", "c"),
            Some("namespace-undefined"),
        ),
        (
            "custom",
            widget("dry.example.com", "w"),
            Some("kind-absent"),
        ),
        (
            "unknown",
            widget("none.example.com", "w"),
            Some("kind-undefined"),
        ),
        (
            "pod",
            objects::pod("kube-public", "dry"),
            Some("manifest-waiting"),
        ),
        (
            "status",
            with_status(widget("stored.example.com", "new")),
            Some("status-unjudged"),
        ),
        (
            "differs",
            with(old, json!({"data": {"other": "1"}})),
            Some("object-differs"),
        ),
    ];
    for (name, object, _) in &table {
        host.write_manifest(&format!("{name}.yaml"), object);
    }
    host.write_manifest("broken.yaml", "a: [");

    let mut run = host.apply(&["--dry-run", "-o", "json"]);
    let report = run.expect_exit(3).json();
    for (name, _, id) in &table {
        let found = found_in(&report, &format!("{name}.yaml"));
        assert_eq!(found, id.as_slice(), "{name}: {report:#}");
    }
    assert_eq!(found_in(&report, "broken.yaml"), ["manifest-rejected"]);
    assert_eq!(
        report["objects"],
        json!({"total": 15, "accepted": 4, "existing": 2, "rejected": 4, "unjudged": 5})
    );
    assert!(!run.output().contains("hunter2"));

    let requests = CLUSTER.requests_by(&host.user);
    assert!(requests.iter().any(|request| request.verb == "update"));
    assert!(!requests.iter().any(|request| request.is_write()));
    assert!(!CLUSTER.has(&table[0].1));
    assert!(CLUSTER.live(&old_widget).unwrap()["status"].is_null());
}

#[test]
fn it_honours_validate_and_passes_what_merely_waits() {
    let host = Host::new(BINARY, &CLUSTER);
    let typo = with(config_map("default", "dry-typo"), json!({"dta": {}}));
    host.write_manifest("typo.yaml", typo);
    host.write_manifest("later.yaml", config_map("later", "c"));

    let mut run = host.apply(&["--dry-run=server"]);
    run.expect_exit(0).assert_said(&[
        "unknown field \"dta\"",
        "Dry run of 2 objects, 1 would be created, 1 not judged.",
    ]);
    let mut run = host.apply(&["--dry-run", "--validate=strict"]);
    run.expect_exit(3).assert_said(&["typo.yaml", "\"dta\""]);
    let mut run = host.apply(&["--dry-run", "--validate=ignore"]);
    assert!(!run.expect_exit(0).output().contains("dta"));
}

#[test]
fn a_missing_permission_is_a_refusal() {
    let laptop = Laptop::new("dry-forbidden");
    let nobody = CLUSTER.authority.issue(&lab::pki::Subject::named("nobody"));
    laptop.write(
        "kubeconfig",
        CLUSTER.authority.kubeconfig(CLUSTER.url(), &nobody),
    );
    let mut run = laptop.apply(&["--dry-run"]);
    run.expect_exit(3)
        .assert_said(&["\"nobody\"", "1 rejected"]);
}

/// Against a server that answers the first writes with `codes`, and accepts the later ones.
fn dry_run_against(codes: &'static [u16]) -> (Run, Server, Laptop) {
    let writes = AtomicUsize::new(0);
    let server = Server::start(None, move |request, out| {
        let listing = json!({"resources": [
            {"name": "configmaps", "kind": "ConfigMap", "namespaced": true},
        ]});
        let code = match request.method.as_str() {
            "POST" => codes.get(writes.fetch_add(1, Ordering::Relaxed)),
            _ => None,
        };
        respond(
            out,
            *code.unwrap_or(&200),
            &[],
            listing.to_string().as_bytes(),
        )
    });
    let laptop = Laptop::new("mocked");
    let cluster = json!({"server": format!("http://{}", server.address)});
    laptop.write("kubeconfig", kubeconfig(cluster, json!({})).to_string());
    (laptop.apply(&["--dry-run"]), server, laptop)
}

#[test]
fn throttling_is_waited_out_and_a_failing_server_is_no_success() {
    let (mut run, _server, _laptop) = dry_run_against(&[429, 429, 429]);
    run.expect_exit(0).assert_said(&["1 would be created"]);

    let (mut run, _server, _laptop) = dry_run_against(&[503]);
    run.expect_exit(1).assert_said(&["1 not judged"]);

    let laptop = Laptop::new("no-server");
    let port = lab::Port::reserve();
    let cluster = json!({"server": format!("127.0.0.1:{}", port.number)});
    laptop.write("kubeconfig", kubeconfig(cluster, json!({})).to_string());
    let mut run = laptop.apply(&["--dry-run"]);
    run.expect_exit(1).assert_said(&["connection refused"]);
}

#[test]
fn running_out_of_file_descriptors_only_slows_it_down() {
    let host = Host::new(BINARY, &CLUSTER);
    let many: Vec<Value> = (0..40)
        .map(|n| config_map("default", &format!("few-{n}")))
        .collect();
    host.write_manifest("many.yaml", objects::documents(&many));

    let command = host.apply_command(&["--dry-run", "--verbose"]);
    let limited = wrap(&["sh", "-c", "ulimit -n 16 && exec \"$@\"", "sh"], &command);
    let mut run = Run::spawn(limited);
    run.expect_exit(0)
        .assert_said(&["too many open files", "40 would be created"]);
}
