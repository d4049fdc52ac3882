//! One thing that is wrong or worth knowing, and a collection of them.

use serde::Serialize;

use crate::failure::Failure;
use crate::text;

/// The gravest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Severity {
    Error,
    Warning,
    /// The check could not be made, which is not the same as fine.
    Unchecked,
    Note,
}

impl Severity {
    pub fn name(self) -> &'static str {
        match self {
            Self::Error => "error",
            Self::Warning => "warning",
            Self::Unchecked => "could not check",
            Self::Note => "note",
        }
    }

    pub fn error_if(is_error: bool) -> Self {
        if is_error { Self::Error } else { Self::Warning }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Cause {
    /// Stable: scripts and `recover` go by it.
    pub id: &'static str,
    pub severity: Severity,
    pub summary: String,
    pub evidence: Vec<String>,
    /// May have several lines. What follows `run: ` on a line is a shell command.
    pub fix: String,
    /// Success is impossible until this is put right.
    pub stops_start: bool,
}

impl Cause {
    pub fn new(severity: Severity, id: &'static str, summary: impl Into<String>) -> Self {
        Self {
            id,
            severity,
            summary: summary.into(),
            evidence: Vec::new(),
            fix: String::new(),
            stops_start: false,
        }
    }

    pub fn error(id: &'static str, summary: impl Into<String>) -> Self {
        Self::new(Severity::Error, id, summary)
    }

    pub fn warning(id: &'static str, summary: impl Into<String>) -> Self {
        Self::new(Severity::Warning, id, summary)
    }

    pub fn unchecked(id: &'static str, subject: impl Into<String>) -> Self {
        Self::new(Severity::Unchecked, id, subject)
    }

    pub fn note(id: &'static str, summary: impl Into<String>) -> Self {
        Self::new(Severity::Note, id, summary)
    }

    pub fn because(mut self, evidence: impl Into<String>) -> Self {
        self.evidence.push(evidence.into());
        self
    }

    pub fn with_evidence(mut self, evidence: impl IntoIterator<Item = String>) -> Self {
        self.evidence.extend(evidence);
        self
    }

    pub fn with_fix(mut self, fix: impl Into<String>) -> Self {
        self.fix = fix.into();
        self
    }

    pub fn stopping_if(mut self, stops_start: bool) -> Self {
        self.stops_start = stops_start;
        self
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }
}

/// Joins findings that differ only in their evidence, so that one cause is told once.
pub fn merged(findings: impl IntoIterator<Item = Cause>) -> Vec<Cause> {
    let mut positions = std::collections::BTreeMap::new();
    let mut merged: Vec<Cause> = Vec::new();
    for finding in findings {
        let words = (finding.summary.clone(), finding.fix.clone());
        let key = (finding.id, finding.severity, finding.stops_start, words);
        let position = *positions.entry(key).or_insert(merged.len());
        match merged.get_mut(position) {
            Some(first) => first.evidence.extend(finding.evidence),
            None => merged.push(finding),
        }
    }
    merged
}

#[derive(Default, Serialize)]
pub struct Report {
    /// By severity, and within one severity in the order of adding.
    pub findings: Vec<Cause>,
    /// The subjects that were checked and found in order.
    pub fine: Vec<&'static str>,
}

impl Report {
    /// Adds the outcome of checking `subject`.
    pub fn checked(&mut self, subject: &'static str, findings: Vec<Cause>) {
        if findings
            .iter()
            .all(|found| found.severity == Severity::Note)
        {
            self.fine.push(subject);
        }
        self.add(findings);
    }

    pub fn add(&mut self, findings: impl IntoIterator<Item = Cause>) {
        for finding in findings {
            let after = |other: &Cause| other.severity <= finding.severity;
            let position = self.findings.partition_point(after);
            self.findings.insert(position, finding);
        }
    }

    pub fn has(&self, id: &str) -> bool {
        self.findings.iter().any(|finding| finding.id == id)
    }

    pub fn count(&self, severity: Severity) -> usize {
        let findings = self.findings.iter();
        findings.filter(|found| found.severity == severity).count()
    }

    /// How a command that has printed this report ends.
    pub fn verdict(&self) -> Result<(), Failure> {
        match self.count(Severity::Error) {
            0 => Ok(()),
            errors => Err(Failure::needs_person(text::count(errors, "error")).already_reported()),
        }
    }
}
