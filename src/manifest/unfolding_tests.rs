//! Generated files that take far more memory than their text. `make fuzz` runs these with many
//! seeds, at full size and under a cap on memory. `UNFOLD_BYTES` sets the size.

use fastrand::Rng;

use super::*;

const HEAD: &str = r#""apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}"#;

/// A number from 1 to `most`, as likely in one order of magnitude as in another.
fn some(random: &mut Rng, most: usize) -> usize {
    (most.max(1) as f64).powf(random.f64()).ceil() as usize
}

/// A short text for a costly value.
fn costly(random: &mut Rng) -> String {
    let (open, close) = [(r#"{"":"#, "}"), ("[", "]"), (r#"[{"a":"#, "}]")][random.usize(..3)];
    let core = ["0", "{}", r#""a""#, r#""\u0000""#][random.usize(..4)];
    let depth = some(random, 60) - 1;
    format!("{}{core}{}", open.repeat(depth), close.repeat(depth))
}

/// As many copies as fit in `bytes`, with commas between.
fn many(item: &str, bytes: usize) -> String {
    vec![item; (bytes / (item.len() + 1)).max(1)].join(",")
}

fn large_object(random: &mut Rng, bytes: usize) -> String {
    format!(r#"{{{HEAD}, "a": [{}]}}"#, many(&costly(random), bytes))
}

fn many_documents(random: &mut Rng, bytes: usize) -> String {
    let separator = ["\n", "\n---\n", "\n--- "][random.usize(..3)];
    let count = some(random, 1000);
    vec![large_object(random, bytes / count); count].join(separator)
}

fn list_with_long_names(random: &mut Rng, bytes: usize) -> String {
    let [version, kind] = [100_000, 2000].map(|most| "v".repeat(some(random, most)));
    let item = ["{}", r#"{"metadata":{"name":"a"}}"#, r#"{"items":[{}]}"#][random.usize(..3)];
    let suffix = "List".repeat(random.usize(1..3));
    let items = many(item, bytes);
    format!(r#"{{"apiVersion": "{version}", "kind": "{kind}{suffix}", "items": [{items}]}}"#)
}

fn dependencies(_: &mut Rng, bytes: usize) -> String {
    let names = (0..bytes / 90).map(|number| format!("/A/{number:x}"));
    let list = names.collect::<Vec<_>>().join(",");
    let metadata =
        format!(r#"{{"generateName": "a", "annotations": {{"{DEPENDS_ON}": "{list}"}}}}"#);
    format!(r#"{{"apiVersion": "v1", "kind": "A", "metadata": {metadata}}}"#).repeat(10)
}

fn aliases(random: &mut Rng, bytes: usize) -> String {
    let shared = match random.bool() {
        true => format!("\"{}\"", r"\0".repeat(some(random, bytes / 4))),
        false => format!("[{}]", many(&costly(random), some(random, bytes / 2))),
    };
    let anchors = "&b [".repeat(some(random, 100) - 1);
    let shared = format!("{anchors}{shared}{}", "]".repeat(anchors.len() / 4));
    let items = many(&format!("{{{HEAD}, a: *a}}"), bytes / 2);
    format!("a: &a [{shared}]\nkind: List\nitems: [{items}]\n")
}

#[test]
fn no_mutation_that_unfolds_is_read_beyond_the_limits() {
    let bytes = std::env::var("UNFOLD_BYTES").map_or(100_000, |bytes| bytes.parse().unwrap());
    let mut random = crate::mutation::random();
    for generate in [
        large_object,
        many_documents,
        list_with_long_names,
        dependencies,
        aliases,
    ] {
        // The comment has JSON go through the YAML parser.
        let opening = ["", "#\n"][random.usize(..2)];
        let text = opening.to_string() + &generate(&mut random, bytes);
        let file = ManifestFile::parse(Path::new("f.yaml"), text.as_bytes());
        assert!(!file.is_empty() && file.objects.len() <= MAX_OBJECTS);
        for step in crate::plan::Plan::of([&file]).steps {
            let size = limits::Size::of(&step.object.value());
            assert_eq!(limits::OBJECT.check(size), Ok(()));
        }
    }
}
