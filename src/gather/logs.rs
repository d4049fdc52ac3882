//! The journals, and the ends of the containers' logs.

use std::collections::BTreeSet;

use futures_util::future::join_all;

use super::Bundle;
use crate::host::systemd;
use crate::state::State;

const UNITS: [&str; 6] = [
    "pilotlight.service",
    "pilotlight-extract.service",
    "bootkube.service",
    "kubelet.service",
    "crio.service",
    "containerd.service",
];

/// A name and its text, or why that is missing.
type Journal<'a> = (&'a str, Result<String, String>);

pub async fn journals(state: &State) -> Vec<Journal<'_>> {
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

pub fn add_journals(bundle: &mut Bundle, journals: Vec<Journal>) {
    for (name, journal) in journals {
        match journal {
            Ok(text) if text.is_empty() => {}
            Ok(text) => bundle.add_text(&format!("journal/{name}.log"), &text),
            Err(cause) => bundle.gaps.push(format!("the journal: {cause}")),
        }
    }
}
