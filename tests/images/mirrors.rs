//! registries.conf and its drop-ins.

use crate::host::{Host, OC, cli_layer};
use crate::registry::{Registry, digest_of, host_architecture};

/// Nothing listens on this port.
const DOWN: &str = "127.0.0.1:1";

fn table(kind: &str, location: &str, more: &str) -> String {
    format!("[[{kind}]]\nlocation = \"{location}\"\n{more}\n")
}

fn mirror(location: &str) -> String {
    table("registry.mirror", location, "insecure = true")
}

#[test]
fn a_digest_only_mirror_serves_a_blocked_registry_as_the_installer_sets_it_up() {
    let (host, registry) = (Host::new(), Registry::plain());
    let image = registry.image("copy/cli", host_architecture(), &[cli_layer()]);
    registry.tag("copy/cli:4", &image);
    let upstream = table(
        "registry",
        &format!("{DOWN}/ocp"),
        "mirror-by-digest-only = true\nblocked = true",
    );
    let copy = mirror(&format!("{}/copy", registry.address));
    host.write("registries.conf.d/10-mirror.conf", upstream + &copy);
    host.write("registries.conf.d/20-ignored.conf.bak", "not TOML");

    host.gets_oc(&format!(
        "{DOWN}/ocp/cli@{}",
        image["digest"].as_str().unwrap()
    ));
    host.fails(
        &[&format!("{DOWN}/ocp/cli:4"), OC],
        3,
        "10-mirror.conf [blocked]",
    );
}

#[test]
fn mirrors_that_are_down_empty_or_corrupt_are_passed_over() {
    let [empty, corrupt, upstream] = [(); 3].map(|()| Registry::plain());
    corrupt.push("cli:4", &[cli_layer()]);
    std::fs::write(corrupt.stored(&digest_of(&cli_layer())), "rubbish").unwrap();
    let mirrors = [DOWN, &empty.address, &corrupt.address]
        .map(mirror)
        .concat();

    let host = Host::new();
    host.write(
        "registries.conf",
        table("registry", &upstream.address, "insecure = true") + &mirrors,
    );
    host.gets_oc(&upstream.push("cli:4", &[cli_layer()]));
}

#[test]
fn the_mirrors_answer_is_reported_before_an_upstream_out_of_reach() {
    let (host, registry) = (Host::new(), Registry::plain());
    host.write(
        "registries.conf",
        table("registry", DOWN, "") + &mirror(&registry.address),
    );
    let stderr = host.fails(&[&format!("{DOWN}/cli:4"), OC], 3, "[no-such-tag]");
    let expected = format!("error: mirror {} does not have", registry.address);
    assert!(
        stderr.starts_with(&expected) && stderr.contains(DOWN),
        "{stderr}"
    );
}

#[test]
fn the_http_prefix_does_not_cover_a_mirror() {
    let (host, registry) = (Host::new(), Registry::plain());
    registry.push("cli:4", &[cli_layer()]);
    let secure_mirror = table("registry.mirror", &registry.address, "");
    host.write(
        "registries.conf",
        table("registry", DOWN, "") + &secure_mirror,
    );
    let stderr = host.fails(&[&format!("http:{DOWN}/cli:4"), OC], 3, "[plain-http]");

    let (_, lines) = stderr.split_once(".conf:\n").unwrap();
    host.write("registries.conf.d/zz.conf", lines);
    host.gets_oc(&format!("{DOWN}/cli:4"));
}

#[test]
fn a_broken_drop_in_is_named() {
    let host = Host::new();
    host.write(
        "registries.conf.d/50-typo.conf",
        "[[registry]]\nlocation = unquoted\n",
    );
    host.fails(&[&format!("{DOWN}/cli:4"), OC], 3, "50-typo.conf: line 2");
}
