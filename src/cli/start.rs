use crate::failure::Failure;
use crate::state::{Settings, StateDir};
use crate::{bootstrap, csr};

const EXAMPLES: &str = "\
Examples:
  pilotlight start --asset-dir /opt/assets --masters 3 --approve-csrs
  pilotlight start --asset-dir /opt/openshift --required-pods ''

Killed or rebooted, the next start resumes. After hand-off it does nothing.";

/// Light a temporary control plane, apply the manifests, and hand off
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    state: StateDir,
    #[command(flatten)]
    settings: Settings,
}

pub async fn run(args: Args) -> Result<(), Failure> {
    let nodes = &args.settings.nodes;
    csr::check_selection(nodes)?;
    let narrows =
        !nodes.node.is_empty() || !nodes.node_pattern.is_empty() || nodes.max_nodes.is_some();
    if (narrows || nodes.any_node) && !args.settings.approve_csrs {
        return Err(
            Failure::usage("nodes are selected, but nothing would approve them")
                .with_fix("add --approve-csrs"),
        );
    }
    bootstrap::start(args.settings, &args.state).await
}
