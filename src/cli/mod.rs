//! Flags in, output out: a file per command.

mod approve;
mod check;
mod doctor;
mod extract;
mod gather;
mod ignition;
mod output;
mod recover;
mod status;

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
    Approve(approve::Args),
    Check(check::Args),
    Status(status::Args),
    Doctor(doctor::Args),
    Recover(recover::Args),
    Gather(gather::Args),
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
        Command::Approve(args) => approve::run(args).await,
        Command::Check(args) => check::run(args).await,
        Command::Status(args) => status::run(args).await,
        Command::Doctor(args) => doctor::run(args).await,
        Command::Recover(args) => recover::run(args).await,
        Command::Gather(args) => gather::run(args).await,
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
