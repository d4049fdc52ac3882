//! Mends the empty values that Go programs write and a CRD's schema refuses. No I/O.
//!
//! It only ever changes `""` and null, and never invents a value.

mod causes;
#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::manifest::path::{FieldPath, Segment};
pub(crate) use crate::schema;
pub use causes::FieldError;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Mode {
    #[default]
    Status,
    All,
    Off,
}

/// The part of an object that one write may mend. Metadata never is.
#[derive(Clone, Copy, Debug)]
pub struct Scope {
    pub status: bool,
    pub spec: bool,
}

impl Scope {
    pub fn of(mode: Mode) -> Self {
        Self {
            status: mode != Mode::Off,
            spec: mode == Mode::All,
        }
    }

    fn covers(self, path: &FieldPath) -> bool {
        match path.0.first() {
            Some(Segment::Key(key)) if key == "status" => self.status,
            Some(Segment::Key(key)) => {
                self.spec && !["apiVersion", "kind", "metadata"].contains(&key.as_str())
            }
            _ => false,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Repair {
    pub path: String,
    pub rule: String,
    pub action: String,
}

impl std::fmt::Display for Repair {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "{} is empty but {}: {}",
            self.path, self.rule, self.action
        )
    }
}

pub fn is_empty(value: &Value) -> bool {
    value.is_null() || value == ""
}

/// Holds nothing but empty values, like a Go struct that was never filled in.
pub fn is_hollow(value: &Value) -> bool {
    match value {
        Value::Object(fields) => fields.values().all(is_hollow),
        Value::Array(items) => items.iter().all(is_hollow),
        other => is_empty(other),
    }
}

enum Remedy {
    Use(Value, &'static str),
    LeaveOut(FieldPath),
}

/// An object under repair, and the repairs so far.
#[derive(Clone)]
pub struct Repairer<'a> {
    schema: &'a Value,
    scope: Scope,
    pub object: Value,
    pub repairs: Vec<Repair>,
}

impl<'a> Repairer<'a> {
    /// `version` is an entry of the CRD's `spec.versions`.
    pub fn new(version: &'a Value, scope: Scope, object: Value) -> Self {
        Self {
            schema: &version["schema"]["openAPIV3Schema"],
            scope,
            object,
            repairs: Vec::new(),
        }
    }

    /// Mends all that the schema alone shows to be refused.
    pub fn repair_by_schema(&mut self) {
        // Hollow parents go first: a default filled into one would keep it from being left out.
        for parents_only in [true, false] {
            // Backwards, so that dropping a list item does not move the paths still to come.
            for (path, _) in self.refusals().iter().rev() {
                let drops_parent =
                    matches!(self.remedy(path), Some(Remedy::LeaveOut(gone)) if gone != *path);
                if let Some(rule) = self.refusal(path).filter(|_| drops_parent || !parents_only) {
                    self.mend(path, &rule);
                }
            }
        }
    }

    /// The empty values that the schema refuses, each with its rule.
    pub fn refusals(&self) -> Vec<(FieldPath, String)> {
        let empties = self.empties_under(&FieldPath::default()).into_iter();
        empties
            .filter_map(|path| self.refusal(&path).map(|rule| (path, rule)))
            .collect()
    }

    fn refusal(&self, path: &FieldPath) -> Option<String> {
        let value = path.get(&self.object).filter(|value| is_empty(value))?;
        schema::refusal(schema::at(self.schema, path), value)
    }

    /// In document order.
    fn empties_under(&self, ancestor: &FieldPath) -> Vec<FieldPath> {
        let mut found = Vec::new();
        let mut pending: Vec<_> = ancestor
            .get(&self.object)
            .map(|value| (ancestor.clone(), value))
            .into_iter()
            .collect();
        while let Some((path, value)) = pending.pop() {
            if !path.0.is_empty() && !self.scope.covers(&path) {
                continue;
            }
            pending.extend(path.children(value).into_iter().rev());
            if is_empty(value) {
                found.push(path);
            }
        }
        found
    }

    fn remedy(&self, path: &FieldPath) -> Option<Remedy> {
        let is_scalar = is_empty(path.get(&self.object)?);
        if let Some((value, name)) =
            schema::prescribed(schema::at(self.schema, path)).filter(|_| is_scalar)
        {
            return Some(Remedy::Use(value.clone(), name));
        }
        let mut candidate = path.clone();
        while !schema::is_optional(self.schema, &self.object, &candidate) {
            candidate = candidate.split_last()?.0;
            if !is_hollow(candidate.get(&self.object)?) {
                return None;
            }
        }
        Some(Remedy::LeaveOut(candidate))
    }

    /// Whether there was a remedy for the refused value at `path`.
    fn mend(&mut self, path: &FieldPath, rule: &str) -> bool {
        let action = match self.remedy(path) {
            None => return false,
            Some(Remedy::Use(value, name)) => {
                let action = format!("used {name}, {value}");
                if let Some(slot) = path.get_mut(&mut self.object) {
                    *slot = value;
                }
                action
            }
            Some(Remedy::LeaveOut(gone)) => {
                self.remove(&gone);
                if gone == FieldPath::default().key("status") {
                    // A status that said nothing is not worth a word.
                    self.repairs
                        .retain(|repair| !repair.path.starts_with("status"));
                    return true;
                }
                if gone == *path {
                    "left it out".into()
                } else {
                    format!("left out {gone}, which held nothing else")
                }
            }
        };
        self.repairs.push(Repair {
            path: path.to_string(),
            rule: rule.into(),
            action,
        });
        true
    }

    fn remove(&mut self, path: &FieldPath) {
        let Some((parent, last)) = path.split_last() else {
            return;
        };
        match (parent.get_mut(&mut self.object), last) {
            (Some(Value::Object(fields)), Segment::Key(key)) => drop(fields.remove(key)),
            (Some(Value::Array(items)), Segment::Index(index)) if *index < items.len() => {
                drop(items.remove(*index))
            }
            _ => {}
        }
    }
}
