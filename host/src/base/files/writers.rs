//! Whether a program is still writing a file. A part of a file can be valid, so its text cannot tell.

use std::path::Path;
use std::time::Duration;

/// A program may keep a finished file open.
const PATIENCE: Duration = Duration::from_secs(30);

/// It is `false` wherever the system does not say.
pub(super) fn is_being_written(path: &Path) -> bool {
    let age = |found: std::fs::Metadata| found.modified().ok()?.elapsed().ok();
    let age = path.metadata().ok().filter(|found| found.is_file()).and_then(age);
    age.is_some_and(|age| age < PATIENCE) && has_writer(path)
}

/// Linux refuses a read lease on a file that is open for writing. It answers only the owner and root.
#[cfg(target_os = "linux")]
#[expect(unsafe_code, reason = "leases have no safe wrapper")]
fn has_writer(path: &Path) -> bool {
    use std::os::fd::AsRawFd;

    /// The `libc` crate lacks this for glibc.
    const F_SETSIG: libc::c_int = 10;
    /// NFS, CIFS and SMB2 also refuse a lease when their server has granted none.
    const NETWORK_FILE_SYSTEMS: [u32; 3] = [0x6969, 0xFF53_4D42, 0xFE53_4D42];

    let Ok(file) = std::fs::File::open(path) else { return false };
    let system = rustix::fs::fstatfs(&file);
    if system.is_ok_and(|it| NETWORK_FILE_SYSTEMS.contains(&(it.f_type as u32))) {
        return false;
    }
    // SAFETY: the descriptor is open, and each of these commands takes an integer.
    let set =
        |command, value: libc::c_int| unsafe { libc::fcntl(file.as_raw_fd(), command, value) };
    // A writer that comes during the lease sends us a signal, and the usual one would end the process.
    if set(F_SETSIG, libc::SIGURG) != 0 {
        return false;
    } else if set(libc::F_SETLEASE, libc::F_RDLCK) != 0 {
        return std::io::Error::last_os_error().kind() == std::io::ErrorKind::WouldBlock;
    }
    // Closing would not end it if a forked child had the descriptor too.
    set(libc::F_SETLEASE, libc::F_UNLCK);
    false
}

#[cfg(not(target_os = "linux"))]
fn has_writer(_: &Path) -> bool {
    false
}
