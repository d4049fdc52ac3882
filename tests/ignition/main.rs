//! `pilotlight ignition`, judged by the real Ignition, systemd and bash.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod base;
mod checked;
mod cluster;
mod examples;
mod generate;
mod host;
mod images;
mod mutation;
mod openshift;
mod workshop;
