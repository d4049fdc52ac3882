use super::*;

const MIRRORED: &str = r#"
unqualified-search-registries = ["r.example"]

[[registry]]
location = "r.example:8888"
future-key = { a = [1, 2.0, "x\"\u007f"] }
[[registry.mirror]]
location = "near.example/all/"

[[registry]]
location = "r.example:8888/ocp"
mirror-by-digest-only = true
[[registry.mirror]]
location = "near.example/ocp"

[[registry]]
prefix = "r.example:8888/moved"
location = "far.example/moved"

[[registry]]
location = "public.example/ocp"
blocked = true
[[registry.mirror]]
location = "r.example:8888/copy"
pull-from-mirror = "tag-only"

[[registry]]
prefix = "*.wild.example"
[[registry.mirror]]
location = "near.example/wild"
"#;

fn files(texts: &[&str]) -> Vec<(PathBuf, String)> {
    let named = |(index, text): (usize, &&str)| (format!("{index}.conf").into(), text.to_string());
    texts.iter().enumerate().map(named).collect()
}

/// The repositories to ask, in order, each with its marks.
fn route(texts: &[&str], image: &str) -> String {
    let registries = Registries::parse(&files(texts)).unwrap();
    let image = image.replace('@', &format!("@sha256:{}", "0".repeat(64)));
    let sources = registries.sources(&Reference::parse(&image).unwrap());
    let describe = |source: Source| {
        let Source { reference, .. } = &source;
        let insecure = if source.insecure { " insecure" } else { "" };
        let blocked = source.blocked_by.as_ref().map_or("", |_| " blocked");
        let (registry, repository) = (reference.registry(), reference.repository());
        format!("{registry}/{repository}{insecure}{blocked}")
    };
    let described: Vec<String> = sources.unwrap().into_iter().map(describe).collect();
    described.join(", ")
}

#[test]
fn the_longest_prefix_chooses_the_mirrors() {
    let cases = [
        (
            "r.example:8888/cli",
            "near.example/all/cli, r.example:8888/cli",
        ),
        (
            "r.example:8888/ocpx",
            "near.example/all/ocpx, r.example:8888/ocpx",
        ),
        ("r.example:8888/ocp:4", "r.example:8888/ocp"),
        (
            "r.example:8888/ocp@",
            "near.example/ocp, r.example:8888/ocp",
        ),
        ("r.example:8888/moved/cli", "far.example/moved/cli"),
        ("r.example:88889/cli", "r.example:88889/cli"),
        (
            "public.example/ocp",
            "r.example:8888/copy, public.example/ocp blocked",
        ),
        ("public.example/ocp@", "public.example/ocp blocked"),
        (
            "a.b.wild.example/cli",
            "near.example/wild/cli, a.b.wild.example/cli",
        ),
        ("wild.example/cli", "wild.example/cli"),
    ];
    for (image, expected) in cases {
        assert_eq!(route(&[MIRRORED], image), expected);
    }
}

#[test]
fn a_later_file_replaces_a_table_and_its_mirrors() {
    let bare = "[[registry]]\nlocation = 'r.example:8888'\ninsecure = true";
    let found = route(&[MIRRORED, bare], "r.example:8888/cli");
    assert_eq!(found, "r.example:8888/cli insecure");
}

#[test]
fn the_old_form_is_read_and_covers_no_other_port() {
    let old = "[registries.insecure]\nregistries = ['r.example']";
    assert_eq!(route(&[old], "r.example/cli"), "r.example/cli insecure");
    assert_eq!(route(&[old], "r.example:1/cli"), "r.example:1/cli");
}

#[test]
fn a_drop_in_keeps_mirrors_and_weakens_no_other_registry() {
    let drop_in = insecure_drop_in("r.example:8888", &files(&[MIRRORED])).unwrap();
    let cases = [
        (
            "r.example:8888/cli",
            "near.example/all/cli, r.example:8888/cli insecure",
        ),
        (
            "r.example:8888/ocp@",
            "near.example/ocp, r.example:8888/ocp insecure",
        ),
        ("r.example:8888/ocp:4", "r.example:8888/ocp insecure"),
        ("r.example:8888/moved/cli", "far.example/moved/cli"),
        (
            "public.example/ocp",
            "r.example:8888/copy insecure, public.example/ocp blocked",
        ),
    ];
    for (image, expected) in cases {
        assert_eq!(route(&[MIRRORED, &drop_in], image), expected);
    }
    let future_key =
        |text: &str| text.parse::<Table>().unwrap()["registry"][0]["future-key"].clone();
    assert_eq!(future_key(&drop_in), future_key(MIRRORED));
}

#[test]
fn a_drop_in_under_a_wildcard_leaves_its_neighbours_alone() {
    let drop_in = insecure_drop_in("a.wild.example", &files(&[MIRRORED])).unwrap();
    assert_eq!(
        route(&[MIRRORED, &drop_in], "a.wild.example/cli"),
        "near.example/wild/cli, a.wild.example/cli insecure"
    );
    assert!(!route(&[MIRRORED, &drop_in], "b.wild.example/cli").contains("insecure"));
}

#[test]
fn a_new_registry_takes_three_lines() {
    assert_eq!(
        insecure_drop_in("r.example:8888", &[]).unwrap(),
        "[[registry]]\nlocation = \"r.example:8888\"\ninsecure = true\n"
    );
    assert!(insecure_drop_in("http://r.example", &[]).is_err());
}

#[test]
fn mistakes_name_the_file_and_the_cause() {
    let cases = [
        ("\n\n[[registry", "0.conf: line 3"),
        ("[registry]\nlocation = 'r'", "double brackets"),
        ("[[registry]]\nlocation = 'http://r'", "insecure = true"),
        (
            "[[registry]]\nlocation = 'r'\ninsecure = 'true'",
            "without quotes",
        ),
        ("[[registry]]\nprefix = 'r'", "no location"),
        ("[[registry]]\nprefix = '*.r/x'", "wildcard"),
        (
            "[[registry]]\nlocation = 'r'\n[registries.block]\nregistries = ['s']",
            "mixed",
        ),
    ];
    for (text, expected) in cases {
        let error = Registries::parse(&files(&[text])).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}
