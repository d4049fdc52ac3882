//! A scripted HTTP server, for what stands beside a registry: storage, tokens and proxies.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use serde_json::json;

use crate::registry::Options;

pub struct Server {
    pub address: String,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Server {
    /// `answer` gets each request's number, from 0, and its text. The connection then closes.
    pub fn start(answer: impl Fn(usize, &str, &mut TcpStream) + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self {
            address: listener.local_addr().unwrap().to_string(),
            requests: Arc::default(),
        };
        let requests = server.requests.clone();
        let answer = Arc::new(answer);
        std::thread::spawn(move || {
            for (number, mut stream) in listener.incoming().flatten().enumerate() {
                let request = read_request(&mut stream);
                requests.lock().unwrap().push(request.clone());
                let answer = answer.clone();
                std::thread::spawn(move || answer(number, &request, &mut stream));
            }
        });
        server
    }

    pub fn requests(&self) -> Vec<String> {
        self.requests.lock().unwrap().clone()
    }
}

fn read_request(stream: &mut TcpStream) -> String {
    let mut request = String::new();
    let mut byte = [0];
    while !request.ends_with("\r\n\r\n") && stream.read_exact(&mut byte).is_ok() {
        request.push(byte[0].into());
    }
    let length = header(&request, "content-length").map_or(0, |length| length.parse().unwrap());
    stream.take(length).read_to_string(&mut request).unwrap();
    request
}

pub fn header<'a>(request: &'a str, name: &str) -> Option<&'a str> {
    let mut fields = request.lines().filter_map(|line| line.split_once(": "));
    let (_, value) = fields.find(|(found, _)| found.eq_ignore_ascii_case(name))?;
    Some(value)
}

/// `status` may be followed by header lines.
pub fn reply(stream: &mut TcpStream, status: &str, body: &[u8]) {
    reply_in_part(stream, status, body, body.len());
}

/// Promises all of `body`, and sends at most `sent` bytes of it.
pub fn reply_in_part(stream: &mut TcpStream, status: &str, body: &[u8], sent: usize) {
    let length = body.len();
    let head =
        format!("HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {length}\r\n\r\n");
    let _ = stream.write_all(&[head.as_bytes(), &body[..sent.min(length)]].concat());
}

/// For a registry that redirects requests for blobs, as one with object storage does.
pub fn blobs_at(url: &str) -> Options {
    let redirect = json!({"name": "redirect", "options": {"baseurl": url}});
    Options {
        sections: json!({"middleware": {"storage": [redirect]}}),
        ..Options::default()
    }
}
