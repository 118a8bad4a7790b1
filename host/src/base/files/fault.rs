//! Whether a read failed because of the file, or because of the machine.

use std::io;

use crate::base::diagnostic::{Code, Error};

pub(super) fn read_error(error: &io::Error) -> Error {
    match error.kind() {
        _ if is_of_machine(error) => {
            Error::new(Code::HOST_FAULT, format!("a system error prevented reading it: {error}"))
        }
        io::ErrorKind::NotFound => Error::new(Code::FILE_MISSING, "does not exist"),
        _ => Error::new(Code::FILE_UNREADABLE, format!("cannot be read: {error}")),
    }
}

/// The list is of the errors that say something about a path. Disks and networks have too many
/// ways to fail for a list, and a prompt must not lose a file to one that was left off it.
#[cfg(unix)]
pub(super) fn is_of_machine(error: &io::Error) -> bool {
    use rustix::io::Errno;
    const OF_THE_PATH: [Errno; 14] = [
        Errno::NOENT,
        Errno::ACCESS,
        Errno::PERM,
        Errno::NOTDIR,
        Errno::ISDIR,
        Errno::LOOP,
        Errno::NAMETOOLONG,
        Errno::ILSEQ,
        Errno::INVAL,
        Errno::FBIG,
        Errno::OVERFLOW,
        // A socket or a device, as each system says it.
        Errno::NXIO,
        Errno::NODEV,
        Errno::OPNOTSUPP,
    ];
    match Errno::from_io_error(error) {
        Some(errno) => !OF_THE_PATH.contains(&errno),
        None => error.kind() == io::ErrorKind::OutOfMemory,
    }
}

#[cfg(not(unix))]
pub(super) fn is_of_machine(error: &io::Error) -> bool {
    use io::ErrorKind::{NetworkDown, OutOfMemory, ResourceBusy, TimedOut};
    matches!(error.kind(), OutOfMemory | TimedOut | NetworkDown | ResourceBusy)
}

#[cfg(all(test, unix))]
mod tests {
    use rustix::io::Errno;

    use super::*;

    #[test]
    fn only_an_error_about_the_path_is_the_files() {
        let code = |errno: Errno| read_error(&errno.into()).code();
        for errno in [Errno::NFILE, Errno::IO, Errno::STALE, Errno::NOTCONN, Errno::TIMEDOUT] {
            assert_eq!(code(errno), Code::HOST_FAULT, "{errno}");
        }
        assert_eq!(read_error(&io::ErrorKind::OutOfMemory.into()).code(), Code::HOST_FAULT);
        assert_eq!([Errno::ACCESS, Errno::LOOP].map(code), [Code::FILE_UNREADABLE; 2]);
        assert_eq!(code(Errno::NOENT), Code::FILE_MISSING);
    }
}
