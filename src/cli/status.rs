use std::io::IsTerminal;
use std::time::Duration;

use super::output::{self, Output};
use crate::failure::Failure;
use crate::state::StateDir;
use crate::status::{KubeadmStatus, Snapshot, screen};

const EXAMPLES: &str = "\
Examples:
  pilotlight status
  pilotlight status --watch
  pilotlight status -o json | jq -r '.blocked[].cause'";

const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

/// Show where the bootstrap stands, and what holds it up
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Keep showing it until the run is over
    #[arg(short, long)]
    watch: bool,

    /// List every cause, object and repair
    #[arg(long)]
    all: bool,

    #[command(flatten)]
    output: Output,

    #[command(flatten)]
    state: StateDir,
}

pub async fn run(args: Args) -> Result<(), Failure> {
    if show_kubeadm(&args).await? {
        return Ok(());
    }
    let redraws = args.watch && !args.output.is_json() && std::io::stdout().is_terminal();
    let mut shown: Option<Snapshot> = None;
    loop {
        let snapshot = Snapshot::take(&args.state)?;
        let text = screen::render(&snapshot, args.all);
        if redraws {
            output::print(format!("{CLEAR_SCREEN}{text}"))?;
        } else if shown
            .as_ref()
            .is_none_or(|shown| snapshot.is_news_after(shown))
        {
            if args.output.is_json() {
                output::json(snapshot.to_json())?;
            } else {
                let gap = if shown.is_some() { "\n" } else { "" };
                output::print(format!("{gap}{text}"))?;
            }
        }
        if !args.watch || snapshot.is_over() {
            return Ok(());
        }
        shown = Some(snapshot);
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

/// For a host that only joins. False once there is a run of `start` to show instead.
async fn show_kubeadm(args: &Args) -> Result<bool, Failure> {
    let mut shown = None;
    while let Some(status) = KubeadmStatus::take(&args.state) {
        if shown.as_ref() != Some(&status) {
            if args.output.is_json() {
                output::json(status.to_json())?;
            } else {
                output::print(status.render())?;
            }
        }
        if !args.watch || status.is_over() {
            return Ok(true);
        }
        shown = Some(status);
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    Ok(false)
}
