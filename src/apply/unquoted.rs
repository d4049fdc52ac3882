//! Finds the numbers and booleans that a server wanted as text. No I/O.

use serde_json::Value;

use crate::manifest::path::FieldPath;

/// Go's decoder names the struct field, but no list index or map key, and only the first fault.
pub fn find(field: &str, object: &Value) -> Vec<FieldPath> {
    let mut places = vec![(FieldPath::default(), object)];
    // Names with a capital are Go's own types, which the file does not have.
    for name in field
        .split('.')
        .filter(|name| name.starts_with(char::is_lowercase))
    {
        let holders = places.into_iter().flat_map(|(path, value)| match value {
            Value::Array(_) => path.children(value),
            _ => vec![(path, value)],
        });
        places = holders
            .filter_map(|(path, value)| Some((path.key(name), value.get(name)?)))
            .collect();
    }
    // The field is the text itself, or a list or map of texts.
    let texts = places.into_iter().flat_map(|(path, value)| match value {
        Value::Array(_) | Value::Object(_) => path.children(value),
        _ => vec![(path, value)],
    });
    texts
        .filter(|(_, value)| value.is_number() || value.is_boolean())
        .map(|(path, _)| path)
        .collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_unquoted_value_of_the_named_field_is_found() {
        let object = json!({
            "data": {"a": "1", "b.c": true, "d": 2},
            "pods": [{"args": ["x", 1], "port": 80}, {"env": [{"value": "y"}, {"value": 1.5}]}],
        });
        let cases = [
            ("ConfigMap.data", "data[b.c] data.d"),
            ("Pod.pods.args", "pods[0].args[1]"),
            ("EnvVar.pods.Embedded.env.value", "pods[1].env[1].value"),
            ("Pod.pods.absent", ""),
        ];
        for (field, expected) in cases {
            let paths: Vec<String> = find(field, &object)
                .iter()
                .map(ToString::to_string)
                .collect();
            assert_eq!(paths.join(" "), expected, "{field}");
        }
    }
}
