//! Tells from outside whether a process would deal with a signal, or be killed by it.

use std::fs::File;
use std::os::unix::fs::FileExt;

use fdr_supervisor::procfs;
use libc::c_int;
use rustix::process::Pid;

/// A thread that blocks more of the 31 standard signals blocks them wholesale, as around a `fork`.
const MAX_CHOSEN: u32 = 20;

/// Whether `pid` catches the standard `signal`, or blocks it in order to take it with `sigwait` or a signalfd.
pub fn is_handled(pid: Pid, signal: c_int) -> bool {
    let bit = 1 << (signal - 1);
    let mut is_wanted = false;
    for thread in procfs::threads(pid) {
        let folder = format!("/proc/{pid}/task/{thread}");
        let Some(status) = procfs::read(&format!("{folder}/status")) else {
            continue;
        };
        let set = |name| procfs::field(&status, name).and_then(hex).unwrap_or(0);
        if set("SigCgt") & bit != 0 {
            return true;
        } else if procfs::field(&status, "State").is_some_and(|it| it.starts_with(['Z', 'X'])) {
            continue;
        } else if set("SigBlk") & bit != 0 {
            is_wanted |= (set("SigBlk") as u32).count_ones() <= MAX_CHOSEN;
        } else if awaited(&folder).is_some_and(|set| set & bit != 0) {
            is_wanted = true;
        } else {
            return false;
        }
    }
    is_wanted
        || procfs::descriptor_fields(pid, "sigmask")
            .any(|set| hex(&set).is_some_and(|set| set & bit != 0))
}

/// The signals that a thread is in `sigwait` for. Its status shows them as unblocked meanwhile.
fn awaited(thread: &str) -> Option<u64> {
    let call = procfs::read(&format!("{thread}/syscall"))?;
    let mut words = call.split(' ');
    (words.next()?.parse() == Ok(libc::SYS_rt_sigtimedwait)).then_some(())?;
    let (address, mut set) = (hex(words.next()?.strip_prefix("0x")?)?, [0; 8]);
    let memory = File::open(format!("{thread}/mem")).ok()?;
    memory.read_exact_at(&mut set, address).ok()?;
    Some(u64::from_ne_bytes(set))
}

fn hex(text: &str) -> Option<u64> {
    u64::from_str_radix(text, 16).ok()
}
