//! The last resort of tests/lab/find-servers: downloading the upstream releases, here from a mock.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::process::Command;

use flate2::{Compression, write::GzEncoder};
use lab::Run;
use lab::mock::{Server, respond};
use tempfile::TempDir;

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/lab/find-servers");
const ARCH: &str = if cfg!(target_arch = "aarch64") {
    "arm64"
} else {
    "amd64"
};

fn sha256(bytes: &[u8]) -> String {
    let digest = ring::digest::digest(&ring::digest::SHA256, bytes);
    digest
        .as_ref()
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}

fn etcd_archive(release: &str) -> Vec<u8> {
    let mut header = tar::Header::new_gnu();
    header.set_size(4);
    header.set_mode(0o755);
    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
    for name in ["etcd", "etcdctl"] {
        let path = format!("{release}/{name}");
        archive
            .append_data(&mut header, path, &b"etcd"[..])
            .unwrap();
    }
    archive.into_inner().unwrap().finish().unwrap()
}

/// Each Kubernetes program holds its own name. A file whose path ends in `tampered` is altered.
fn releases(tampered: &'static str) -> Server {
    Server::start(None, move |request, out| {
        let parts: Vec<_> = request.path.split('/').skip(1).collect();
        let release = format!("etcd-{}-linux-{ARCH}", parts[1]);
        let mut body = match parts[..] {
            ["k8s", "v1.99.0", "bin", "linux", ARCH, file] => match file.strip_suffix(".sha256") {
                Some(program) => sha256(program.as_bytes()).into_bytes(),
                None => file.into(),
            },
            ["etcd", _, "SHA256SUMS"] => {
                let (other, ours) = (sha256(b"other"), sha256(&etcd_archive(&release)));
                format!("{other}  etcd-darwin.zip\n{ours}  {release}.tar.gz\n").into_bytes()
            }
            ["etcd", _, file] if file == format!("{release}.tar.gz") => etcd_archive(&release),
            _ => return respond(out, 404, &[], b""),
        };
        if request.path.ends_with(tampered) {
            body.push(0);
        }
        respond(out, 200, &[], &body)
    })
}

/// A home whose `bin` has the system's tools, but no package manager of the conda family.
fn machine_without_conda() -> TempDir {
    let home = lab::scratch();
    fs::create_dir(home.path().join("bin")).unwrap();
    for tool in ["/usr/bin", "/bin"]
        .iter()
        .flat_map(fs::read_dir)
        .flatten()
        .flatten()
    {
        let link = home.path().join("bin").join(tool.file_name());
        if !["conda", "micromamba"]
            .iter()
            .any(|name| tool.file_name() == *name)
            && !link.is_symlink()
        {
            symlink(tool.path(), link).unwrap();
        }
    }
    home
}

fn find_servers(home: &TempDir, server: &Server) -> Run {
    let mut command = Command::new(SCRIPT);
    command
        .env_clear()
        .env("HOME", home.path())
        .env("PATH", home.path().join("bin"));
    command.env("K8S_VERSION", "1.99.0");
    command.env("K8S_RELEASES", format!("http://{}/k8s", server.address));
    command.env("ETCD_RELEASES", format!("http://{}/etcd", server.address));
    Run::spawn(command)
}

#[test]
fn the_releases_are_downloaded_once() {
    let home = machine_without_conda();
    let folder = find_servers(&home, &releases("nothing"))
        .expect_exit(0)
        .stdout();
    for program in [
        "etcd",
        "kube-apiserver",
        "kube-controller-manager",
        "kubectl",
    ] {
        let path = Path::new(folder.trim()).join(program);
        assert_eq!(fs::read_to_string(&path).unwrap(), program);
        assert_ne!(path.metadata().unwrap().permissions().mode() & 0o100, 0);
    }
    let gone = Server::start(None, |_, out| respond(out, 404, &[], b""));
    assert_eq!(find_servers(&home, &gone).expect_exit(0).stdout(), folder);
}

#[test]
fn a_bad_checksum_fails_and_is_not_cached() {
    let home = machine_without_conda();
    for tampered in ["/kubectl", ".tar.gz"] {
        let server = releases(tampered);
        let mut run = find_servers(&home, &server);
        run.expect_exit(1)
            .assert_said(&[&format!("{tampered} does not match its checksum")]);
        assert_eq!(run.stdout(), "");
    }
}
