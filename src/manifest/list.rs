//! A `List`, or a typed list such as `ConfigMapList`, whose items may leave out their kind.

use serde_json::Value;

use super::Problem;
use crate::json::{self, Lenient};

/// No server has longer ones, and each item gets a copy.
const LONGEST_KIND: usize = 63;
const LONGEST_API_VERSION: usize = 253 + 1 + 63;

pub struct List {
    items: std::vec::IntoIter<Value>,
    kind: String,
    api_version: Value,
}

impl List {
    /// Takes the items out of a list. `None` for any other value.
    pub fn take(value: &mut Value) -> Option<Self> {
        let kind = value["kind"].text().strip_suffix("List")?.to_string();
        let items = match value.get_mut("items") {
            Some(Value::Array(items)) => std::mem::take(items),
            Some(Value::Null) => Vec::new(),
            None if kind.is_empty() => Vec::new(),
            _ => return None,
        };
        Some(Self {
            items: items.into_iter(),
            kind,
            api_version: value["apiVersion"].take(),
        })
    }

    fn complete(&self, mut item: Value) -> Result<Value, Problem> {
        if !item["kind"].is_null() || !item["apiVersion"].is_null() {
            return Ok(item);
        }
        let refuse = |cause: &str| {
            let fix = "write it as in `apiVersion: v1` and `kind: ConfigMapList`";
            Err(Problem::new(format!("the list's {cause}"), fix))
        };
        if self.kind.len() > LONGEST_KIND {
            return refuse("kind is far too long");
        }
        if self.api_version.text().len() > LONGEST_API_VERSION {
            return refuse("apiVersion is far too long");
        }
        if self.api_version.is_array() || self.api_version.is_object() {
            return refuse("apiVersion is not a string");
        }
        json::set(&mut item, "kind", self.kind.as_str().into());
        json::set(&mut item, "apiVersion", self.api_version.clone());
        Ok(item)
    }
}

/// Completes one item at a time, so that the copies never add up.
impl Iterator for List {
    type Item = Result<Value, Problem>;

    fn next(&mut self) -> Option<Self::Item> {
        let item = self.items.next()?;
        Some(self.complete(item))
    }
}
