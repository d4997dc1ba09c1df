//! Software events of `perf_event_open` on a thread and its children. Everything here is async-signal-safe.

use std::ffi::{c_int, c_void};
use std::os::fd::{AsRawFd, RawFd};
use std::{io, ptr};

use fdr_ring::os;
use fdr_ring::settings::Source;

use crate::perf_queue::Queue;

const TYPE_SOFTWARE: u32 = 1;
const COUNT_CPU_CLOCK: u64 = 0;
const COUNT_NOTHING: u64 = 9;
const SAMPLE_TID: u64 = 1 << 1;
const SAMPLE_TIME: u64 = 1 << 2;
const SAMPLE_STREAM_ID: u64 = 1 << 9;
const SAMPLE_REGISTERS: u64 = 1 << 12;
const SAMPLE_STACK: u64 = 1 << 13;
const FORMAT_LOST: u64 = 1 << 4;
const DISABLED: u64 = 1;
const INHERIT: u64 = 1 << 1;
const EXCLUDE_KERNEL: u64 = 1 << 5;
const EXCLUDE_HYPERVISOR: u64 = 1 << 6;
const MMAP: u64 = 1 << 8;
const COMM: u64 = 1 << 9;
const ENABLE_ON_EXEC: u64 = 1 << 12;
const TASK: u64 = 1 << 13;
const WATERMARK: u64 = 1 << 14;
const SAMPLE_ID_ALL: u64 = 1 << 18;
const MMAP2: u64 = 1 << 23;
const COMM_EXEC: u64 = 1 << 24;
const USE_CLOCK_ID: u64 = 1 << 25;
const CONTEXT_SWITCH: u64 = 1 << 26;
const FLAG_CLOSE_ON_EXEC: usize = 1 << 3;

const THIS_THREAD: u32 = 0;
const ANY_CPU: c_int = -1;

const F_SETSIG: c_int = 10;
const F_SETOWN_EX: c_int = 15;
const F_OWNER_TID: c_int = 0;
/// The `si_code` of an event's signal.
const POLL_IN: c_int = 1;

/// `perf_event_attr` up to its clock. An older kernel takes it too, if the fields that it lacks are 0.
#[repr(C)]
#[derive(Default)]
struct Attributes {
    kind: u32,
    size: u32,
    config: u64,
    sample_period: u64,
    sample_type: u64,
    read_format: u64,
    flags: u64,
    wakeup_watermark: u32,
    breakpoint_type: u32,
    breakpoint_address: u64,
    unused: [u64; 2],
    user_registers: u64,
    user_stack_bytes: u32,
    clock: libc::clockid_t,
}

/// What the samples of [`Descriptor::sampling_clock`] are like.
pub(crate) struct ClockOptions {
    /// In nanoseconds.
    pub period: u64,
    /// Without any, there is no stack either.
    pub registers: u64,
    pub stack_bytes: u32,
    /// A reader is woken after so many bytes.
    pub wakeup_bytes: u32,
    pub has_kernel: bool,
    /// For [`Descriptor::lost`].
    pub counts_losses: bool,
}

/// An open event.
pub struct Descriptor(c_int);

impl AsRawFd for Descriptor {
    fn as_raw_fd(&self) -> RawFd {
        self.0
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        // SAFETY: the descriptor is ours. The C library's `close` would act on a pending cancellation.
        unsafe { libc::syscall(libc::SYS_close, self.0) };
    }
}

impl Descriptor {
    /// Overflows after each `period` nanoseconds on a CPU, unless the thread is then in the kernel.
    /// That takes no privilege, and its signal never breaks into a system call.
    pub fn user_clock(period: u64) -> io::Result<Self> {
        Self::open(
            THIS_THREAD,
            ANY_CPU,
            Attributes {
                config: COUNT_CPU_CLOCK,
                sample_period: period,
                flags: EXCLUDE_KERNEL | EXCLUDE_HYPERVISOR,
                ..Attributes::default()
            },
        )
    }

    /// Reports the context switches on `cpu`, and the starts and ends, of this thread and all that it starts.
    /// With a `program`, it is that process instead, from its next `exec` on.
    pub fn context_switches(cpu: c_int, program: Option<u32>) -> io::Result<Self> {
        let when = u64::from(program.is_some()) * (DISABLED | ENABLE_ON_EXEC);
        let whom = when | INHERIT | EXCLUDE_KERNEL | EXCLUDE_HYPERVISOR;
        Self::open(
            program.unwrap_or(THIS_THREAD),
            cpu,
            Attributes {
                config: COUNT_NOTHING,
                sample_type: SAMPLE_TID | SAMPLE_TIME,
                flags: whom | CONTEXT_SWITCH | COMM | TASK | SAMPLE_ID_ALL | USE_CLOCK_ID,
                clock: libc::CLOCK_MONOTONIC,
                ..Attributes::default()
            },
        )
    }

    /// Samples the process `pid` and all that it starts on `cpu`, from its next `exec` on. It also reports their
    /// code, their names, their starts and ends, and their context switches.
    pub(crate) fn sampling_clock(pid: u32, cpu: c_int, options: &ClockOptions) -> io::Result<Self> {
        let only_if = |is_wanted: bool, bits: u64| if is_wanted { bits } else { 0 };
        let stack = only_if(options.registers != 0, SAMPLE_REGISTERS | SAMPLE_STACK);
        let modes = EXCLUDE_HYPERVISOR | only_if(!options.has_kernel, EXCLUDE_KERNEL);
        let records = MMAP | MMAP2 | COMM | COMM_EXEC | TASK | CONTEXT_SWITCH | SAMPLE_ID_ALL;
        Self::open(
            pid,
            cpu,
            Attributes {
                config: COUNT_CPU_CLOCK,
                sample_period: options.period,
                sample_type: SAMPLE_TID | SAMPLE_TIME | SAMPLE_STREAM_ID | stack,
                read_format: only_if(options.counts_losses, FORMAT_LOST),
                flags: DISABLED
                    | ENABLE_ON_EXEC
                    | INHERIT
                    | modes
                    | records
                    | WATERMARK
                    | USE_CLOCK_ID,
                wakeup_watermark: options.wakeup_bytes,
                user_registers: options.registers,
                user_stack_bytes: options.stack_bytes,
                clock: libc::CLOCK_MONOTONIC,
                ..Attributes::default()
            },
        )
    }

    /// How many records the kernel has dropped, if it counts them.
    pub(crate) fn lost(&self) -> Option<u64> {
        let mut values = [0u64; 2];
        // SAFETY: the call writes only the values.
        let bytes = unsafe { libc::read(self.0, values.as_mut_ptr().cast(), size_of_val(&values)) };
        (bytes == size_of_val(&values) as isize).then_some(values[1])
    }

    fn open(pid: u32, cpu: c_int, mut attributes: Attributes) -> io::Result<Self> {
        (attributes.kind, attributes.size) = (TYPE_SOFTWARE, size_of::<Attributes>() as u32);
        let no_group = -1;
        // SAFETY: the call touches only the attributes, and gives a descriptor that nobody else owns.
        unsafe {
            let descriptor = checked(libc::syscall(
                libc::SYS_perf_event_open,
                &raw mut attributes,
                pid,
                cpu,
                no_group,
                FLAG_CLOSE_ON_EXEC,
            ))?;
            Ok(Self(descriptor as c_int))
        }
    }

    /// Has each overflow send `signal` to the thread `tid`.
    pub fn signalling(self, signal: c_int, tid: libc::pid_t) -> io::Result<Self> {
        let (descriptor, owner) = (self.0, [F_OWNER_TID, tid]);
        // SAFETY: `owner` is laid out as `f_owner_ex`, and is only read.
        unsafe {
            checked(libc::fcntl(descriptor, F_SETOWN_EX, &owner))?;
            checked(libc::fcntl(descriptor, F_SETSIG, signal))?;
            checked(libc::fcntl(descriptor, libc::F_SETFL, libc::O_ASYNC))?;
        }
        Ok(self)
    }

    /// Trades the descriptor for a mapping of the event's first page.
    pub fn into_event(self) -> io::Result<Event> {
        let (bytes, access) = (os::page_size(), libc::PROT_READ);
        // SAFETY: a new mapping disturbs no other.
        let page =
            unsafe { libc::mmap(ptr::null_mut(), bytes, access, libc::MAP_SHARED, self.0, 0) };
        if page == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        Ok(Event { page, bytes })
    }

    /// Maps `data_bytes` for records, which must be a power of two. The event lasts as long as that does.
    pub(crate) fn queue(&self, data_bytes: usize) -> io::Result<Queue> {
        // The kernel overwrites no unread record of a mapping that can be written.
        let mut options = memmap2::MmapOptions::new();
        options
            .len(os::page_size() + data_bytes)
            .map_raw(self)
            .map(Queue)
    }

    /// Maps `queue` anew in the child of a `fork`, which does not get the mapping. Its records stay only if the
    /// parent still has it. After a failure, the queue must be neither read nor dropped.
    pub(crate) fn remap(&self, queue: &mut Queue) -> io::Result<()> {
        let new = self.queue(queue.0.len() - os::page_size())?;
        // Its addresses may be another mapping's by now.
        std::mem::forget(std::mem::replace(queue, new));
        Ok(())
    }
}

/// A running event. Only a mapping keeps it alive, so the program has no descriptor to see or to close.
///
/// It ends at `exec`. A forked child does not get the mapping, and must forget this without dropping it.
pub struct Event {
    page: *mut c_void,
    bytes: usize,
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours, and nothing points into it.
        unsafe { libc::munmap(self.page, self.bytes) };
    }
}

/// Whether an event sent the signal, as far as can be told.
pub fn is_overflow_signal(info: &libc::siginfo_t) -> bool {
    info.si_code == POLL_IN
}

/// Whether a seccomp filter is in place. Some, such as systemd's, answer `perf_event_open` by killing the process.
pub fn has_seccomp_filter() -> bool {
    // SAFETY: this request touches no memory.
    unsafe { libc::prctl(libc::PR_GET_SECCOMP) > 0 }
}

/// Whether a filter does kill for `perf_event_open`. A child finds out, so this is not for a recorded program.
pub(crate) fn is_killed_by_seccomp() -> bool {
    if !has_seccomp_filter() {
        return false;
    }
    // SAFETY: with no flags, `clone` is a fork whose end sends no signal. The child makes only system calls.
    os::with_signals_blocked(|| unsafe {
        let child = libc::syscall(libc::SYS_clone, 0usize, 0usize, 0usize, 0usize, 0usize);
        if child == 0 {
            // It is to leave no core dump.
            libc::prctl(libc::PR_SET_DUMPABLE, 0usize);
            _ = Descriptor::context_switches(0, Some(THIS_THREAD));
            libc::syscall(libc::SYS_exit_group, 0);
        }
        let mut status = 0;
        child < 0 || libc::waitpid(child as _, &mut status, libc::__WALL) < 0 || status != 0
    })
}

/// The source that `wanted` comes to on this thread, or why it cannot be had.
pub fn choose(wanted: Source) -> io::Result<Source> {
    if wanted == Source::Timer || wanted == Source::Auto && has_seccomp_filter() {
        return Ok(Source::Timer);
    }
    // So long that it never overflows.
    match Descriptor::user_clock(1 << 40).and_then(Descriptor::into_event) {
        Ok(_) => Ok(Source::Perf),
        Err(cause) if wanted == Source::Perf => Err(cause),
        Err(_) => Ok(Source::Timer),
    }
}

/// The result of a call that gives -1 and sets `errno` when it fails.
pub fn checked<T: PartialEq + From<i8>>(result: T) -> io::Result<T> {
    if result == T::from(-1) {
        Err(io::Error::last_os_error())
    } else {
        Ok(result)
    }
}
