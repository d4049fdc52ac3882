//! The place of a value inside an object.

use std::fmt;

use serde_json::Value;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Segment {
    Key(String),
    Index(usize),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct FieldPath(pub Vec<Segment>);

impl FieldPath {
    pub fn key(&self, key: &str) -> Self {
        self.with(Segment::Key(key.into()))
    }

    pub fn index(&self, index: usize) -> Self {
        self.with(Segment::Index(index))
    }

    fn with(&self, segment: Segment) -> Self {
        Self(self.0.iter().cloned().chain([segment]).collect())
    }

    pub fn split_last(&self) -> Option<(Self, &Segment)> {
        let (last, parent) = self.0.split_last()?;
        Some((Self(parent.to_vec()), last))
    }

    pub fn starts_with(&self, ancestor: &Self) -> bool {
        self.0.starts_with(&ancestor.0)
    }

    pub fn get<'a>(&self, root: &'a Value) -> Option<&'a Value> {
        self.0
            .iter()
            .try_fold(root, |value, segment| match segment {
                Segment::Key(key) => value.get(key),
                Segment::Index(index) => value.get(index),
            })
    }

    pub fn get_mut<'a>(&self, root: &'a mut Value) -> Option<&'a mut Value> {
        self.0
            .iter()
            .try_fold(root, |value, segment| match segment {
                Segment::Key(key) => value.get_mut(key),
                Segment::Index(index) => value.get_mut(index),
            })
    }

    /// The values directly inside `value`, which stands at this path.
    pub fn children<'a>(&self, value: &'a Value) -> Vec<(Self, &'a Value)> {
        match value {
            Value::Object(fields) => fields
                .iter()
                .map(|(key, field)| (self.key(key), field))
                .collect(),
            Value::Array(items) => items
                .iter()
                .enumerate()
                .map(|(index, item)| (self.index(index), item))
                .collect(),
            _ => Vec::new(),
        }
    }

    /// The paths in `root` that a server's field name can mean.
    ///
    /// The name cannot be split on its own: a map key may hold dots and brackets, and comes
    /// as `m.a.b/c.id` from schema validation but as `m[a.b/c].id` from CEL rules.
    pub fn named(root: &Value, field: &str) -> Vec<Self> {
        let mut found = Vec::new();
        Self::default().collect_named(root, &format!(".{field}"), &mut found);
        found
    }

    fn collect_named(self, value: &Value, rest: &str, found: &mut Vec<Self>) {
        if rest.is_empty() {
            return found.push(self);
        }
        // Each way to read the next name is looked up, so a long list costs no more than a short.
        for (opening, closing) in [(".", ""), ("[", "]"), (".[", "]")] {
            let Some(inside) = rest.strip_prefix(opening) else {
                continue;
            };
            let ends = inside.match_indices(['.', '[', ']']).map(|(at, _)| at);
            for end in ends.chain([inside.len()]) {
                let (name, rest) = inside.split_at(end);
                let child = match (value, name.parse::<usize>()) {
                    (Value::Array(items), Ok(at)) => {
                        items.get(at).map(|item| (self.index(at), item))
                    }
                    _ => value.get(name).map(|field| (self.key(name), field)),
                };
                if let (Some((path, child)), Some(rest)) = (child, rest.strip_prefix(closing)) {
                    path.collect_named(child, rest, found);
                }
            }
        }
    }
}

impl fmt::Display for FieldPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (position, segment) in self.0.iter().enumerate() {
            match segment {
                Segment::Index(index) => write!(f, "[{index}]")?,
                Segment::Key(key) if key.contains(['.', '[']) => write!(f, "[{key}]")?,
                Segment::Key(key) if position == 0 => f.write_str(key)?,
                Segment::Key(key) => write!(f, ".{key}")?,
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_a_path_in_each_of_the_servers_spellings() {
        let object = serde_json::json!({"m": {"a.b/c": {"id": ""}, "a": {}}, "l": [{"x": 1}]});
        let cases: [(&str, &[&str]); 6] = [
            ("m.a.b/c.id", &["m[a.b/c].id"]),
            ("m[a.b/c].id", &["m[a.b/c].id"]),
            ("m.a", &["m.a"]),
            ("l[0].x", &["l[0].x"]),
            ("l.0.x", &["l[0].x"]),
            ("m.absent", &[]),
        ];
        for (field, expected) in cases {
            let found: Vec<String> = FieldPath::named(&object, field)
                .iter()
                .map(ToString::to_string)
                .collect();
            assert_eq!(found, expected, "{field}");
        }
    }
}
