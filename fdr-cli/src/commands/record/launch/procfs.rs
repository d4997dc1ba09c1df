//! What `/proc` says about a process.

use std::fs;
use std::ops::Range;
use std::os::fd::{AsRawFd, OwnedFd};
use std::str::FromStr;

use rustix::process::Pid;

/// The entries of a folder that are numbers: processes, threads or descriptors.
pub fn numbered(folder: &str) -> impl Iterator<Item = i32> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

/// Reads a file in which a process's name may be any bytes.
pub fn read(path: &str) -> Option<String> {
    Some(String::from_utf8_lossy(&fs::read(path).ok()?).into_owned())
}

/// The value in the line `name: value`.
pub fn field<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    let value = |line: &'a str| line.strip_prefix(name)?.strip_prefix(':');
    text.lines().find_map(value).map(str::trim)
}

/// The value of a field in each of a process's descriptors that has it.
pub fn descriptor_fields(pid: Pid, name: &str) -> impl Iterator<Item = String> {
    numbered(&format!("/proc/{pid}/fdinfo")).filter_map(move |descriptor| {
        let info = read(&format!("/proc/{pid}/fdinfo/{descriptor}"))?;
        field(&info, name).map(str::to_owned)
    })
}

/// The pid behind one of our pidfds, which is -1 once the process is reaped.
pub fn pid_of_pidfd(pidfd: &OwnedFd) -> Option<i32> {
    let info = read(&format!("/proc/self/fdinfo/{}", pidfd.as_raw_fd()))?;
    field(&info, "Pid")?.parse().ok()
}

/// Whether a process has work in hand, as opposed to waiting for some.
pub fn is_busy(pid: Pid) -> bool {
    Stat::of(pid).is_some_and(|stat| matches!(stat.state(), Some('R' | 'D')))
}

/// `/proc/PID/stat`, from the field after the name.
pub struct Stat(String);

impl Stat {
    pub fn of(pid: Pid) -> Option<Self> {
        let text = read(&format!("/proc/{pid}/stat"))?;
        Some(Self(text.rsplit_once(')')?.1.to_owned()))
    }

    pub fn state(&self) -> Option<char> {
        self.field(3)
    }

    /// Whether its process group is the one that its terminal listens to.
    pub fn is_in_foreground(&self) -> bool {
        self.field::<i32>(5) == self.field(8)
    }

    /// The addresses of the command line.
    pub fn arguments(&self) -> Option<Range<u64>> {
        Some(self.field(48)?..self.field(49)?)
    }

    /// As `waitpid` gives it, or 0 for a reader who may not trace the process.
    pub fn exit_status(&self) -> Option<i32> {
        self.field(52)
    }

    /// Numbered as in proc(5).
    fn field<T: FromStr>(&self, number: usize) -> Option<T> {
        self.0.split_whitespace().nth(number - 3)?.parse().ok()
    }
}
