//! Extracting programs before `start`, and insecure registries.

use std::fs;

use crate::host::Host;
use crate::openshift::newest_bootstrap_ign;
use crate::workshop::{SECRET, Workshop, config_with, file_entry};

const DROP_INS: &str = "/etc/containers/registries.conf.d";

const MIRRORED: &str = r#"
[[registry]]
location = "a.test:5000"
[[registry.mirror]]
location = "b.test/cache"
[[registry.mirror]]
location = "c.test/cache"
"#;

/// The tables of the drop-in that the host reads last, which override all before them.
fn last_drop_in(host: &Host) -> toml::Value {
    let files = fs::read_dir(host.path(DROP_INS)).unwrap();
    let last = files.map(|file| file.unwrap().path()).max().unwrap();
    let table: toml::Table = fs::read_to_string(last).unwrap().parse().unwrap();
    table["registry"].clone()
}

#[test]
fn an_http_prefix_marks_the_registry_and_never_reaches_the_name() {
    let run = Workshop::new().run(&[
        "--extract=http:registry.test:8888/cli:4=/usr/bin/oc,/usr/bin/kubectl",
        "--extract=https://safe.test/tools=/bin/jq",
        "--extract-authfile=/etc/pull-secret.json",
    ]);
    let host = Host::provision(&run.config());
    host.verify_units();
    assert!(host.enables("pilotlight-extract.service"));

    let commands = host.commands("pilotlight-extract.service");
    let rest = "--to /usr/local/bin --timeout 0 --authfile /etc/pull-secret.json";
    let first =
        format!("pilotlight extract registry.test:8888/cli:4 /usr/bin/oc /usr/bin/kubectl {rest}");
    assert!(commands[0].ends_with(&first), "{commands:?}");
    assert!(commands[1].ends_with(&format!("extract safe.test/tools /bin/jq {rest}")));

    let tables = last_drop_in(&host);
    assert_eq!(tables.as_array().unwrap().len(), 1);
    assert_eq!(tables[0]["location"].as_str(), Some("registry.test:8888"));
    assert_eq!(tables[0]["insecure"].as_bool(), Some(true));
    assert!(
        run.stderr()
            .contains("registry.test:8888 without verified TLS")
    );
    assert!(!run.stderr().contains("safe.test"));
}

#[test]
fn under_openshift_programs_come_before_bootkube() {
    let arguments = ["--extract=a.test/cli=/usr/bin/oc", "--extract-to=/opt/bin"];
    let host = Host::provision(
        &Workshop::new()
            .run_on(newest_bootstrap_ign(), &arguments)
            .config(),
    );
    let unit = host.unit("pilotlight-extract.service");
    for line in [
        "Before=bootkube.service",
        "RequiredBy=bootkube.service",
        "ReadWritePaths=-/opt/bin",
    ] {
        assert!(unit.lines().any(|found| found == line), "{unit}");
    }
    assert!(!host.path(DROP_INS).exists());
    host.verify_units();
}

#[test]
fn marking_registries_keeps_their_mirrors_and_each_other() {
    let workshop = Workshop::new();
    let base = config_with(&[file_entry("/etc/containers/registries.conf", MIRRORED)]);
    let first = workshop
        .run_on(base, &["--insecure-registry=b.test"])
        .config();
    let second = workshop
        .run_on(first, &["--insecure-registry=a.test:5000"])
        .config();
    let both = [
        "--insecure-registry=a.test:5000",
        "--insecure-registry=b.test",
    ];
    assert_eq!(workshop.run_on(&second, &both).config(), second);

    let host = Host::provision(&second);
    assert_eq!(host.text("/etc/containers/registries.conf"), MIRRORED);
    let table = &last_drop_in(&host)[0];
    let insecure = |table: &toml::Value| table.get("insecure").is_some();
    assert!(insecure(table) && insecure(&table["mirror"][0]) && !insecure(&table["mirror"][1]));
    assert_eq!(
        table["mirror"][1]["location"].as_str(),
        Some("c.test/cache")
    );
}

#[test]
fn bad_images_and_registries_are_refused_unquoted() {
    let workshop = Workshop::new();
    for (argument, cause) in [
        ("--extract=a.test/cli".to_string(), "no = and path"),
        ("--extract=a.test/cli=oc".into(), "must start with /"),
        (
            format!("--extract=me:{SECRET}@a.test/cli=/oc"),
            "user or password",
        ),
        (
            "--insecure-registry=a.test\"\n[x]".into(),
            "HOST or HOST:PORT",
        ),
    ] {
        workshop.run(&[&argument]).assert_refused(2, cause);
    }
    for (name, text, cause) in [
        ("a.conf", "[[", "a.conf"),
        ("zzz.conf", MIRRORED, "would override"),
    ] {
        let base = config_with(&[file_entry(&format!("{DROP_INS}/{name}"), text)]);
        workshop
            .run_on(base, &["--insecure-registry=a.test"])
            .assert_refused(3, cause);
    }
}
