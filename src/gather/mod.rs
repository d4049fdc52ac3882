//! Packing the evidence of a run into one archive that holds no secret.

mod archive;
mod cluster;
mod files;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use futures_util::future::join_all;
use serde_json::{Value, json};

use crate::doctor;
use crate::failure::Failure;
use crate::host::systemd;
use crate::redact::Redactor;
use crate::state::{State, StateDir};
use crate::status::{Snapshot, screen};
use archive::Archive;

const UNITS: [&str; 6] = [
    "pilotlight.service",
    "pilotlight-extract.service",
    "bootkube.service",
    "kubelet.service",
    "crio.service",
    "containerd.service",
];

#[derive(serde::Serialize)]
pub struct Summary {
    pub file: String,
    pub bytes: u64,
    pub entries: usize,
    /// Files that are only listed, because they may hold secrets.
    pub withheld: usize,
    /// What could not be collected, and why.
    pub gaps: Vec<String>,
}

enum Content {
    Text(String),
    Json(Value),
}

/// Everything enters through the redactor's first step, and leaves through its second.
#[derive(Default)]
struct Bundle {
    redactor: Redactor,
    entries: Vec<(String, Content)>,
    /// A line for each file of the host that was looked at.
    listing: Vec<String>,
    withheld: usize,
    gaps: Vec<String>,
}

impl Bundle {
    fn add_text(&mut self, name: &str, text: &str) {
        let text = self.redactor.hide_in_text(text);
        self.entries.push((name.into(), Content::Text(text)));
    }

    fn add_json(&mut self, name: &str, mut document: Value) {
        self.redactor.hide(&mut document);
        self.entries.push((name.into(), Content::Json(document)));
    }

    fn write(mut self, mut archive: Archive) -> Result<Summary, Failure> {
        let (listing, gaps) = (self.listing.join("\n"), self.gaps.join("\n"));
        self.add_text("files.txt", &(listing + "\n"));
        if !gaps.is_empty() {
            self.add_text("gaps.txt", &(gaps + "\n"));
        }
        let entries = self.entries.len();
        for (name, content) in self.entries {
            let text = match content {
                Content::Text(text) => self.redactor.scrub_text(&text),
                Content::Json(mut document) => {
                    self.redactor.scrub(&mut document);
                    format!("{document:#}\n")
                }
            };
            archive.add(&self.redactor.scrub_text(&name), text.as_bytes())?;
        }
        let gaps = self.gaps.iter().map(|gap| self.redactor.scrub_text(gap));
        Ok(Summary {
            file: archive.path().display().to_string(),
            bytes: archive.finish()?,
            entries,
            withheld: self.withheld,
            gaps: gaps.collect(),
        })
    }
}

/// Collects what there is: a source that fails is noted as a gap, and stops nothing.
pub async fn gather(
    dir: &StateDir,
    asset_dir: Option<PathBuf>,
    file: Option<&Path>,
) -> Result<Summary, Failure> {
    let archive = Archive::create(file)?;
    let mut bundle = Bundle::default();
    let mut state = add_status(&mut bundle, dir);
    if let Some(asset_dir) = asset_dir {
        state.settings.asset_dir = asset_dir;
    }
    let (findings, journals, dumps) = tokio::join!(
        doctor::diagnose(dir),
        journals(&state),
        cluster::dump(&state)
    );

    bundle.add_text("findings.txt", &crate::report::screen::render(&findings));
    bundle.add_json("findings.json", json!(findings));
    for (name, journal) in journals {
        match journal {
            Ok(text) if text.is_empty() => {}
            Ok(text) => bundle.add_text(&format!("journal/{name}.log"), &text),
            Err(cause) => bundle.gaps.push(format!("the journal: {cause}")),
        }
    }
    for dump in dumps {
        match dump {
            Ok((name, document)) => bundle.add_json(&format!("api/{name}.json"), document),
            Err(cause) => bundle.gaps.push(cause),
        }
    }
    files::add_all(&mut bundle, dir, &state.settings);
    bundle.gaps.dedup();
    bundle.write(archive)
}

fn add_status(bundle: &mut Bundle, dir: &StateDir) -> State {
    let version = concat!("pilotlight ", env!("CARGO_PKG_VERSION"));
    let now = jiff::Timestamp::now();
    bundle.add_text("version.txt", &format!("{version}, gathered at {now}\n"));
    match Snapshot::take(dir) {
        Ok(snapshot) => {
            bundle.add_text("status.txt", &screen::render(&snapshot, true));
            snapshot.state
        }
        Err(failure) => {
            bundle.gaps.push(format!("the status: {failure}"));
            State::default()
        }
    }
}

async fn journals(state: &State) -> Vec<(&str, Result<String, String>)> {
    let own = systemd::own_journal().await;
    if own.is_err() {
        return vec![("pilotlight", own)];
    }
    let units: BTreeSet<&str> = (UNITS.into_iter())
        .chain(state.agent.unit.as_deref())
        .collect();
    let of_unit = async |unit| (unit, systemd::unit_journal(unit).await);
    let mut journals = join_all(units.into_iter().map(of_unit)).await;
    journals.push(("pilotlight", own));
    journals
}
