//! Runs a command as if the user had typed it, and leaves none of its processes behind.
//!
//! The command stays in our process group, so it has the terminal and gets its signals. That group
//! may hold the user's other processes, so it cannot be killed as a stage's is. A second process of
//! ours, the keeper, is the command's parent instead. It inherits every orphan, and outlives even a
//! `SIGKILL` to us or to the whole group.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsString, c_int, c_void};
use std::io::{Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, ExitStatus};
use std::sync::atomic::{AtomicI32, AtomicU32, Ordering::SeqCst};
use std::time::{Duration, Instant};
use std::{env, fs, io, mem, ptr, thread};

use rustix::io::Errno;
use rustix::process::{
    Pid, Resource, Rlimit, Signal, WaitOptions, getpid, getppid, getrlimit, kill_process,
    setrlimit, wait,
};

use super::command::executable_in;
use super::process::GRACE;
use crate::base::diagnostic::{Code, Error, Result};
use crate::base::text::printable;

/// The hidden subcommand that is the keeper. Its arguments are its parent's id and the command.
pub(crate) const KEEPER: &str = "keep-command";

const PASSED_ON: [c_int; 7] = [
    libc::SIGHUP,
    libc::SIGTERM,
    libc::SIGUSR1,
    libc::SIGUSR2,
    libc::SIGINT,
    libc::SIGQUIT,
    libc::SIGTSTP,
];
/// A terminal sends these to the whole group, so the command has them already.
const FROM_KEYS: [c_int; 3] = [libc::SIGINT, libc::SIGQUIT, libc::SIGTSTP];
const PARENT_POLL: Duration = Duration::from_millis(100);
const ORPHAN_POLL: Duration = Duration::from_millis(5);

/// The child that signals are passed on to, or 0.
static CHILD: AtomicI32 = AtomicI32::new(0);
/// A bit for each signal that is yet to be passed on.
static PENDING: AtomicU32 = AtomicU32::new(0);

/// A command that can be started, and what it would have inherited before the server changed that.
pub(crate) struct Foreground {
    pub program: PathBuf,
    descriptors: Rlimit,
}

impl Foreground {
    pub fn new(program: &Path) -> Result<Self> {
        let folders = match program.to_string_lossy().contains('/') {
            true => vec![".".into()],
            false => env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect(),
        };
        let program = executable_in(folders, program, "is not found").map_err(|problem| {
            let name = printable(&program.to_string_lossy(), 200);
            Error::new(Code::COMMAND_MISSING, format!("the command \"{name}\" {problem}"))
                .with_hint("give a program in PATH, or its path; a shell's alias is no program")
        })?;
        Ok(Self { program, descriptors: getrlimit(Resource::Nofile) })
    }

    /// Returns when the command and all that it started have ended. `this_program` is `host`.
    pub fn run(
        self,
        this_program: &Path,
        words: Vec<OsString>,
        variables: BTreeMap<String, String>,
    ) -> io::Result<ExitStatus> {
        let mut keeper = Command::new(this_program);
        keeper.arg0("host").arg(KEEPER).arg(std::process::id().to_string()).args(words);
        #[expect(unsafe_code, reason = "only a child may give up the server's limits")]
        // SAFETY: both are plain system calls, which a forked child may make.
        unsafe {
            keeper.pre_exec(move || {
                libc::signal(libc::SIGXFSZ, libc::SIG_DFL);
                Ok(setrlimit(Resource::Nofile, self.descriptors)?)
            });
        }
        catch_signals();
        let mut keeper = keeper.envs(variables).spawn()?;
        pass_signals_to(Some(Pid::from_child(&keeper)));
        let status = keeper.wait();
        pass_signals_to(None);
        status
    }
}

/// The keeper's work. `arguments` are those after [`KEEPER`].
pub(crate) fn keep(mut arguments: impl Iterator<Item = OsString>) -> io::Result<ExitStatus> {
    let parent = arguments.next().and_then(|id| Pid::from_raw(id.to_str()?.parse().ok()?));
    let (parent, program) = parent.zip(arguments.next()).ok_or(io::ErrorKind::InvalidInput)?;
    let mut command = Command::new(program);
    command.args(arguments);
    #[cfg(target_os = "linux")]
    #[expect(unsafe_code, reason = "only a child can ask to end with its parent")]
    // SAFETY: it is a plain system call, which a forked child may make.
    unsafe {
        rustix::process::set_child_subreaper(Some(getpid())).ok();
        command
            .pre_exec(|| Ok(rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?));
    }
    catch_signals();
    leave_group_before_exec(&mut command)?;
    let child = Pid::from_child(&command.spawn()?);
    pass_signals_to(Some(child));
    thread::Builder::new().spawn(move || end_child_after(parent)).ok();

    let tell_parent = |signal| (getppid() == Some(parent)).then(|| kill_process(parent, signal));
    let status = loop {
        match wait(WaitOptions::UNTRACED | WaitOptions::CONTINUED) {
            // A shell takes the terminal back when its own child stops, which is our parent.
            Ok(Some((id, status))) if id == child && status.stopped() => tell_parent(Signal::STOP),
            Ok(Some((id, status))) if id == child && status.continued() => {
                tell_parent(Signal::CONT)
            }
            Ok(Some((id, status))) if id == child => break ExitStatus::from_raw(status.as_raw()),
            Ok(_) | Err(Errno::INTR) => None,
            Err(error) => return Err(error.into()),
        };
    };
    pass_signals_to(None);
    tell_parent(Signal::CONT);
    end_orphans();
    Ok(status)
}

/// What is sent to the command's group must not reach us too. We can leave only after the fork, and
/// must have left before the command can start anything.
fn leave_group_before_exec(command: &mut Command) -> io::Result<()> {
    let (mut ours, mut its) = UnixStream::pair()?;
    let our_end = ours.as_raw_fd();
    #[expect(unsafe_code, reason = "only the child can wait between its fork and its exec")]
    // SAFETY: these are plain system calls, and nothing else in the child uses its copy of our end.
    unsafe {
        command.pre_exec(move || {
            libc::close(our_end);
            its.write_all(&[0])?;
            its.read_exact(&mut [0])
        });
    }
    let leave = move || {
        ours.read_exact(&mut [0])?;
        rustix::process::setsid().ok();
        ours.write_all(&[0])
    };
    thread::Builder::new().spawn(leave).map(drop)
}

/// Ends this process as `status` says that the command ended: with its code, or by its signal.
pub(crate) fn end_like(status: ExitStatus) -> ExitCode {
    let Some(signal) = status.signal() else {
        return status.code().map_or(ExitCode::FAILURE, |code| (code as u8).into());
    };
    // The core that matters is the command's, and ours would hold keys.
    setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) }).ok();
    #[cfg(target_os = "linux")]
    rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable).ok();
    #[expect(unsafe_code, reason = "restoring a signal's default has no safe wrapper")]
    // SAFETY: it installs no handler, and `raise` takes any number.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
    // A container's first process cannot be ended that way.
    (128 + signal as u8).into()
}

fn end_child_after(parent: Pid) {
    while getppid() == Some(parent) {
        thread::sleep(PARENT_POLL);
    }
    // It gets the time to give the terminal back as it found it.
    for signal in [Signal::TERM, Signal::CONT] {
        signal_child(signal);
    }
    thread::sleep(GRACE);
    signal_child(Signal::KILL);
}

fn signal_child(signal: Signal) {
    if let Some(child) = Pid::from_raw(CHILD.load(SeqCst)) {
        kill_process(child, signal).ok();
    }
}

/// As each child ends, its own children become ours, so this reaches them all.
fn end_orphans() {
    let (started, mut asked) = (Instant::now(), BTreeSet::new());
    loop {
        match wait(WaitOptions::NOHANG) {
            Ok(Some(_)) | Err(Errno::INTR) => continue,
            // What is left after that belongs to another user, as under `sudo`.
            Ok(None) if started.elapsed() < 2 * GRACE => {}
            _ => return,
        }
        for child in children() {
            if started.elapsed() > GRACE {
                kill_process(child, Signal::KILL).ok();
            } else if asked.insert(child.as_raw_nonzero()) {
                kill_process(child, Signal::TERM).ok();
            }
        }
        thread::sleep(ORPHAN_POLL);
    }
}

fn children() -> impl Iterator<Item = Pid> {
    let our_id = getpid().as_raw_nonzero().to_string();
    fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(move |entry| {
        let id = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
        let stat = fs::read(entry.path().join("stat")).ok()?;
        // The name, in brackets, may hold anything. The state and the parent follow it.
        let stat = String::from_utf8_lossy(&stat);
        (stat.rsplit_once(") ")?.1.split(' ').nth(1)? == our_id).then_some(id)
    })
}

fn pass_signals_to(child: Option<Pid>) {
    CHILD.store(child.map_or(0, |id| id.as_raw_nonzero().get()), SeqCst);
    pass_on_pending();
}

/// A handler calls this, so it may neither allocate nor lock.
fn pass_on_pending() {
    if CHILD.load(SeqCst) != 0 {
        let pending = PENDING.swap(0, SeqCst);
        let signals = PASSED_ON.into_iter().filter(|signal| pending & (1 << signal) != 0);
        signals.filter_map(Signal::from_named_raw).for_each(signal_child);
    }
}

#[expect(unsafe_code, reason = "only a handler of our own is told who sent a signal")]
fn catch_signals() {
    extern "C" fn handle(signal: c_int, info: *mut libc::siginfo_t, _: *mut c_void) {
        // SAFETY: with `SA_SIGINFO`, the system passes a valid pointer.
        let sender = unsafe { (*info).si_pid() };
        if sender != 0 || !FROM_KEYS.contains(&signal) {
            PENDING.fetch_or(1 << signal, SeqCst);
            pass_on_pending();
        }
    }
    for signal in PASSED_ON {
        // SAFETY: zeros are a valid `sigaction`, and the handler uses only atomics and `kill`.
        unsafe {
            let mut action: libc::sigaction = mem::zeroed();
            libc::sigaction(signal, ptr::null(), &raw mut action);
            // One that we inherit as ignored, as under `nohup`, the command must inherit so too.
            if action.sa_sigaction != libc::SIG_IGN {
                action.sa_sigaction = handle as extern "C" fn(_, _, _) as libc::sighandler_t;
                action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART;
                libc::sigaction(signal, &raw const action, ptr::null_mut());
            }
        }
    }
}
