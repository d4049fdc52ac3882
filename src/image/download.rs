//! Streams a blob to a reader on another thread, resuming it when cut and verifying it at the end.

use std::io::{self, Read};

use bytes::{Buf, Bytes};
use http::StatusCode;
use ring::digest::Context;
use tokio::sync::mpsc;

use super::manifest::Blob;
use super::session::Session;
use super::transport;
use super::unavailable::Unavailable;
use crate::backoff::Backoff;

/// A chunk is at most some hundred kilobytes, so this bounds the memory in flight.
const QUEUED_CHUNKS: usize = 4;
const MOST_FRUITLESS_ATTEMPTS: usize = 4;

/// Runs `consume` on the blob, and gives its result only if the whole blob matched its digest.
pub async fn stream<T: Send + 'static>(
    session: &Session<'_>,
    blob: &Blob,
    on_received: &dyn Fn(u64),
    consume: impl FnOnce(&mut dyn Read) -> T + Send + 'static,
) -> Result<T, Unavailable> {
    let (sender, receiver) = mpsc::channel(QUEUED_CHUNKS);
    let consumer = tokio::task::spawn_blocking(move || {
        let chunk = Bytes::new();
        consume(&mut ChunkReader { receiver, chunk })
    });
    let download = Download {
        session,
        blob,
        on_received,
        sender,
        hasher: blob.digest.hasher(),
        received: 0,
    };
    let verified = download.run().await;
    let consumed = consumer.await;
    verified?;
    consumed
        .map_err(|_| Unavailable::corrupt(format!("layer {} is unreadable", blob.digest.short())))
}

struct Download<'a> {
    session: &'a Session<'a>,
    blob: &'a Blob,
    on_received: &'a dyn Fn(u64),
    sender: mpsc::Sender<Bytes>,
    hasher: Context,
    received: u64,
}

impl Download<'_> {
    async fn run(mut self) -> Result<(), Unavailable> {
        let mut backoff = Backoff::default();
        let mut fruitless = 0;
        while self.received < self.blob.size {
            let before = self.received;
            let Err(error) = self.receive_rest().await else {
                break;
            };
            if self.received > before {
                (backoff, fruitless) = (Backoff::default(), 0);
            } else {
                fruitless += 1;
            }
            // With nothing received there is nothing to lose by turning to another source.
            if !error.kind.may_pass() || self.received == 0 || fruitless == MOST_FRUITLESS_ATTEMPTS
            {
                return Err(error);
            }
            backoff.pause().await;
        }
        let mismatch = self.mismatch();
        if self.received != self.blob.size || !self.blob.digest.is_result_of(self.hasher) {
            return Err(mismatch);
        }
        Ok(())
    }

    async fn receive_rest(&mut self) -> Result<(), Unavailable> {
        let mut response = self.session.blob(&self.blob.digest, self.received).await?;
        let is_resumed = response.status() == StatusCode::PARTIAL_CONTENT;
        let mut repeated = if is_resumed { 0 } else { self.received };
        let has_length = response.content_length().is_some();
        let url = response.url().clone();
        let explain = |error| self.session.transport.explain(&url, error);

        while let Some(mut chunk) = response.chunk().await.map_err(explain)? {
            let skipped = repeated.min(chunk.len() as u64);
            repeated -= skipped;
            chunk.advance(skipped as usize);
            self.received += chunk.len() as u64;
            if self.received > self.blob.size {
                return Err(self.mismatch());
            }
            self.hasher.update(&chunk);
            (self.on_received)(self.received);
            // The reader may stop early, but the digest needs every byte.
            let _ = self.sender.send(chunk).await;
        }
        if self.received < self.blob.size && !has_length {
            return Err(transport::unreachable(
                &self.session.name(),
                "the connection was cut",
            ));
        }
        Ok(())
    }

    fn mismatch(&self) -> Unavailable {
        self.session
            .mismatch(&format!("layer {}", self.blob.digest.short()))
    }
}

struct ChunkReader {
    receiver: mpsc::Receiver<Bytes>,
    chunk: Bytes,
}

impl Read for ChunkReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.chunk.is_empty() {
            match self.receiver.blocking_recv() {
                Some(chunk) => self.chunk = chunk,
                None => return Ok(0),
            }
        }
        (&mut self.chunk).reader().read(buffer)
    }
}
