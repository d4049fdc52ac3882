//! Child processes that cannot outlive their owner.

use std::fs::{self, File};
use std::io;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::LazyLock;
use std::sync::mpsc::{Sender, channel};
use std::thread;
use std::time::Duration;

use nix::sys::resource::{Resource, UsageWho, getrlimit, getrusage, setrlimit};
pub use nix::sys::signal::Signal;
use nix::sys::time::TimeValLike;
use nix::sys::{prctl, signal};
use nix::unistd::Pid;

type Order = (Command, Sender<io::Result<Child>>);

/// The kernel sends the death signal when the parent *thread* ends, and a shared cluster outlives
/// the test thread that started it. So one thread that never ends starts every child.
static SPAWNER: LazyLock<Sender<Order>> = LazyLock::new(|| {
    let (sender, orders) = channel::<Order>();
    thread::spawn(move || {
        for (mut command, reply) in orders {
            let _ = reply.send(command.spawn());
        }
    });
    sender
});

/// A child that is killed when this value is dropped or this process ends.
pub struct Process(Child);

impl Process {
    pub fn spawn(mut command: Command) -> Process {
        let program = command.get_program().to_owned();
        // SAFETY: prctl is a bare system call, which is allowed between fork and exec.
        unsafe {
            command.pre_exec(|| Ok(prctl::set_pdeathsig(Signal::SIGKILL)?));
        }
        let (reply, spawned) = channel();
        SPAWNER.send((command, reply)).expect("the spawner runs");
        match spawned.recv().expect("the spawner answers") {
            Ok(child) => Process(child),
            Err(error) => panic!("cannot start {}: {error}", program.display()),
        }
    }

    pub fn id(&self) -> u32 {
        self.0.id()
    }

    /// How it ended, or `None` while it runs.
    pub fn status(&mut self) -> Option<ExitStatus> {
        self.0.try_wait().expect("the child can be waited for")
    }

    /// Blocks until it ends, with no deadline.
    pub fn wait(&mut self) -> ExitStatus {
        self.0.wait().expect("the child can be waited for")
    }

    pub fn signal(&mut self, signal: Signal) {
        // Once reaped, the id may belong to a stranger.
        if self.status().is_none() {
            let _ = signal::kill(Pid::from_raw(self.id() as i32), signal);
        }
    }

    /// `kill -9`, and waits until it is gone.
    pub fn kill(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

/// The CPU time of all children that were waited for, and the peak memory of the largest, in bytes.
pub fn usage_of_children() -> (Duration, u64) {
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN).expect("resource usage");
    let microseconds = (usage.user_time() + usage.system_time()).num_microseconds();
    (
        Duration::from_micros(microseconds as u64),
        usage.max_rss() as u64 * 1024,
    )
}

/// Raises the limit on open files as far as allowed.
pub fn allow_many_files() {
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE).expect("the limit on open files");
    setrlimit(Resource::RLIMIT_NOFILE, most, most).expect("the limit can be raised");
}

/// `inner` as the last arguments of `outer`, such as `["unshare", "-rm"]`, in the same environment.
pub fn wrap(outer: &[&str], inner: &Command) -> Command {
    let mut command = Command::new(outer[0]);
    command
        .args(&outer[1..])
        .arg(inner.get_program())
        .args(inner.get_args());
    for (name, value) in inner.get_envs() {
        match value {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }
    if let Some(folder) = inner.get_current_dir() {
        command.current_dir(folder);
    }
    command
}

/// A server whose output goes to a log file.
pub struct Daemon {
    pub process: Process,
    log: PathBuf,
}

impl Daemon {
    pub fn spawn(mut command: Command, log: &Path) -> Daemon {
        let file = File::options()
            .create(true)
            .append(true)
            .open(log)
            .expect("a log file");
        command.stdin(Stdio::null());
        command.stdout(file.try_clone().expect("a second handle"));
        command.stderr(file);
        Daemon {
            process: Process::spawn(command),
            log: log.to_owned(),
        }
    }

    /// Waits for `is_ready`, and shows the end of the log if the server exits or never gets there.
    pub fn wait_until(&mut self, mut is_ready: impl FnMut() -> bool) {
        let ready = crate::wait::poll(|| match self.process.status() {
            Some(_) => Some(false),
            None => is_ready().then_some(true),
        });
        if ready != Some(true) {
            let log = fs::read_to_string(&self.log).unwrap_or_default();
            let lines: Vec<_> = log.lines().collect();
            let tail = lines[lines.len().saturating_sub(15)..].join("\n");
            panic!(
                "a server did not come up; {} ends:\n{tail}",
                self.log.display()
            );
        }
    }
}

/// `command` with its output led to a systemd-journald of its own; see the script `with-journald`.
pub fn with_journald(command: &Command) -> Command {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/with-journald");
    let catalog = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/../../units/pilotlight.catalog"
    );
    wrap(
        &[
            "unshare",
            "-rmpf",
            "--kill-child",
            "--mount-proc",
            script,
            catalog,
        ],
        command,
    )
}
