//! pilotlight lights a temporary control plane, applies a cluster's manifests and hands off.
//! docs/architecture.md describes the modules and the direction of their imports.

mod apply;
mod backoff;
mod bootstrap;
mod checks;
mod cli;
mod cluster;
mod csr;
mod duration;
mod failure;
mod handoff;
mod host;
mod ignition;
mod image;
mod json;
mod manifest;
#[cfg(test)]
mod mutation;
mod plan;
mod recover;
mod repair;
mod report;
mod state;
mod text;

use std::process::ExitCode;

fn main() -> ExitCode {
    host::process::prepare();
    cli::run()
}
