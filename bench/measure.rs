//! Wall time, CPU time and peak memory of a whole process.
//!
//! Linux counts a parent's memory in the peak of a child that it forks. So the contender is started
//! by a fresh, small copy of this program, not by the one that holds the workload.

use std::process::{Command, ExitCode};
use std::thread::sleep;
use std::time::{Duration, Instant};

use lab::Run;
use lab::process::{Process, usage_of_children, wrap};
use serde::{Deserialize, Serialize};

pub const FLAG: &str = "--measure";

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Sample {
    pub seconds: f64,
    pub cpu_seconds: Option<f64>,
    pub megabytes: Option<f64>,
    pub requests: usize,
}

/// Runs `command`, which must succeed. `None` if it takes longer than `limit`.
pub fn process(command: &Command, limit: Duration) -> Option<Sample> {
    let this_program = std::env::current_exe().unwrap();
    let mut run = Run::spawn(wrap(&[this_program.to_str().unwrap(), FLAG], command));
    let deadline = Instant::now() + limit;
    while run.is_running() {
        if Instant::now() > deadline {
            return None;
        }
        sleep(Duration::from_millis(200));
    }
    Some(serde_json::from_value(run.expect_exit(0).json()).unwrap())
}

/// The small copy's job: runs `arguments` and prints a [`Sample`].
pub fn run_and_report(arguments: &[String]) -> ExitCode {
    let mut command = Command::new(&arguments[0]);
    command.args(&arguments[1..]).stdout(std::io::stderr());
    let started = Instant::now();
    let status = Process::spawn(command).wait();
    let seconds = started.elapsed().as_secs_f64();
    let (cpu, peak_bytes) = usage_of_children();
    let sample = Sample {
        seconds,
        cpu_seconds: Some(cpu.as_secs_f64()),
        megabytes: Some(peak_bytes as f64 / 1e6),
        requests: 0,
    };
    println!("{}", serde_json::to_string(&sample).unwrap());
    if status.success() {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    }
}
