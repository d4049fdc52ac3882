//! Process-wide settings, and signals.

use tokio::signal::unix::{SignalKind, signal};

/// Call first in `main`, before any thread starts.
pub fn prepare() {
    pin_resolver();
    install_crypto();

    // Panics of the YAML parser are caught and reported as a problem of the file.
    let default_hook = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if !panic
            .location()
            .is_some_and(|place| place.file().contains("libyaml"))
        {
            default_hook(panic);
        }
    }));
}

/// A static glibc crashes when it loads the host's NSS modules, which belong to another glibc.
/// `files` and `dns` are built in. For the same reason, never look up a user or group by name.
#[cfg(target_env = "gnu")]
#[allow(unsafe_code)]
fn pin_resolver() {
    use std::ffi::{c_char, c_int};
    unsafe extern "C" {
        fn __nss_configure_lookup(database: *const c_char, services: *const c_char) -> c_int;
    }
    // SAFETY: both strings are static and end in NUL, and no other thread runs yet.
    unsafe { __nss_configure_lookup(c"hosts".as_ptr(), c"files dns".as_ptr()) };
}

#[cfg(not(target_env = "gnu"))]
fn pin_resolver() {}

/// ring lacks post-quantum key exchange, hence the deprecation, but is much the smaller library.
#[allow(deprecated)]
pub fn install_crypto() {
    // An error means that it is installed already.
    let _ = rustls::crypto::ring::default_provider().install_default();
}

/// Starts listening for SIGTERM and SIGINT at once; the future gives the name of the first.
pub fn termination() -> impl Future<Output = &'static str> {
    let signals = (
        signal(SignalKind::terminate()),
        signal(SignalKind::interrupt()),
    );
    async move {
        let (Ok(mut terminate), Ok(mut interrupt)) = signals else {
            // Without handlers the signals still end the process, only without a last word.
            return std::future::pending().await;
        };
        tokio::select! {
            _ = terminate.recv() => "SIGTERM",
            _ = interrupt.recv() => "SIGINT",
        }
    }
}
