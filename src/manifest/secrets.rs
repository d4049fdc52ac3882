//! The values of Secrets, so that they can be kept out of what is printed.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use crate::json::{self, Lenient};

pub const REDACTED: &str = "[redacted]";

pub fn is_secret(object: &Value) -> bool {
    object["kind"] == "Secret"
}

/// Moves `stringData` into `data`, as the server does.
pub fn fold_string_data(object: &mut Value) {
    if !is_secret(object) {
        return;
    }
    let Some(Value::Object(plain)) = object
        .as_object_mut()
        .and_then(|fields| fields.remove("stringData"))
    else {
        return;
    };
    let mut data = object["data"].as_object().cloned().unwrap_or_default();
    for (key, value) in plain {
        data.insert(key, BASE64_STANDARD.encode(value.text()).into());
    }
    json::set(object, "data", data.into());
}

/// Every value of a Secret, both plain and in base64, the longest first.
pub fn values(object: &Value) -> Vec<String> {
    if !is_secret(object) {
        return Vec::new();
    }
    // In a malformed Secret the values may stand at any depth.
    let mut pending = vec![&object["data"], &object["stringData"]];
    let mut forms = Vec::new();
    while let Some(value) = pending.pop() {
        pending.extend(value.list());
        pending.extend(
            value
                .as_object()
                .into_iter()
                .flat_map(|fields| fields.values()),
        );
        if !value.is_string() && !value.is_number() {
            continue;
        }
        let written = value
            .as_str()
            .map_or_else(|| value.to_string(), String::from);
        let decoded = BASE64_STANDARD.decode(&written).ok();
        forms.extend(decoded.and_then(|bytes| String::from_utf8(bytes).ok()));
        forms.push(BASE64_STANDARD.encode(&written));
        forms.push(written);
    }
    // Servers quote what they echo.
    let escaped = forms.iter().map(|form| {
        Value::from(form.as_str())
            .to_string()
            .trim_matches('"')
            .to_string()
    });
    forms.extend(escaped.collect::<Vec<_>>());
    // Blanking every "a" would hide the message and reveal the value.
    forms.retain(|form| form.len() >= 4);
    forms.sort_by_key(|form| std::cmp::Reverse(form.len()));
    forms
}

/// `message` without any value of `object`, if that is a Secret.
pub fn scrub(message: &str, object: &Value) -> String {
    values(object)
        .iter()
        .fold(message.to_string(), |message, value| {
            message.replace(value, REDACTED)
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_removed_in_either_form() {
        let secret = serde_json::json!({"kind": "Secret", "data": {"a": "aHVudGVyMg=="}, "stringData": {"b": "two\nlines"}});
        let malformed =
            serde_json::json!({"kind": "Secret", "data": "hunter2", "stringData": [{"a": 1234}]});
        assert_eq!(scrub("hunter2 1234", &malformed), "[redacted] [redacted]");
        let message = r#"saw hunter2, aHVudGVyMg== and "two\nlines""#;
        assert_eq!(
            scrub(message, &secret),
            r#"saw [redacted], [redacted] and "[redacted]""#
        );
    }
}
