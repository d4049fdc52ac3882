//! Credentials that are replaced during a run.

use lab::Run;
use lab::objects::{self, config_map};
use lab::pki::{Authority, Subject};
use serde_json::json;

use crate::support::{CLUSTER, Laptop, admin_token, cluster_entry, kubeconfig};

const REFUSED: &str = "401 Unauthorized";

fn refused(laptop: &Laptop) -> Run {
    let mut run = laptop.apply(&["--verbose"]);
    run.wait_for_output(REFUSED);
    run
}

#[test]
fn a_replaced_kubeconfig_serves_writes_and_watches() {
    let laptop = Laptop::new("new-kubeconfig");
    let late = config_map("after-renewal", "late");
    laptop.host.write_manifest("z-late.yaml", &late);
    laptop.log_in(json!({"token": "stale"}));
    let mut run = refused(&laptop);

    let config = CLUSTER.kubeconfig_for("renewed");
    laptop.write("kubeconfig", config);
    run.until("a watch works", || {
        let requests = CLUSTER.requests_by("renewed");
        requests.iter().any(|request| request.verb == "watch")
    });
    CLUSTER.create(&objects::namespace("after-renewal"));

    laptop.expect_stored(&mut run);
    assert!(CLUSTER.has(&late));
}

#[test]
fn a_replaced_token_file_is_used() {
    let laptop = Laptop::new("new-token");
    laptop.write("token", "stale");
    laptop.log_in(json!({"tokenFile": "token"}));
    let mut run = refused(&laptop);

    laptop.write("token", admin_token("new-token"));
    laptop.expect_stored(&mut run);
}

#[test]
fn a_client_certificate_is_used_once_its_key_has_followed() {
    let laptop = Laptop::new("new-certificate");
    let admin = Subject::user("new-certificate", "system:masters");
    let foreign = Authority::new(&Subject::named("other")).issue(&admin);
    foreign.write(laptop.host.root(), "me");
    laptop.log_in(json!({"client-certificate": "me.crt", "client-key": "me.key"}));
    let mut run = refused(&laptop);

    let fresh = CLUSTER.authority.issue(&admin);
    laptop.write("me.crt", &fresh.certificate);
    run.wait_for_output("the key is not the certificate's");
    laptop.write("me.key", &fresh.key);
    laptop.expect_stored(&mut run);
}

#[test]
fn a_replaced_authority_is_trusted() {
    let laptop = Laptop::new("new-authority");
    let other = Authority::new(&Subject::named("other"));
    laptop.write("ca.crt", &other.identity.certificate);
    let cluster = json!({"server": CLUSTER.url(), "certificate-authority": "ca.crt"});
    let config = kubeconfig(cluster, json!({"token": admin_token("new-authority")}));
    laptop.write("kubeconfig", config.to_string());
    let mut run = laptop.apply(&["--verbose"]);
    run.wait_for_output("TLS failed");

    let authority = &CLUSTER.authority.identity.certificate;
    laptop.write("ca.crt", authority);
    laptop.expect_stored(&mut run);
}

#[test]
fn a_run_stays_with_its_context_and_its_server() {
    let laptop = Laptop::new("stays");
    let token = admin_token("stays");
    laptop.log_in(json!({"token": "stale"}));
    let mut run = refused(&laptop);

    // The same server by another name, so that following the file would end the run.
    let mut elsewhere = cluster_entry();
    elsewhere["server"] = format!("https://localhost:{}", CLUSTER.port()).into();
    let config = kubeconfig(elsewhere.clone(), json!({"token": token}));
    laptop.write("kubeconfig", config.to_string());
    run.wait_for_output("it now names another server");
    assert!(!CLUSTER.has(&laptop.object));

    let mut config = kubeconfig(cluster_entry(), json!({"token": token}));
    let cluster = json!({"name": "other", "cluster": elsewhere});
    let context = json!({"name": "other", "context": {"cluster": "other", "user": "lab"}});
    config["clusters"].as_array_mut().unwrap().push(cluster);
    config["contexts"].as_array_mut().unwrap().push(context);
    config["current-context"] = "other".into();
    laptop.write("kubeconfig", config.to_string());
    laptop.expect_stored(&mut run);
    assert_eq!(run.lines_with("localhost"), [""; 0]);
}
