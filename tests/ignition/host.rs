//! A root folder that the real Ignition has provisioned.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use tempfile::TempDir;

use crate::workshop::write;

static TOOLS: LazyLock<PathBuf> = LazyLock::new(|| {
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/lab/find-ignition");
    let output = Command::new(script).output().unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap().trim().into()
});

/// Returns all that the command printed.
#[track_caller]
fn succeed(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let printed = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success(), "{command:?} failed: {printed}");
    printed
}

/// Warnings count too.
#[track_caller]
pub fn validate(config: &Path) {
    let printed = succeed(Command::new(TOOLS.join("ignition-validate")).arg(config));
    assert_eq!(printed, "");
}

pub struct Host(TempDir);

impl Host {
    #[track_caller]
    pub fn provision(config: &str) -> Self {
        let host = Self(TempDir::new().unwrap());
        let scratch = host.0.path();
        write(&scratch.join("config.ign"), config, 0o600);
        validate(&scratch.join("config.ign"));

        // Ignition insists on labelling what it writes; this policy labels nothing.
        write(
            &host.path("/etc/selinux/config"),
            "SELINUXTYPE=none\n",
            0o644,
        );
        let contexts = host.path("/etc/selinux/none/contexts/files/file_contexts");
        write(&contexts, "/.*\t<<none>>\n", 0o644);

        for stage in ["fetch", "files"] {
            let mut ignition = Command::new(TOOLS.join("ignition"));
            ignition
                .env_clear()
                .env("PATH", &*TOOLS)
                .env("IGNITION_CONFIG_FILE", scratch.join("config.ign"))
                .args(["-platform", "file", "-log-to-stdout", "-stage", stage]);
            for (flag, name) in [
                ("-root", "root"),
                ("-config-cache", "cache"),
                ("-state-file", "state"),
            ] {
                ignition.arg(flag).arg(scratch.join(name));
            }
            succeed(&mut ignition);
        }
        host
    }

    pub fn path(&self, on_host: &str) -> PathBuf {
        self.0
            .path()
            .join("root")
            .join(on_host.trim_start_matches('/'))
    }

    #[track_caller]
    pub fn text(&self, on_host: &str) -> String {
        fs::read_to_string(self.path(on_host)).unwrap_or_else(|error| panic!("{on_host}: {error}"))
    }

    pub fn mode(&self, on_host: &str) -> u32 {
        fs::metadata(self.path(on_host))
            .unwrap()
            .permissions()
            .mode()
            & 0o7777
    }

    /// The unit with its continued lines joined.
    pub fn unit(&self, name: &str) -> String {
        self.text(&format!("/etc/systemd/system/{name}"))
            .replace(" \\\n    ", " ")
    }

    pub fn enables(&self, unit: &str) -> bool {
        let presets = self.text("/etc/systemd/system-preset/20-ignition.preset");
        presets.lines().any(|line| line == format!("enable {unit}"))
    }

    /// systemd finds nothing to remark on in any unit.
    #[track_caller]
    pub fn verify_units(&self) {
        let units = fs::read_dir(self.path("/etc/systemd/system")).unwrap();
        let names = units.map(|entry| entry.unwrap().file_name().into_string().unwrap());
        for name in names.filter(|name| name.ends_with(".service")) {
            assert_eq!(self.analyze(&name, "info"), "", "{name}");
        }
    }

    /// The `ExecStart` commands as systemd has parsed them, in its own quoting.
    pub fn commands(&self, unit: &str) -> Vec<String> {
        let dump = self.analyze(unit, "debug");
        let (_, commands) = dump.split_once("-> ExecStart:\n").unwrap();
        let commands = commands
            .lines()
            .map_while(|line| line.trim().strip_prefix("Command Line: "));
        commands.map(String::from).collect()
    }

    #[track_caller]
    fn analyze(&self, unit: &str, log_level: &str) -> String {
        // What every operating system has, and the units therefore take for granted.
        for program in ["/bin/mkdir", "/bin/touch", "/usr/bin/journalctl"] {
            write(&self.path(program), "", 0o755);
        }
        write(
            &self.path("/usr/lib/systemd/system/sysinit.target"),
            "[Unit]\n",
            0o644,
        );
        succeed(
            Command::new(TOOLS.join("systemd-analyze"))
                .env("SYSTEMD_LOG_LEVEL", log_level)
                .args(["verify", "--man=no", "--root"])
                .arg(self.path("/"))
                .arg(unit),
        )
    }
}
