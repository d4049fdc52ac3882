//! Where a run stands, for a person who asks.

mod kubeadm;
pub mod screen;
mod snapshot;

pub use kubeadm::KubeadmStatus;
pub use snapshot::Snapshot;
