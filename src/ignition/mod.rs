//! Ignition configs that carry this binary and its unit.

mod assets;
mod binary;
pub mod cluster;
mod config;
mod contents;
mod host_path;
mod images;
mod openshift;
mod start_flags;
mod unit_file;
mod units;

use std::path::{Path, PathBuf};

use assets::EmbeddedAssets;
use config::Config;
pub use host_path::HostPath;
pub use images::Images;
pub use start_flags::{Start, StartFlags};

use crate::failure::Failure;
use crate::host::files::{self, FileError};
use crate::text;

const LARGEST_INPUT: u64 = 256 << 20;

pub struct Request {
    pub base: Option<PathBuf>,
    pub assets: Option<PathBuf>,
    pub binary: PathBuf,
    pub binary_url: Option<String>,
    pub binary_path: HostPath,
    pub images: Images,
    pub start: Start,
}

pub struct Generated {
    pub json: String,
    pub spec_version: String,
    /// What the user should know about it, a line each.
    pub notes: Vec<String>,
}

/// Equal input gives equal bytes, and a config that is fed back as the base comes out unchanged.
pub fn generate(request: &Request) -> Result<Generated, Failure> {
    let mut config = match &request.base {
        Some(path) => Config::parse(path, &read(path)?)?,
        None => Config::empty(),
    };
    let mut notes = Vec::new();
    if config.merges_others() {
        notes.push("the configs that the base merges were not read; at boot they win".into());
    }

    let unit = if openshift::is_bootstrap_config(&config) {
        notes.extend(openshift::take_over(&mut config, request)?);
        openshift::BOOTKUBE_UNIT
    } else {
        // Under OpenShift a unit of its own approves nodes, with or without --approve-csrs.
        request.start.settings.require_approver()?;
        units::add_service(&mut config, &request.binary_path, &request.start)?;
        notes.extend(add_assets(&mut config, request)?);
        units::MAIN_UNIT
    };
    notes.extend(
        request
            .images
            .add_to(&mut config, &request.binary_path, unit)?,
    );
    units::add_catalog(&mut config, &request.binary_path)?;
    units::add_login_hint(&mut config, &request.binary_path, unit)?;
    // Last, because compressing takes a moment and a refusal should not.
    add_binary(&mut config, request)?;

    Ok(Generated {
        json: config.to_json(),
        spec_version: config.version().to_string(),
        notes,
    })
}

fn read(path: &Path) -> Result<Vec<u8>, Failure> {
    files::read(path, LARGEST_INPUT).map_err(FileError::into_bad_input)
}

fn add_assets(config: &mut Config, request: &Request) -> Result<Option<String>, Failure> {
    let folder = request.start.asset_folder()?;
    let Some(source) = &request.assets else {
        let in_base = config
            .file_paths()
            .any(|path| Path::new(path).starts_with(folder.as_str()));
        let note =
            format!("no assets are in this config: add --assets, or fill {folder} another way");
        return Ok((!in_base).then_some(note));
    };
    let assets = EmbeddedAssets::read(
        source,
        "give --assets the folder that holds auth/, tls/ and manifests/",
    )?;
    assets.add_to(config, folder.as_str())?;
    let note = format!("left out as hidden: {}", text::some_of(&assets.left_out, 5));
    Ok((!assets.left_out.is_empty()).then_some(note))
}

fn add_binary(config: &mut Config, request: &Request) -> Result<(), Failure> {
    let bytes = read(&request.binary)?;
    binary::require_static(&request.binary, &bytes)?;
    let contents = match &request.binary_url {
        Some(url) => binary::referenced(url, &bytes, config.minor_version())?,
        None => binary::embedded(&bytes),
    };
    config.put_file(request.binary_path.as_str(), 0o755, contents)
}
