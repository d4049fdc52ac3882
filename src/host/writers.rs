//! Whether a file is still being written.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::fs::MetadataExt;

use nix::libc;
use nix::sys::statfs::fstatfs;

/// fcntl(2)'s command, which the libc crate lacks.
const F_SETSIG: libc::c_int = 10;
/// NFS, CIFS and SMB2, which refuse a lease also when nobody writes.
const NETWORK_FILE_SYSTEMS: [u32; 3] = [0x6969, 0xff53_4d42, 0xfe53_4d42];

/// The kernel refuses a read lease on a file that any process has open for writing.
/// False where it cannot tell, as for another user's file without CAP_LEASE.
pub fn has_writer(file: File) -> bool {
    let is_busy = try_lease(&file).is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock);
    is_busy && is_local(&file) && !is_our_output(&file)
}

/// The lease ends when the file is closed.
#[allow(unsafe_code)]
fn try_lease(file: &File) -> io::Result<()> {
    // A writer that comes meanwhile makes the kernel signal us, by default with the fatal SIGIO.
    for (command, argument) in [(F_SETSIG, libc::SIGURG), (libc::F_SETLEASE, libc::F_RDLCK)] {
        // SAFETY: the descriptor is open, and both commands take an integer.
        if unsafe { libc::fcntl(file.as_raw_fd(), command, argument) } == -1 {
            return Err(io::Error::last_os_error());
        }
    }
    Ok(())
}

fn is_local(file: &File) -> bool {
    fstatfs(file)
        .is_ok_and(|found| !NETWORK_FILE_SYSTEMS.contains(&(found.filesystem_type().0 as u32)))
}

/// As in `apply . -o json > result.json`, which would else wait for itself.
fn is_our_output(file: &File) -> bool {
    let identity = |descriptor: BorrowedFd| {
        let metadata = File::from(descriptor.try_clone_to_owned().ok()?).metadata();
        metadata.ok().map(|found| (found.dev(), found.ino()))
    };
    [
        identity(io::stdout().as_fd()),
        identity(io::stderr().as_fd()),
    ]
    .contains(&identity(file.as_fd()))
}
