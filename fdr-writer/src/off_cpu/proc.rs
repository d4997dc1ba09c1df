//! What `/proc` says about a thread of another process.

use fdr_format::extension::ThreadState;

fn read((pid, tid): (u32, u32), file: &str) -> Option<String> {
    let bytes = std::fs::read(format!("/proc/{pid}/task/{tid}/{file}")).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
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

/// A thread's CPU clock in nanoseconds, and how often it has got a CPU. While the thread runs, the clock
/// lags by up to a tick of the scheduler.
pub fn cpu_clock_and_arrivals(thread: (u32, u32)) -> Option<(u64, u64)> {
    let text = read(thread, "schedstat")?;
    let number = |index| text.split_whitespace().nth(index)?.parse().ok();
    Some((number(0)?, number(2)?))
}

/// Whether the scheduler's tick never stops on a busy CPU.
pub fn has_steady_tick() -> bool {
    let tickless = std::fs::read("/sys/devices/system/cpu/nohz_full").unwrap_or_default();
    !tickless.iter().any(u8::is_ascii_digit)
}

/// How often a thread has left a CPU, and whether it is waiting for anything but a CPU.
pub fn departures_and_is_waiting(thread: (u32, u32)) -> Option<(u64, bool)> {
    let status = read(thread, "status")?;
    let field = |name| status.lines().find_map(|line| line.strip_prefix(name));
    let count = |name| first_number::<u64>(field(name)?);
    Some((
        count("voluntary_ctxt_switches:")? + count("nonvoluntary_ctxt_switches:")?,
        field("State:")?.trim().starts_with(['S', 'D', 'T', 't']),
    ))
}
