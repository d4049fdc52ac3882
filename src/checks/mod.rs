//! What can be found offline, in the assets alone. docs/troubleshooting.md lists the ids.
//!
//! `preview` chooses and orders the checks. Each other file judges one subject.

pub mod images;
pub mod kubeconfig;
pub mod manifests;
mod pem;
mod preview;
pub mod static_pods;
pub mod tls;

use std::path::Path;

use crate::diagnosis::Cause;
pub use preview::Preview;

/// What `check` finds in an asset or manifest folder.
pub fn offline(path: &Path) -> Vec<Cause> {
    Preview::of(path, Default::default()).report.findings
}
