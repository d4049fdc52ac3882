//! Random CRD schemas with values to match, for property tests of status repair.

use fastrand::Rng;
use serde_json::{Map, Value, json};

/// No digits, so that a test can tell list indexes from names.
const FIELDS: [&str; 5] = ["id", "mode", "region", "owner", "zone"];
const MAP_KEYS: [&str; 3] = ["plain", "example.com/role", "a.b"];

/// A structural schema of a status, and a status that is valid but for some `""` and null values.
pub fn random_status(rng: &mut Rng) -> (Value, Value) {
    let schema = object_schema(rng, 3);
    let status = filled(rng, &schema);
    (schema, status)
}

fn any_schema(rng: &mut Rng, depth: u32) -> Value {
    let mut schema = match rng.u8(..10) {
        0..=1 if depth > 0 => object_schema(rng, depth - 1),
        2 if depth > 0 => json!({"type": "array", "items": any_schema(rng, depth - 1)}),
        3 if depth > 0 => {
            json!({"type": "object", "additionalProperties": any_schema(rng, depth - 1)})
        }
        _ => scalar_schema(rng),
    };
    if schema["type"] == "array" && rng.u8(..4) == 0 {
        schema["minItems"] = json!(1);
    }
    // Servers disagree on whether an enum that does not list null allows it.
    if schema.get("enum").is_none() && rng.u8(..6) == 0 {
        schema["nullable"] = json!(true);
    }
    schema
}

fn object_schema(rng: &mut Rng, depth: u32) -> Value {
    let mut names = FIELDS;
    rng.shuffle(&mut names);
    let mut properties = Map::new();
    let mut required = Vec::new();
    for name in &names[..rng.usize(1..=4)] {
        properties.insert(name.to_string(), any_schema(rng, depth));
        if rng.u8(..4) == 0 {
            required.push(*name);
        }
    }
    let mut schema = json!({"type": "object", "properties": properties});
    if !required.is_empty() {
        schema["required"] = json!(required);
    }
    schema
}

fn scalar_schema(rng: &mut Rng) -> Value {
    let mut schema = match rng.u8(..9) {
        0 => json!({"type": "integer"}),
        1 => json!({"type": "boolean"}),
        2 => json!({"type": "string", "enum": ["Only"]}),
        3 => json!({"type": "string", "enum": ["On", "Off"]}),
        4 => json!({"type": "string", "enum": ["On", ""]}),
        5 => json!({"type": "string", "pattern": "^rg-[a-z]+$"}),
        6 => json!({"type": "string", "pattern": "^(rg-[a-z]+)?$"}),
        7 => json!({"type": "string", "minLength": 2}),
        _ => json!({"type": "string"}),
    };
    if rng.u8(..5) == 0 {
        schema["default"] = filled(rng, &schema);
    }
    schema
}

fn maybe_empty(rng: &mut Rng, schema: &Value) -> Value {
    match (schema["type"].as_str(), rng.u8(..10)) {
        (_, 0) => Value::Null,
        (Some("string"), 1..=4) => json!(""),
        _ => filled(rng, schema),
    }
}

/// A value of the schema's type that is not itself `""` or null.
fn filled(rng: &mut Rng, schema: &Value) -> Value {
    match schema["type"].as_str() {
        Some("integer") => json!(rng.u8(..3)),
        Some("boolean") => json!(rng.bool()),
        Some("string") => match schema.get("enum") {
            Some(allowed) => allowed[0].clone(),
            None => json!(format!("rg-{}", rng.lowercase())),
        },
        Some("array") => {
            let least = schema["minItems"].as_u64().unwrap_or(0);
            let length = rng.u64(least..=3);
            (0..length)
                .map(|_| maybe_empty(rng, &schema["items"]))
                .collect()
        }
        _ => Value::Object(fields(rng, schema)),
    }
}

fn fields(rng: &mut Rng, schema: &Value) -> Map<String, Value> {
    let mut fields = Map::new();
    if let Some(values) = schema.get("additionalProperties") {
        for key in &MAP_KEYS[rng.usize(..=MAP_KEYS.len())..] {
            fields.insert(key.to_string(), maybe_empty(rng, values));
        }
    }
    let required = schema["required"].as_array().cloned().unwrap_or_default();
    for (name, property) in schema["properties"].as_object().into_iter().flatten() {
        if required.contains(&json!(name)) || rng.u8(..6) > 0 {
            fields.insert(name.clone(), maybe_empty(rng, property));
        }
    }
    fields
}
