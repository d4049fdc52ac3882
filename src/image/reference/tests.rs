use super::*;

#[test]
fn valid_names_are_kept_and_filled_in() {
    let cases = [
        ("busybox", "docker.io/library/busybox:latest"),
        ("index.docker.io/etcd:3", "docker.io/library/etcd:3"),
        ("team/cli:V1.0-rc_1", "docker.io/team/cli:V1.0-rc_1"),
        ("localhost/cli", "localhost/cli:latest"),
        ("Mirror/cli", "Mirror/cli:latest"),
        (
            "r.example:8888/a__b/c--d.e",
            "r.example:8888/a__b/c--d.e:latest",
        ),
        ("[fd00::1]:5000/cli:4", "[fd00::1]:5000/cli:4"),
        ("http:5000/cli", "http:5000/cli:latest"),
        ("http:latest", "docker.io/library/http:latest"),
    ];
    for (text, in_full) in cases {
        let image = UserImage::parse(text).unwrap();
        assert_eq!(image.reference.in_full(), in_full);
        assert_eq!(image.reference.to_string(), text);
        assert!(!image.insecure, "{text}");
        assert_eq!(corrected(text), None);
    }
}

#[test]
fn a_digest_beats_a_tag() {
    let digest = format!("sha256:{}", "a".repeat(64));
    let reference = Reference::parse(&format!("r.example/cli:4@{digest}")).unwrap();
    assert_eq!(reference.in_full(), format!("r.example/cli@{digest}"));
}

#[test]
fn each_mistake_has_its_own_cause() {
    use ReferenceError::*;
    let cases = [
        ("", Empty),
        ("r.example/cli\n", WhiteSpace),
        ("http:r.example:8888/cli", Prefix("http:")),
        ("docker://r.example/cli", Prefix("docker://")),
        ("me:secret@r.example/cli", Credentials),
        ("r.example:port/cli", Registry),
        ("-r.example/cli", Registry),
        ("r.example/CLI", UpperCase),
        ("r.example//cli", Repository),
        ("r.example/../cli", Repository),
        ("r.example/a___b", Repository),
        ("r.example/cli?x=1", Repository),
        ("r.example/cli:", Tag),
        ("r.example/cli:-4", Tag),
        (&format!("cli:{}", "a".repeat(129)), Tag),
        (&format!("r.example/{}", "a".repeat(256)), TooLong),
        ("r.example/cli@sha256:abc", Digest),
        (&"a".repeat(64), ImageId),
    ];
    for (text, error) in cases {
        assert_eq!(Reference::parse(text), Err(error), "{text}");
    }
}

#[test]
fn only_http_prefixes_mean_insecure() {
    let cases = [
        ("http:", true),
        ("http://", true),
        ("HTTP://", true),
        ("docker://http://", true),
        ("https://", false),
        ("docker://", false),
    ];
    for (prefix, insecure) in cases {
        let image = UserImage::parse(&format!("{prefix}r.example:8888/cli:4")).unwrap();
        assert_eq!(image.reference.to_string(), "r.example:8888/cli:4");
        assert_eq!(image.insecure, insecure, "{prefix}");
    }
    assert_eq!(
        UserImage::parse("http://mirror/cli"),
        Err(ReferenceError::InsecureWithoutRegistry)
    );
    assert!(UserImage::parse("ssh://r.example/cli").is_err());
}

#[test]
fn corrections_are_valid_and_never_guesses() {
    let cases = [
        ("http:r.example:8888/cli:4", Some("r.example:8888/cli:4")),
        (" https://r.example/cli/\n", Some("r.example/cli")),
        ("\"r.example/Team/CLI:RC1\"", Some("r.example/team/cli:RC1")),
        ("r.example/cli: 4", Some("r.example/cli:4")),
        ("http:5000/CLI", Some("http:5000/cli")),
        ("r.example/two words", None),
        ("me:secret@r.example/cli", None),
        ("{{ .Image }}", None),
        ("http://", None),
    ];
    for (text, expected) in cases {
        assert_eq!(corrected(text).as_deref(), expected, "{text}");
    }
}
