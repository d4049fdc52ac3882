//! Names, proxies and routes, in namespaces with no way out.

use std::fs;
use std::net::{TcpListener, TcpStream, UdpSocket};
use std::sync::{Arc, Mutex};
use std::{io, thread};

use lab::{Cluster, Host, Port};

use crate::support::*;

#[test]
fn api_and_api_int_must_resolve() {
    sealed(|| {
        let dark = Dark::new();
        let host = &dark.host;
        dark.aim_at("auth/kubeconfig", "api-int.c.test");
        overlay(host, "/etc/resolv.conf", "nameserver 127.0.0.1\n");
        overlay(host, "/etc/hosts", "");
        let found = doctor_of_assets(host);
        found.expect("error", "name-unresolved", &["getent hosts api-int.c.test"]);
        found.expect("warning", "name-unresolved", &["getent hosts api.c.test"]);

        dark.aim_at("auth/kubeconfig-loopback", "api-int.c.test");
        assert_eq!(doctor_of_assets(host).errors(), ["name-unresolved"]);

        let _silent_server = UdpSocket::bind("127.0.0.1:53").unwrap();
        doctor_of_assets(host).expect("unchecked", "name-unchecked", &["api-int.c.test"]);

        overlay(host, "/etc/hosts", "127.0.0.1 api.c.test api-int.c.test\n");
        assert!(doctor_of_assets(host).is_fine("DNS"));
    });
}

#[test]
fn a_black_hole_is_an_error_and_leaves_the_cluster_unchecked() {
    sealed(|| {
        let dark = Dark::new();
        // Routed to loopback, which does not own the address and drops what is sent to it.
        shell("PATH=$PATH:/usr/sbin:/sbin ip route add 192.0.2.0/24 dev lo src 127.0.0.1");
        dark.aim_at("auth/kubeconfig-loopback", "192.0.2.7");
        let found = doctor_of_assets(&dark.host);
        found.expect("error", "api-down", &["192.0.2.7", "firewall"]);
        found.expect("unchecked", "cluster-unchecked", &["masters"]);
        assert!(!found.is_fine("masters") && !found.is_fine("API"));
    });
}

#[test]
fn a_proxy_in_the_way_is_named_without_its_password() {
    sealed(|| {
        let cluster = Cluster::start();
        let host = Host::new(BINARY, &cluster);
        overlay(&host, "/etc/hosts", "127.0.0.1 localhost control.test\n");
        let kubeconfig = fs::read_to_string(&host.kubeconfig).unwrap().replace(
            "server: https://127.0.0.1",
            "tls-server-name: localhost\n    server: https://control.test",
        );
        fs::write(&host.kubeconfig, kubeconfig).unwrap();
        let port = Port::reserve();
        let behind_proxy = |mut command: std::process::Command| {
            command.env(
                "HTTPS_PROXY",
                format!("http://me:hunter2@127.0.0.1:{}", port.number),
            );
            command.env_remove("NO_PROXY").env_remove("no_proxy");
            command
        };

        let found = Found::by(behind_proxy(host.command(&[
            "doctor",
            "--asset-dir",
            "assets",
        ])));
        found.expect(
            "error",
            "proxy-in-the-way",
            &["answers directly", "control.test to NO_PROXY"],
        );
        assert_eq!(found.errors(), ["proxy-in-the-way"]);
        assert!(!found.0.to_string().contains("hunter2"));

        // The usual case: the unit has the proxy, and the engineer's shell does not.
        let _agent = lab::Run::spawn(behind_proxy(host.start_command(&[])));
        let found = doctor_finds(&host, "proxy-in-the-way");
        assert!(found.is_fine("API") && !found.0.to_string().contains("hunter2"));
    });
}

/// A TCP load balancer, which hangs up while it has no backend.
fn balance(address: &str, backend: Arc<Mutex<Option<u16>>>) {
    let listener = TcpListener::bind(address).unwrap();
    let pump = |from: &TcpStream, to: &TcpStream| {
        let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
        thread::spawn(move || io::copy(&mut from, &mut to));
    };
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            if let Some(port) = *backend.lock().unwrap() {
                let server = TcpStream::connect(("127.0.0.1", port)).unwrap();
                pump(&client, &server);
                pump(&server, &client);
            }
        }
    });
}

#[test]
fn each_way_in_which_the_masters_path_can_be_closed_is_told_apart() {
    sealed(|| {
        let cluster = Cluster::start();
        let host = Host::new(BINARY, &cluster);
        overlay(
            &host,
            "/etc/hosts",
            "127.0.0.1 localhost\n127.0.0.9 lb.test\n",
        );
        let direct = fs::read_to_string(&host.kubeconfig).unwrap();
        let aim = |more: &str| {
            let server = format!("server: {}", cluster.url());
            let balanced = direct.replace(&server, &format!("{more}server: https://lb.test:6443"));
            host.write("auth/kubeconfig", balanced);
        };
        aim("");
        let mut agent = host.start(&[]);
        doctor_finds(&host, "path-refused").expect("error", "path-refused", &["lb.test:6443"]);
        agent.wait_for_output("lb.test:6443 refuses");

        let backend = Arc::new(Mutex::new(None));
        balance("127.0.0.9:6443", backend.clone());
        assert_eq!(doctor(&host).errors(), ["path-no-backend"]);

        *backend.lock().unwrap() = Some(cluster.port());
        doctor(&host).expect("error", "path-wrong-certificate", &["for: localhost"]);

        aim("tls-server-name: localhost\n    ");
        let found = doctor(&host);
        assert!(found.is_fine("the masters' way to the API") && found.errors().is_empty());
        agent.wait_for_output("No longer so: lb.test:6443");

        // A run that never stalls still looks before it takes the control plane away.
        agent.kill();
        *backend.lock().unwrap() = None;
        let mut agent = host.start(&["--required-pods=", "--tear-down-early=false"]);
        agent
            .expect_exit(0)
            .assert_said(&["passes them to no server"]);
    });
}
