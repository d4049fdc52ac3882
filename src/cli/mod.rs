//! Flags in, output out: a file per command.

mod extract;
mod ignition;
mod output;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::failure::Failure;

/// Bootstraps a Kubernetes or OpenShift control plane on first boot, then hands off.
#[derive(Parser)]
#[command(name = "pilotlight", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Ignition(ignition::Args),
    Extract(extract::Args),
}

pub fn run() -> ExitCode {
    let command = Cli::parse().command;
    match block_on(dispatch(command)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(failure) => {
            output::failure(&failure);
            ExitCode::from(failure.exit as u8)
        }
    }
}

async fn dispatch(command: Command) -> Result<(), Failure> {
    match command {
        Command::Ignition(args) => ignition::run(args).await,
        Command::Extract(args) => extract::run(args).await,
    }
}

/// Everything runs on one thread, so shared state needs no locks.
fn block_on(command: impl Future<Output = Result<(), Failure>>) -> Result<(), Failure> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .map_err(Failure::failed)?;
    let result = tokio::task::LocalSet::new().block_on(&runtime, command);
    // A name lookup cannot be cancelled, and one that hangs must not delay the exit.
    runtime.shutdown_background();
    result
}
