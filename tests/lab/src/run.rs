//! One run of a program under test.

use std::fs::{self, File};
use std::process::{Command, ExitStatus, Stdio};

use serde_json::Value;
use tempfile::TempDir;

use crate::process::{Process, Signal};
use crate::scratch::scratch;
use crate::wait::poll;

/// A running or finished program and its output. A failed wait shows what the program said.
pub struct Run {
    process: Process,
    folder: TempDir,
}

impl Run {
    pub fn spawn(mut command: Command) -> Run {
        let folder = scratch();
        let file = |name| File::create(folder.path().join(name)).expect("a file for output");
        command
            .stdin(Stdio::null())
            .stdout(file("stdout"))
            .stderr(file("stderr"));
        Run {
            process: Process::spawn(command),
            folder,
        }
    }

    pub fn id(&self) -> u32 {
        self.process.id()
    }

    pub fn stdout(&self) -> String {
        self.read("stdout")
    }

    pub fn stderr(&self) -> String {
        self.read("stderr")
    }

    /// Standard output, then standard error.
    pub fn output(&self) -> String {
        self.stdout() + &self.stderr()
    }

    /// Standard output, which must be one JSON value.
    #[track_caller]
    pub fn json(&self) -> Value {
        match serde_json::from_str(&self.stdout()) {
            Ok(value) => value,
            Err(error) => self.fail(&format!("stdout is not JSON: {error}")),
        }
    }

    /// The lines of output that contain `text`.
    pub fn lines_with(&self, text: &str) -> Vec<String> {
        let output = self.output();
        output
            .lines()
            .filter(|line| line.contains(text))
            .map(str::to_owned)
            .collect()
    }

    /// Asserts that the output so far contains each of `texts`.
    #[track_caller]
    pub fn assert_said(&self, texts: &[&str]) {
        let output = self.output();
        if let Some(text) = texts.iter().find(|text| !output.contains(**text)) {
            self.fail(&format!("it did not say {text:?}"));
        }
    }

    /// How it ended, or `None` while it runs.
    pub fn status(&mut self) -> Option<ExitStatus> {
        self.process.status()
    }

    pub fn is_running(&mut self) -> bool {
        self.status().is_none()
    }

    /// Waits for `condition`, and fails at once if the program ends without it.
    #[track_caller]
    pub fn until(&mut self, what: &str, mut condition: impl FnMut() -> bool) {
        let outcome = poll(|| {
            let status = self.status();
            if condition() {
                Some(Ok(()))
            } else {
                status.map(Err)
            }
        });
        match outcome {
            Some(Ok(())) => {}
            Some(Err(status)) => self.fail(&format!("it ended ({status}) before {what}")),
            None => self.fail(&format!("timed out waiting until {what}")),
        }
    }

    #[track_caller]
    pub fn wait_for_output(&mut self, text: &str) {
        let files = ["stdout", "stderr"].map(|name| self.folder.path().join(name));
        self.until(&format!("it said {text:?}"), || {
            let mut contents = files.iter().filter_map(|file| fs::read(file).ok());
            contents.any(|bytes| String::from_utf8_lossy(&bytes).contains(text))
        });
    }

    #[track_caller]
    pub fn wait(&mut self) -> ExitStatus {
        match poll(|| self.status()) {
            Some(status) => status,
            None => self.fail("it did not exit"),
        }
    }

    /// Waits for the end, which must come with exit status `code`.
    #[track_caller]
    pub fn expect_exit(&mut self, code: i32) -> &mut Run {
        let status = self.wait();
        if status.code() != Some(code) {
            self.fail(&format!("expected exit status {code}, got {status}"));
        }
        self
    }

    pub fn signal(&mut self, signal: Signal) {
        self.process.signal(signal);
    }

    /// `kill -9`, and waits until it is gone.
    pub fn kill(&mut self) {
        self.process.kill();
    }

    /// Panics with `problem` and the program's output.
    #[track_caller]
    pub fn fail(&self, problem: &str) -> ! {
        panic!("{problem}\n--- its output ---\n{}", self.output())
    }

    fn read(&self, name: &str) -> String {
        let bytes = fs::read(self.folder.path().join(name)).unwrap_or_default();
        String::from_utf8_lossy(&bytes).into_owned()
    }
}
