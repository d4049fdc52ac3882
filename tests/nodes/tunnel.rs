//! An HTTP proxy that leads to one address only, and notes every address that it is asked for.

use std::collections::BTreeSet;
use std::io::{self, BufRead, BufReader, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

type Destinations = Arc<Mutex<BTreeSet<String>>>;

pub struct Tunnel {
    pub url: String,
    asked: Destinations,
}

impl Tunnel {
    pub fn to(allowed: &str) -> Tunnel {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let tunnel = Tunnel {
            url: format!("http://{}", listener.local_addr().unwrap()),
            asked: Destinations::default(),
        };
        let (allowed, asked) = (allowed.to_owned(), tunnel.asked.clone());
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let (allowed, asked) = (allowed.clone(), asked.clone());
                thread::spawn(move || relay(client, &allowed, &asked));
            }
        });
        tunnel
    }

    pub fn destinations(&self) -> BTreeSet<String> {
        self.asked.lock().unwrap().clone()
    }
}

fn relay(mut client: TcpStream, allowed: &str, asked: &Destinations) -> io::Result<()> {
    let mut from_client = BufReader::new(client.try_clone()?);
    let lines = (&mut from_client).lines().map_while(Result::ok);
    let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
    let Some(destination) = head.first().and_then(|line| line.split(' ').nth(1)) else {
        return Ok(());
    };
    asked.lock().unwrap().insert(destination.into());
    if destination != allowed {
        return client.write_all(b"HTTP/1.1 403 Forbidden\r\n\r\n");
    }

    let mut server = TcpStream::connect(allowed)?;
    let mut to_server = server.try_clone()?;
    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
    thread::spawn(move || {
        let _ = io::copy(&mut from_client, &mut to_server);
        to_server.shutdown(Shutdown::Both)
    });
    io::copy(&mut server, &mut client)?;
    client.shutdown(Shutdown::Both)
}
