//! Settings and their defaults.

mod settings;
pub mod values;

pub use settings::*;

/// Where `ignition` puts the assets on a host.
pub const DEFAULT_ASSET_DIR: &str = "/opt/pilotlight";
/// Where OpenShift's installer puts them.
pub const OPENSHIFT_ASSET_DIR: &str = "/opt/openshift";
