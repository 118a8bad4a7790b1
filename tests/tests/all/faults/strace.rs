//! Makes one system call fail, in a process that a test has started.

use std::fs;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use prompt_host_tests::{Run, Scratch};

/// System calls, and how a machine makes each fail. A processor may lack some of them.
pub type Faults = [(&'static str, &'static [&'static str])];

pub const OF_FILES: &Faults = &[
    ("openat", &["EMFILE", "ENFILE", "ENOMEM", "EIO", "ESTALE"]),
    ("openat2", &["EMFILE", "ENFILE", "ENOMEM", "EIO", "ESTALE"]),
    ("statx", &["ENOMEM", "EIO", "ESTALE"]),
    ("newfstatat", &["ENOMEM", "EIO"]),
    ("read", &["ENOMEM", "EIO", "ESTALE"]),
    ("getdents64", &["EIO", "ESTALE"]),
    ("readlink", &["ENOMEM", "EIO"]),
    ("readlinkat", &["ENOMEM", "EIO"]),
    ("getcwd", &["ENOMEM"]),
];

pub const OF_THE_SANDBOX: &Faults = &[
    ("mmap", &["ENOMEM"]),
    ("mprotect", &["ENOMEM"]),
    ("memfd_create", &["EMFILE", "ENOMEM"]),
    ("clone", &["EAGAIN", "ENOMEM"]),
    ("clone3", &["EAGAIN", "ENOMEM"]),
    ("pipe2", &["EMFILE", "ENFILE"]),
    ("execve", &["ENOMEM"]),
];

const TRACE: &str = ".trace";

/// The `nth` such call of each traced thread fails.
#[derive(Clone, Copy, Debug)]
pub struct Fault {
    pub call: &'static str,
    pub errno: &'static str,
    pub nth: usize,
}

impl Fault {
    fn strace(self, scratch: &Scratch) -> Command {
        let Self { call, errno, nth } = self;
        let mut command = strace(scratch);
        command.arg(format!("--trace=?{call}"));
        command.arg(format!("--inject=?{call}:error={errno}:when={nth}"));
        command
    }

    /// Runs `host` with `line`, and fails its main thread.
    pub fn run(self, scratch: &Scratch, line: &str) -> Run {
        Run::of(self.strace(scratch).arg(scratch.host().get_program()).args(line.split(' ')))
    }

    /// Fails every thread of a process, and of its children, until the result is dropped.
    pub fn attach(self, scratch: &Scratch, pid: u32) -> Attached {
        // It now and then gives up at once on a busy machine, before it has injected anything.
        let attached = (0..5).find_map(|_| self.try_to_attach(scratch, pid));
        attached.unwrap_or_else(|| panic!("{self:?}: strace did not attach"))
    }

    fn try_to_attach(self, scratch: &Scratch, pid: u32) -> Option<Attached> {
        let mut command = self.strace(scratch);
        command.args(["-f", "-p", &pid.to_string()]);
        let mut attached = Attached(command.spawn().expect("strace is installed"));
        let tracer = format!("TracerPid:\t{}\n", attached.0.id());
        let is_traced = |thread: fs::DirEntry| {
            let status = fs::read_to_string(thread.path().join("status"));
            status.ok().is_none_or(|status| status.contains(&tracer))
        };
        while !fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten().all(is_traced) {
            std::thread::sleep(Duration::from_millis(2));
            if attached.0.try_wait().unwrap().is_some() {
                return None;
            }
        }
        Some(attached)
    }
}

pub struct Attached(Child);

impl Drop for Attached {
    fn drop(&mut self) {
        let is_running = |strace: &mut Child| matches!(strace.try_wait(), Ok(None));
        if is_running(&mut self.0) {
            signal(self.0.id(), "TERM");
        }
        // It can wait for ever to detach from a process that is aborting.
        let asked = Instant::now();
        while is_running(&mut self.0) && asked.elapsed() < Duration::from_secs(5) {
            std::thread::sleep(Duration::from_millis(2));
        }
        self.0.kill().and_then(|()| self.0.wait()).ok();
    }
}

pub fn signal(pid: u32, name: &str) {
    Run::of(Command::new("sh").args(["-c", &format!("kill -{name} {pid}")])).succeeds();
}

fn strace(scratch: &Scratch) -> Command {
    let mut command = scratch.command("strace");
    // The loader would look in each of cargo's folders for each library.
    command.env_remove("LD_LIBRARY_PATH").args(["-qq", "-o", TRACE]);
    command
}

/// The calls that the last trace made fail.
pub fn injected(scratch: &Scratch) -> String {
    let trace = scratch.read(TRACE);
    Vec::from_iter(trace.lines().filter(|line| line.ends_with("(INJECTED)"))).join("\n")
}

/// Each of `faults` at each call that `host` with `line` makes, from the first that names `start`
/// until it prints its result.
pub fn faults_of_a_run(scratch: &Scratch, line: &str, start: &str, faults: &Faults) -> Vec<Fault> {
    Run::of(strace(scratch).arg(scratch.host().get_program()).args(line.split(' '))).succeeds();
    let trace = scratch.read(TRACE);
    let prints = |line: &&str| line.starts_with("write(1,") || line.starts_with("write(2,");
    let calls = Vec::from_iter(trace.lines().skip(1).take_while(|line| !prints(line)));
    let first = calls.iter().position(|call| call.contains(start)).expect("it names the path");
    let mut found = Vec::new();
    for (call, errnos) in faults {
        let is_it = |line: &str| line.split('(').next() == Some(call);
        let made = calls.iter().enumerate().filter(|(_, line)| is_it(line)).zip(1..);
        for (_, nth) in made.filter(|((index, _), _)| *index >= first) {
            found.extend(errnos.iter().map(|errno| Fault { call, errno, nth }));
        }
    }
    found
}
