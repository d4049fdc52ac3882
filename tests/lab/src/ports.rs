//! Loopback ports that no other lab process will pick.

use std::net::{Ipv4Addr, TcpListener};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};

/// A TCP port, reserved for as long as this value lives, even while its server is down.
pub struct Port {
    pub number: u16,
    _claim: UnixDatagram,
}

impl Port {
    pub fn reserve() -> Port {
        // Below the ephemeral range, so that no outgoing connection takes the port meanwhile.
        (0..1000)
            .find_map(|_| Port::claim(fastrand::u16(20_000..32_000)))
            .expect("no free loopback port")
    }

    /// The claim is an abstract socket name, which the kernel frees however its owner ends.
    pub fn claim(number: u16) -> Option<Port> {
        let name = SocketAddr::from_abstract_name(format!("pilotlight-lab-{number}")).ok()?;
        let claim = UnixDatagram::bind_addr(&name).ok()?;
        TcpListener::bind((Ipv4Addr::LOCALHOST, number)).ok()?;
        Some(Port {
            number,
            _claim: claim,
        })
    }
}
