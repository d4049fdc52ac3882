//! A wall clock that jumps, for the agent alone, through libfaketime.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use jiff::Timestamp;
use lab::Host;

/// Beyond every deadline, and within the life of the lab's certificates.
pub const JUMPS: [&str; 3] = ["+200d", "+5h", "-20h"];

pub struct Clock {
    library: PathBuf,
    offset_file: PathBuf,
}

impl Clock {
    pub fn new(host: &Host) -> Clock {
        let multiarch = format!("/usr/lib/{}-linux-gnu", std::env::consts::ARCH);
        let mut candidates = [&multiarch, "/usr/lib64", "/usr/lib"]
            .into_iter()
            .map(|folder| Path::new(folder).join("faketime/libfaketime.so.1"));
        let library = candidates
            .find(|path| path.exists())
            .expect("install the libfaketime package");
        let clock = Clock {
            library,
            offset_file: host.root().join("clock"),
        };
        clock.jump("+0");
        clock
    }

    pub fn govern(&self, command: &mut Command) {
        command
            .env("LD_PRELOAD", &self.library)
            .env("FAKETIME_TIMESTAMP_FILE", &self.offset_file);
        command
            .env("FAKETIME_NO_CACHE", "1")
            .env("FAKETIME_DONT_FAKE_MONOTONIC", "1")
            .env("NO_FAKE_STAT", "1");
    }

    pub fn jump(&self, offset: &str) {
        let next = self.offset_file.with_extension("next");
        fs::write(&next, format!("{offset}\n")).unwrap();
        fs::rename(next, &self.offset_file).unwrap();
    }

    pub fn assert_was_seen(&self, host: &Host) {
        let state = host.state_file("state.json");
        let last_phase = state["history"].as_array().unwrap().last().unwrap();
        let written: Timestamp = last_phase["at"].as_str().unwrap().parse().unwrap();
        let hours_off = written.duration_since(Timestamp::now()).as_hours();
        assert_ne!(hours_off, 0, "the agent's clock did not jump");
    }
}
