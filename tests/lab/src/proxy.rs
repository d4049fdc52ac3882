//! A loopback proxy in front of a real API server, which spoils the requests that it is told to.

use std::io::{self, ErrorKind, Read, Write};
use std::thread::sleep;
use std::time::Duration;

use serde_json::json;

use crate::api::Api;
use crate::cluster::Cluster;
use crate::mock::{Incoming, Server, respond};
use crate::pki::Subject;

/// What becomes of one request.
#[derive(Clone, Debug)]
pub enum Verdict {
    Pass,
    /// Answer with a Status in the server's stead, and with Retry-After if seconds are given.
    Refuse(u16, Option<u32>),
    /// Answer with a body that is not JSON, as a load balancer does.
    Page(u16, &'static str),
    /// Reset the connection without passing the request on.
    Reset,
    /// Say nothing for so long, then reset.
    Stall(Duration),
    /// Let the server act, then reset instead of answering.
    LoseReply,
    /// Tell a watch that its resourceVersion is too old.
    ExpireWatch,
}

pub struct Proxy {
    /// The text of a kubeconfig that leads through this proxy.
    pub kubeconfig: String,
    _server: Server,
}

impl Proxy {
    /// The requests that get through stand in the audit log under `user`.
    pub fn start(
        cluster: &Cluster,
        user: &str,
        judge: impl Fn(&Incoming) -> Verdict + Send + Sync + 'static,
    ) -> Proxy {
        let authority = &cluster.authority;
        let client = authority.issue(&Subject::user(user, "system:masters"));
        let upstream = Api::new(cluster.url(), authority, &client);
        let serving = authority.issue(&Subject::server(&["127.0.0.1"]));
        let server = Server::start(Some(&serving), move |request, out| {
            carry_out(judge(request), &upstream, request, out)
        });
        let kubeconfig = authority.kubeconfig(&format!("https://{}", server.address), &client);
        Proxy {
            kubeconfig,
            _server: server,
        }
    }
}

fn carry_out(
    verdict: Verdict,
    upstream: &Api,
    request: &Incoming,
    out: &mut dyn Write,
) -> io::Result<()> {
    const JSON: &str = "Content-Type: application/json";
    let reset = Err(ErrorKind::ConnectionReset.into());
    let status = |code: u16, reason: &str| {
        json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code,
            "reason": reason, "message": "refused by the lab's proxy"})
    };
    match verdict {
        Verdict::Pass => relay(upstream, request, out),
        Verdict::Refuse(code, retry_after) => {
            let reason = if code == 429 {
                "TooManyRequests"
            } else {
                "InternalError"
            };
            let retry_after = retry_after.map(|seconds| format!("Retry-After: {seconds}"));
            let headers: Vec<_> = retry_after.as_deref().into_iter().chain([JSON]).collect();
            respond(
                out,
                code,
                &headers,
                status(code, reason).to_string().as_bytes(),
            )
        }
        Verdict::Page(code, text) => {
            respond(out, code, &["Content-Type: text/html"], text.as_bytes())
        }
        Verdict::Reset => reset,
        Verdict::Stall(time) => {
            sleep(time);
            reset
        }
        Verdict::LoseReply => upstream.forward(request).and(reset),
        Verdict::ExpireWatch => {
            let event = json!({"type": "ERROR", "object": status(410, "Expired")});
            respond(out, 200, &[JSON], format!("{event}\n").as_bytes())
        }
    }
}

/// Passes the reply on piece by piece, so that watches work.
fn relay(upstream: &Api, request: &Incoming, out: &mut dyn Write) -> io::Result<()> {
    let mut response = upstream.forward(request)?;
    let mut head = format!(
        "HTTP/1.1 {}\r\nTransfer-Encoding: chunked\r\n",
        response.status()
    );
    for name in ["content-type", "retry-after", "warning"] {
        for value in response.headers().get_all(name) {
            head += &format!("{name}: {}\r\n", value.to_str().unwrap_or_default());
        }
    }
    out.write_all(format!("{head}\r\n").as_bytes())?;
    let mut buffer = vec![0; 32 << 10];
    loop {
        out.flush()?;
        let length = response.read(&mut buffer)?;
        out.write_all(
            &[
                format!("{length:x}\r\n").as_bytes(),
                &buffer[..length],
                b"\r\n",
            ]
            .concat(),
        )?;
        if length == 0 {
            return out.flush();
        }
    }
}
