//! What `/proc` says about a thread, and `/sys` about the CPUs.

use std::io;

use fdr_format::extension::ThreadState;

fn read((pid, tid): (u32, u32), file: &str) -> Option<String> {
    crate::procfs::read(&format!("/proc/{pid}/task/{tid}/{file}"))
}

fn first_number<T: std::str::FromStr>(text: &str) -> Option<T> {
    text.split_whitespace().next()?.parse().ok()
}

/// What a blocked thread waits for, by the system call that it is in.
pub fn wait_of(thread: (u32, u32)) -> Option<ThreadState> {
    match first_number::<libc::c_long>(&read(thread, "syscall")?)? {
        libc::SYS_nanosleep | libc::SYS_clock_nanosleep => Some(ThreadState::Sleeping),
        libc::SYS_futex => Some(ThreadState::Locked),
        libc::SYS_read
        | libc::SYS_readv
        | libc::SYS_pread64
        | libc::SYS_write
        | libc::SYS_writev
        | libc::SYS_pwrite64
        | libc::SYS_fsync
        | libc::SYS_fdatasync
        | libc::SYS_recvfrom
        | libc::SYS_recvmsg
        | libc::SYS_sendto
        | libc::SYS_sendmsg
        | libc::SYS_connect
        | libc::SYS_accept4 => Some(ThreadState::Io),
        _ => None,
    }
}

/// A thread's `/proc/PID/task/TID/schedstat`.
#[derive(Clone, Copy, Default)]
pub struct SchedStat {
    /// While the thread runs, this lags by up to a tick of the scheduler.
    pub cpu_nanoseconds: u64,
    /// How long it has waited for a CPU. A wait is added as it ends, or as the thread is moved to another CPU.
    pub delay_nanoseconds: u64,
    /// How often it has got a CPU.
    pub timeslices: u64,
}

pub fn schedstat(thread: (u32, u32)) -> Option<SchedStat> {
    let text = read(thread, "schedstat")?;
    let mut numbers = text.split_whitespace().map_while(|word| word.parse().ok());
    Some(SchedStat {
        cpu_nanoseconds: numbers.next()?,
        delay_nanoseconds: numbers.next()?,
        timeslices: numbers.next()?,
    })
}

/// How often a thread has left a CPU, and whether it is waiting for anything but a CPU.
pub fn switch_count_and_is_waiting(thread: (u32, u32)) -> Option<(u64, bool)> {
    let status = read(thread, "status")?;
    let field = |name| status.lines().find_map(|line| line.strip_prefix(name));
    let count = |name| first_number::<u64>(field(name)?);
    Some((
        count("voluntary_ctxt_switches:")? + count("nonvoluntary_ctxt_switches:")?,
        field("State:")?.trim().starts_with(['S', 'D', 'T', 't']),
    ))
}

/// The numbers of all CPUs, online or not. They may have gaps, and the C library may count only those of our affinity.
pub fn possible_cpus() -> io::Result<Vec<i32>> {
    cpus_listed("/sys/devices/system/cpu/possible")
}

/// A virtual machine with a few of these may have hundreds of possible ones.
pub fn online_cpus() -> io::Result<Vec<i32>> {
    cpus_listed("/sys/devices/system/cpu/online")
}

fn cpus_listed(path: &str) -> io::Result<Vec<i32>> {
    let cpus = std::fs::read_to_string(path)
        .ok()
        .and_then(|list| cpus_in(&list));
    cpus.ok_or_else(|| io::Error::other(format!("{path} cannot be read")))
}

fn cpus_in(list: &str) -> Option<Vec<i32>> {
    let mut cpus = Vec::new();
    for range in list.trim().split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        cpus.extend(first.parse::<i32>().ok()?..=last.parse().ok()?);
    }
    Some(cpus)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_list_of_cpus_may_have_gaps() {
        assert_eq!(
            super::cpus_in("0-2,8,10-11\n"),
            Some(vec![0, 1, 2, 8, 10, 11])
        );
        assert_eq!(super::cpus_in(""), None);
    }
}
