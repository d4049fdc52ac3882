//! Replies, routes, and what `--verbose` shows of them.

use std::sync::mpsc;

use lab::Run;
use lab::mock::{Server, respond};
use lab::objects::{config_map, secret};
use lab::process::{with_journald, wrap};
use serde_json::json;

use crate::support::{CLUSTER, Laptop, admin_token, cluster_entry, kubeconfig};

#[test]
fn a_reply_with_hundreds_of_warnings_is_read_also_beyond_ascii() {
    let laptop = Laptop::new("warned");
    let mut flat = config_map("default", "warned");
    for number in 0..150 {
        flat[format!("é{number}")] = "x".into();
    }
    laptop.host.write_manifest("object.yaml", flat);
    laptop.write("kubeconfig", CLUSTER.kubeconfig_for("warned"));

    let mut run = laptop.apply(&[]);
    laptop.expect_stored(&mut run);
    run.assert_said(&["unknown field \"é0\"", "1 created"]);
}

#[test]
fn with_ipv6_off_the_true_error_is_told() {
    let laptop = Laptop::new("no-ipv6");
    laptop.write("hosts", "127.0.0.1 both\n::1 both\n");
    let script = "ip link set lo up && ip -6 address flush dev lo \
        && mount --bind hosts /etc/hosts && exec \"$@\"";
    let isolate = ["unshare", "-Urnm", "sh", "-c", script, "sh"];
    for (server, words) in [("both", "connection refused"), ("[::1]", "is IPv6 off?")] {
        let config = kubeconfig(json!({"server": format!("{server}:6443")}), json!({}));
        laptop.write("kubeconfig", config.to_string());
        let command = laptop.bare_apply(&["--kubeconfig=kubeconfig"]);
        Run::spawn(wrap(&isolate, &command)).wait_for_output(words);
    }
}

#[test]
fn a_proxy_gets_its_password_and_the_log_does_not() {
    let laptop = Laptop::new("proxied");
    let (send, logins) = mpsc::channel();
    let proxy = Server::start(None, move |request, out| {
        let _ = send.send(request.header("proxy-authorization").map(String::from));
        respond(out, 502, &[], b"")
    });
    let mut cluster = cluster_entry();
    cluster["proxy-url"] = format!("http://me:hunter%402@{}", proxy.address).into();
    let config = kubeconfig(cluster, json!({}));
    laptop.write("kubeconfig", config.to_string());

    let mut run = laptop.apply(&["--verbose"]);
    run.wait_for_output("the proxy did not connect");
    assert_eq!(logins.recv().unwrap().unwrap(), "Basic bWU6aHVudGVyQDI=");
    assert!(!run.output().contains("hunter"), "{}", run.output());
}

#[test]
fn verbose_shows_each_request_and_no_secret() {
    let laptop = Laptop::new("verbose");
    let token = admin_token("verbose");
    laptop.log_in(json!({"token": token}));
    let hidden = secret("default", "verbose", "hunter2");
    laptop.host.write_manifest("secret.yaml", hidden);

    let mut run = laptop.apply(&["--verbose"]);
    laptop.expect_stored(&mut run);
    let writes = run.lines_with("debug: POST ");
    let created = writes.iter().filter(|line| line.contains("201 Created"));
    assert_eq!(created.count(), 2, "{}", run.output());
    for secret in [&token, "hunter2", "aHVudGVyMg"] {
        assert!(!run.output().contains(secret), "{}", run.output());
    }

    assert!(!laptop.apply(&[]).expect_exit(0).output().contains("debug"));
    let mut by_variable = laptop.bare_apply(&["--kubeconfig=kubeconfig"]);
    by_variable.env("PILOTLIGHT_VERBOSE", "1");
    let mut run = Run::spawn(by_variable);
    run.expect_exit(0).assert_said(&["409 Conflict"]);
}

#[test]
fn in_a_unit_verbose_lines_have_the_debug_priority() {
    let laptop = Laptop::new("journalled");
    laptop.write("kubeconfig", CLUSTER.kubeconfig_for("journalled"));
    let command = laptop.bare_apply(&["--kubeconfig=kubeconfig", "--verbose"]);
    laptop.expect_stored(&mut Run::spawn(with_journald(&command)));

    let journal = std::fs::read_to_string(laptop.host.root().join("journal.json")).unwrap();
    let write = journal.lines().find(|line| line.contains("\"POST "));
    let write: serde_json::Value = serde_json::from_str(write.expect(&journal)).unwrap();
    assert_eq!(write["PRIORITY"], "7");
}
