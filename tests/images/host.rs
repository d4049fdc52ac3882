//! A host to extract on: its own settings, no CA bundle, and a folder that holds an older `oc`.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::registry::{Layer, write};

pub const OC: &str = "/usr/bin/oc";

pub fn cli_layer() -> Vec<u8> {
    Layer::default().program("usr/bin/oc", "oc").gzip()
}

pub struct Host {
    root: TempDir,
    pub environment: Vec<(&'static str, String)>,
    /// A command that runs the rest of its arguments.
    pub wrapper: Vec<&'static str>,
}

impl Host {
    pub fn new() -> Self {
        let host = Self {
            root: tempfile::tempdir().unwrap(),
            environment: Vec::new(),
            wrapper: Vec::new(),
        };
        host.write("bin/oc", "the older oc");
        host.write("registries.conf", "");
        host
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    pub fn write(&self, name: &str, text: impl AsRef<[u8]>) {
        write(&self.path(name), text);
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut words = self.wrapper.clone();
        words.extend([env!("CARGO_BIN_EXE_pilotlight"), "extract"]);
        let mut command = Command::new(words[0]);
        command
            .args(&words[1..])
            .args(arguments)
            .current_dir(self.root.path())
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap())
            .env("HOME", self.path("home"))
            .env("XDG_RUNTIME_DIR", self.path("run"))
            .env("SSL_CERT_FILE", self.path("ca-bundle.crt"))
            .env("SSL_CERT_DIR", self.path("no-certs"))
            .env("PILOTLIGHT_TO", "bin")
            .env("PILOTLIGHT_TIMEOUT", "2m")
            .env("PILOTLIGHT_REGISTRIES_CONF", "registries.conf")
            .env("PILOTLIGHT_CERTS_DIR", "certs.d")
            .envs(self.environment.iter().cloned());
        command
    }

    /// Expects success, and returns what was written to stdout and stderr.
    #[track_caller]
    pub fn extracts(&self, arguments: &[&str]) -> (String, String) {
        let output = self.command(arguments).output().unwrap();
        let stderr = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.success(), "{stderr}");
        assert!(!self.path("bin/.pilotlight-extract").exists());
        (String::from_utf8(output.stdout).unwrap(), stderr)
    }

    /// Expects a working `oc` from an image made of `cli_layer`.
    #[track_caller]
    pub fn gets_oc(&self, image: &str) {
        self.write("bin/oc", "the older oc");
        self.extracts(&[image, OC]);
        assert_eq!(self.run("oc"), "oc");
    }

    /// Expects this exit status and message, and no change anywhere on the host. Returns stderr.
    #[track_caller]
    pub fn fails(&self, arguments: &[&str], status: i32, message: &str) -> String {
        let before = self.snapshot();
        let output = self.command(arguments).output().unwrap();
        let stderr = String::from_utf8(output.stderr).unwrap();
        assert!(stderr.contains(message), "no {message:?} in: {stderr}");
        assert!(stderr.contains("\nfix: "), "{stderr}");
        assert_eq!(output.status.code(), Some(status), "{stderr}");
        assert_eq!(self.snapshot(), before);
        stderr
    }

    /// What an extracted program prints.
    pub fn run(&self, name: &str) -> String {
        let output = Command::new(self.path("bin").join(name)).output().unwrap();
        String::from_utf8(output.stdout).unwrap().trim().to_string()
    }

    pub fn snapshot(&self) -> BTreeMap<PathBuf, Option<String>> {
        fn add(folder: &Path, found: &mut BTreeMap<PathBuf, Option<String>>) {
            for entry in fs::read_dir(folder).unwrap() {
                let path = entry.unwrap().path();
                if path.is_dir() {
                    add(&path, found);
                }
                found.insert(path.clone(), fs::read_to_string(path).ok());
            }
        }
        let mut found = BTreeMap::new();
        add(self.root.path(), &mut found);
        found
    }
}
