//! Follows the states of a program that records itself.

use std::io;

use fdr_ring::clock::Clock;

use super::OffCpu;
use super::context_switches::OwnThreads;
use crate::context::Context;

/// Follows the threads that record into the ring, or says why not.
pub fn start(context: Context) -> Option<OffCpu> {
    let Context { clock, host, .. } = context;
    let started = match clock {
        Clock::Scripted(_) => Err(io::Error::other("the clock is scripted")),
        _ => OffCpu::start(context, unshare_descriptors),
    };
    let refused = |cause| (host.warn)(&format!("off-CPU time is not recorded: {cause}"));
    let off_cpu = started.map_err(refused).ok()?;
    let follow = || OwnThreads::open(context).map(|source| off_cpu.follow(source));
    off_cpu
        .or_clocks(crate::perf::has_seccomp_filter(), follow)
        .inspect(|warning| (host.warn)(warning));
    Some(off_cpu)
}

/// The thread opens files all the time, and the program may count on the numbers of its descriptors. So it gets an
/// empty table of its own. The supervisor's main thread outlasts it, since the last one flushes the program's streams.
fn unshare_descriptors() {
    // SAFETY: the thread gets its own table first, so no other thread's descriptor is closed. Before Linux 5.9 the
    // call fails, and the table stays shared.
    unsafe {
        libc::syscall(
            libc::SYS_close_range,
            0,
            u32::MAX,
            libc::CLOSE_RANGE_UNSHARE,
        )
    };
}
