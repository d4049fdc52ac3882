//! The examples in ignition/ work as their comments say.

use std::fs;
use std::path::{Path, PathBuf};

use crate::host::validate;
use crate::workshop::Workshop;

fn example(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("ignition")
        .join(name)
}

#[test]
fn each_base_takes_the_command_in_its_butane_file() {
    for system in ["fedora-coreos", "flatcar"] {
        let butane = fs::read_to_string(example(&format!("{system}.bu"))).unwrap();
        let comments = butane.replace("\\\n#", "");
        let (_, command) = comments.split_once("pilotlight ignition ").unwrap();
        let arguments: Vec<&str> = command.lines().next().unwrap().split_whitespace().collect();

        let workshop = Workshop::new();
        workshop.write_assets();
        let base = format!("{system}.ign");
        fs::copy(example(&base), workshop.path(&base)).unwrap();
        workshop.run(&arguments).config();
        validate(&workshop.path("bootstrap.ign"));
    }
}

#[test]
fn the_pointer_for_openshift_is_valid() {
    validate(&example("openshift-pointer.ign"));
}
