//! Image names, and what real registries say of static pods' images.

use lab::objects::{object, with};
use serde_json::json;

use crate::registry::{self, Identity, Layer, Registry};
use crate::support::*;

#[test]
fn a_bad_name_is_an_error_in_every_workload_with_its_correction() {
    let host = Dark::new().host;
    let container = json!({"name": "copy", "image": "http:registry.test:8888/cli:4"});
    let template = json!({"template": {"spec": {"initContainers": [container]}}});
    let workloads = [
        ("apps/v1", "Deployment", json!({"spec": template})),
        ("apps/v1", "DaemonSet", json!({"spec": template})),
        ("apps/v1", "StatefulSet", json!({"spec": template})),
        ("batch/v1", "Job", json!({"spec": template})),
        (
            "batch/v1",
            "CronJob",
            json!({"spec": {"jobTemplate": {"spec": template}}}),
        ),
        ("v1", "PodTemplate", template.clone()),
    ];
    for (version, kind, body) in &workloads {
        let workload = with(object(version, kind, "default", "w"), body.clone());
        host.write_manifest(&format!("{kind}.yaml"), workload);
    }
    let kinds = workloads.map(|(_, kind, _)| kind);
    for found in [check(&host), doctor_of_assets(&host)] {
        let finding = found.expect("error", "image-name-invalid", &kinds);
        assert!(
            finding["fix"]
                .to_string()
                .contains("as registry.test:8888/cli:4")
        );
        assert_eq!(finding["stops_start"], false);
    }

    let image = "me:hunter2@registry.test/cli";
    host.write_static_pod("api.yaml", pod_with(json!({"image": image})));
    let found = check(&host);
    let finding = found.expect("error", "image-name-invalid", &["api.yaml"]);
    assert_eq!(finding["stops_start"], true);
    assert!(!found.0.to_string().contains("hunter2"));
}

#[test]
fn registry_faults_are_told_apart() {
    sealed(|| {
        let dark = Dark::new();
        let host = &dark.host;
        overlay(host, "/etc/resolv.conf", "nameserver 127.0.0.1\n");
        let layers = [Layer::default().program("oc", "hello").gzip()];
        let plain = Registry::plain();
        let stranger = Registry::with_tls(Identity::from_private_ca());
        let trusted = Registry::with_tls(Identity::from_private_ca());
        let locked = Registry::start(registry::Options {
            tls: Some(Identity::from_private_ca()),
            password: true,
            ..Default::default()
        });
        let certs = host.root().join("certs.d");
        trusted.trust_in(&certs);
        locked.trust_in(&certs);
        let secret = registry::write(&host.root().join("auth.json"), locked.pull_secret("wrong"));
        let mirror = format!(
            "[[registry]]\nlocation = \"upstream.test\"\n[[registry.mirror]]\nlocation = \"{}\"\n",
            trusted.address
        );
        let conf = registry::write(&host.root().join("registries.conf"), mirror);

        trusted.push("cli:1", &layers);
        let images = [
            plain.push("cli:1", &layers),
            stranger.push("cli:1", &layers),
            locked.push("cli:1", &layers),
            format!("{}/cli:2", trusted.address),
            "nowhere.test/cli:1".into(),
            "upstream.test/cli:1".into(),
            "localhost/cli:1".into(),
        ];
        let containers = images
            .iter()
            .map(|image| json!({"name": "c", "image": image}));
        let never = json!({"name": "c", "image": "never.test/cli", "imagePullPolicy": "Never"});
        let mut pod = pod_with(json!({}));
        pod["spec"]["containers"] = containers.chain([never]).collect();
        host.write_static_pod("api.yaml", pod);

        let mut start = host.start_command(&[]);
        start
            .arg("--certs-dir")
            .arg(certs)
            .arg("--authfile")
            .arg(secret);
        start.arg("--registries-conf").arg(conf);
        let _agent = lab::Run::spawn(start);
        let found = doctor_until(host, |found| {
            found.is_fine("agent") && !found.ids().contains(&"image-unreachable")
        });
        found.expect(
            "warning",
            "image-plain-http",
            &[&images[0], "insecure = true"],
        );
        found.expect("warning", "image-untrusted-certificate", &[&images[1]]);
        found.expect("warning", "image-bad-credentials", &[&images[2]]);
        found.expect("warning", "image-no-such-tag", &[&images[3]]);
        found.expect("warning", "image-no-dns", &[&images[4]]);
        let about_images = found
            .ids()
            .into_iter()
            .filter(|id| id.starts_with("image-"));
        assert_eq!(about_images.count(), 5, "{:#}", found.0);
    });
}
