//! Adding to a config that somebody else wrote.

use serde_json::{Value, json};

use crate::host::Host;
use crate::workshop::{SECRET, Workshop, config_with, entry, file_entry};

fn base(version: &str) -> Value {
    json!({
        "ignition": { "version": version, "timeouts": { "httpTotal": 30 } },
        "storage": {
            "files": [file_entry("/etc/hostname", "bootstrap")],
            "directories": [{ "path": "/etc/site" }],
        },
        "systemd": { "units": [
            { "name": "zincati.service", "mask": true },
            { "name": "pilotlight.service", "dropins": [
                { "name": "mine.conf", "contents": "[Service]\nNice=5\n" },
            ] },
        ] },
    })
}

/// Every field of `part` is in `whole`, and its lists begin those of `whole`.
fn contains(whole: &Value, part: &Value) -> bool {
    match part {
        Value::Object(fields) => fields
            .iter()
            .all(|(key, value)| contains(&whole[key], value)),
        Value::Array(items) => items
            .iter()
            .enumerate()
            .all(|(index, item)| contains(&whole[index], item)),
        _ => whole == part,
    }
}

#[test]
fn all_of_the_base_stays_unknown_fields_too() {
    let mut base = base("3.9.0-experimental");
    base["future"] = json!({ "big": u64::MAX, "text": "é\u{0}\n", "list": [1.5, null] });
    base["storage"]["future"] = json!([true]);
    base["storage"]["files"][0]["future"] = json!("kept");
    base["systemd"]["units"][1]["future"] = json!("kept");

    let config = Workshop::new().run_on(&base, &[]).json();
    assert!(contains(&config, &base), "{config}");
    assert_eq!(
        entry(&config["systemd"]["units"], "pilotlight.service")["enabled"],
        true
    );
}

#[test]
fn ignition_takes_the_result_in_each_version_of_the_base() {
    for version in ["3.0.0", "3.1.0", "3.2.0", "3.3.0"] {
        let run = Workshop::new().run_on(base(version), &[]);
        assert_eq!(run.json()["ignition"]["version"], version);
        let host = Host::provision(&run.config());
        assert_eq!(host.text("/etc/hostname"), "bootstrap");
        assert!(
            host.unit("pilotlight.service.d/mine.conf")
                .contains("Nice=5")
        );
        assert!(host.enables("pilotlight.service"));
    }
}

#[test]
fn a_second_run_changes_nothing_and_new_flags_replace_the_old() {
    let workshop = Workshop::new();
    workshop.write_assets();
    let flags = |masters| {
        [
            "--assets",
            "assets",
            "--binary-path=/opt/bin/p",
            "--",
            masters,
        ]
    };

    let first = workshop
        .run_on(base("3.2.0"), &flags("--masters=1"))
        .config();
    assert_eq!(
        workshop.run_on(&first, &flags("--masters=1")).config(),
        first
    );
    assert_eq!(
        workshop.run_on(&first, &flags("--masters=3")).config(),
        workshop
            .run_on(base("3.2.0"), &flags("--masters=3"))
            .config()
    );
}

#[test]
fn a_base_that_cannot_be_used_is_refused_by_name() {
    let with = |section: &str, value: Value| {
        json!({ "ignition": { "version": "3.2.0" }, section: value }).to_string()
    };
    let twice = file_entry("/etc/a", SECRET);
    let replace = json!({ "version": "3.2.0", "config": { "replace": { "source": "data:," } } });
    let link = json!({ "links": [{ "path": "/usr/local/bin", "target": "/opt/bin" }] });
    let masked = json!({ "units": [{ "name": "pilotlight.service", "mask": true }] });
    for (base, cause) in [
        (String::new(), "it is empty"),
        (format!("{{\n\"a\": \"{SECRET}\" x"), "line 2"),
        ("[".repeat(100_000), "not JSON"),
        ("variant: fcos\nversion: 1.4.0\n".into(), "Butane"),
        (format!("\u{feff}{}", base("3.2.0")), "byte-order mark"),
        ("[]".into(), "no ignition.version"),
        (base("2.2.0").to_string(), "spec 2.2.0 is not supported"),
        (with("storage", json!(SECRET)), "storage is not an object"),
        (with("Storage", json!({})), "must be spelt storage"),
        (
            with("storage", json!({ "files": {} })),
            "storage.files is not a list",
        ),
        (
            with("systemd", json!({ "units": [7] })),
            "systemd.units[0] has no name",
        ),
        (
            config_with(&[twice.clone(), twice]).to_string(),
            "lists /etc/a twice",
        ),
        (with("ignition", replace), "ignition.config.replace"),
        (
            with("storage", link),
            "the link /usr/local/bin is in the way",
        ),
        (with("systemd", masked), "masks pilotlight.service"),
    ] {
        let run = Workshop::new().run_on(base, &[]);
        run.assert_refused(3, cause);
        assert!(run.stderr().starts_with("error: base.ign: "), "{cause}");
    }
}
