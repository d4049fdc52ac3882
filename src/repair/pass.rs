//! One pass over the refused values of an object, in time that is linear in their number.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{Repair, Repairer, is_empty, is_hollow};
use crate::json::Lenient;
use crate::manifest::path::{FieldPath, Segment};
use crate::schema;

pub enum Remedy {
    Use(Value, &'static str),
    LeaveOut(FieldPath),
}

#[derive(Default)]
pub struct Pass {
    /// For each list, the items that are left out. They stay as nulls until `finish`, so that
    /// no other item moves.
    left_out: BTreeMap<FieldPath, BTreeSet<usize>>,
    /// Which parents hold only empty values, as far as that has been asked.
    hollow: BTreeMap<FieldPath, bool>,
}

impl Pass {
    pub fn remedy(&mut self, repairer: &Repairer, path: &FieldPath) -> Option<Remedy> {
        let is_scalar = is_empty(path.get(&repairer.object)?);
        if self.is_left_out(path) {
            return None;
        }
        let prescribed = schema::prescribed(schema::at(repairer.schema, path));
        if let Some((value, name)) = prescribed.filter(|_| is_scalar) {
            return Some(Remedy::Use(value.clone(), name));
        }
        let mut candidate = path.clone();
        while !self.is_optional(repairer, &candidate) {
            candidate = candidate.split_last()?.0;
            let value = candidate.get(&repairer.object)?;
            let known = self.hollow.entry(candidate.clone());
            if !*known.or_insert_with(|| is_hollow(value)) {
                return None;
            }
        }
        Some(Remedy::LeaveOut(candidate))
    }

    fn is_left_out(&self, path: &FieldPath) -> bool {
        matches!(path.split_last(), Some((list, Segment::Index(index)))
            if self.left_out.get(&list).is_some_and(|gone| gone.contains(index)))
    }

    fn is_optional(&self, repairer: &Repairer, path: &FieldPath) -> bool {
        if let Some((list, Segment::Index(_))) = path.split_last()
            && let (Some(gone), Some(items)) =
                (self.left_out.get(&list), list.get(&repairer.object))
        {
            let least = schema::at(repairer.schema, &list)["minItems"].as_u64();
            return (items.list().len() - gone.len()) as u64 > least.unwrap_or(0);
        }
        schema::is_optional(repairer.schema, &repairer.object, path)
    }

    /// Whether there was a remedy for the refused value at `path`.
    pub fn mend(&mut self, repairer: &mut Repairer, path: &FieldPath, rule: &str) -> bool {
        if repairer.room.is_full() {
            return false;
        }
        let action = match self.remedy(repairer, path) {
            None => return false,
            Some(Remedy::Use(value, name)) => {
                let action = format!("used {name}, {value}");
                self.fill(&mut repairer.object, path, value);
                action
            }
            Some(Remedy::LeaveOut(gone)) => {
                self.remove(&mut repairer.object, &gone);
                if gone == FieldPath::default().key("status") {
                    // A status that said nothing is not worth a word.
                    let repairs = &mut repairer.repairs;
                    repairs.retain(|repair| !repair.path.starts_with("status"));
                    return true;
                }
                if gone == *path {
                    "left it out".into()
                } else {
                    format!("left out {gone}, which held nothing else")
                }
            }
        };
        let repair = Repair {
            path: path.to_string(),
            rule: rule.into(),
            action,
        };
        repairer.room.admits(repair.text_bytes());
        repairer.repairs.push(repair);
        true
    }

    fn fill(&mut self, object: &mut Value, path: &FieldPath, value: Value) {
        if !is_hollow(&value) {
            let parent = |path: &FieldPath| Some(path.split_last()?.0);
            let parents = std::iter::successors(parent(path), parent);
            self.hollow.extend(parents.map(|parent| (parent, false)));
        }
        if let Some(slot) = path.get_mut(object) {
            *slot = value;
        }
    }

    fn remove(&mut self, object: &mut Value, path: &FieldPath) {
        let Some((parent, last)) = path.split_last() else {
            return;
        };
        match (parent.get_mut(object), last) {
            (Some(Value::Object(fields)), Segment::Key(key)) => drop(fields.remove(key)),
            (Some(Value::Array(items)), Segment::Index(index)) if *index < items.len() => {
                items[*index] = Value::Null;
                self.left_out.entry(parent).or_default().insert(*index);
            }
            _ => {}
        }
    }

    pub fn finish(self, repairer: &mut Repairer) {
        // Inner lists first, while their paths still lead to them.
        for (list, gone) in self.left_out.iter().rev() {
            if let Some(Value::Array(items)) = list.get_mut(&mut repairer.object) {
                let all = std::mem::take(items).into_iter().zip(0..);
                items.extend(
                    all.filter(|(_, at)| !gone.contains(at))
                        .map(|(item, _)| item),
                );
            }
        }
    }
}
