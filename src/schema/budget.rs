//! A limit on the work that schemas can cause. A unit is about one value visited.
//!
//! It belongs to the thread, because the functions that CEL rules call cannot carry state.

use std::cell::Cell;

use serde_json::Value;

/// What a run may spend beyond the shares of its objects.
const RESERVE: usize = 3_000_000;
const SHARE: usize = 20_000;
const SHARE_PER_BYTE: usize = 20;
const LARGEST_SHARE: usize = 10_000_000;
/// Text is cheaper to go through than values are.
const BYTES_PER_UNIT: usize = 16;

thread_local! {
    static LEFT: Cell<usize> = const { Cell::new(RESERVE) };
}

/// Adds the share of an object, so that the work of a run grows only as its input does.
pub fn grant(object_bytes: usize) {
    let share = (SHARE + SHARE_PER_BYTE * object_bytes).min(LARGEST_SHARE);
    LEFT.set(LEFT.get().min(RESERVE) + share);
}

/// False if that is more than is left.
pub fn spend(units: usize) -> bool {
    LEFT.set(LEFT.get().saturating_sub(units));
    !is_spent()
}

pub fn is_spent() -> bool {
    LEFT.get() == 0
}

pub fn of_text(text: &str) -> usize {
    1 + text.len() / BYTES_PER_UNIT
}

pub fn of_value(value: &Value) -> usize {
    match value {
        Value::String(text) => of_text(text),
        Value::Array(items) => 1 + items.iter().map(of_value).sum::<usize>(),
        Value::Object(fields) => {
            let costs = fields
                .iter()
                .map(|(key, field)| of_text(key) + of_value(field));
            1 + costs.sum::<usize>()
        }
        _ => 1,
    }
}
