//! Software events of `perf_event_open` on a thread and its children. Everything here is async-signal-safe.

use std::ffi::{c_int, c_void};
use std::os::fd::{AsFd, BorrowedFd, RawFd};
use std::{io, ptr};

use fdr_ring::os;
use fdr_ring::settings::Source;
use linux_raw_sys::general::{F_OWNER_TID, F_SETOWN_EX, F_SETSIG, POLL_IN, f_owner_ex};
use perf_event_open_sys::bindings::{self as sys, perf_event_attr};
use perf_event_open_sys::ioctls;
use rustix::fs::{OFlags, fcntl_setfl};
use rustix::mm::{self, MapFlags, ProtFlags};
use rustix::process::{DumpableBehavior, set_dumpable_behavior};
use rustix::thread::{SecureComputingMode, secure_computing_mode};

use crate::perf_queue::Queue;

const THIS_THREAD: u32 = 0;
const ANY_CPU: c_int = -1;
const NO_GROUP: c_int = -1;

/// What the samples of [`Descriptor::sampling`] are like.
#[derive(Clone, Copy)]
pub(crate) struct SampleOptions {
    /// A `PERF_COUNT_SW_*` constant.
    pub counter: u32,
    /// In what that counts.
    pub period: u64,
    /// Without any, there is no stack either.
    pub registers: u64,
    pub stack_bytes: u32,
    /// A reader is woken after so many bytes.
    pub wakeup_bytes: u32,
    pub is_on: bool,
    pub has_kernel: bool,
    /// Whether it also reports the threads' code, names, starts and ends.
    pub tracks_threads: bool,
    pub has_switches: bool,
    /// Whether a sample ends with the size of the page that it is about.
    pub has_page_size: bool,
    /// For [`Descriptor::lost`].
    pub counts_losses: bool,
}

/// The thread that an event follows, with all that it starts later.
#[derive(Clone, Copy)]
pub(crate) struct Task {
    pub tid: u32,
    /// Whether the event begins only at its next `exec`.
    pub awaits_exec: bool,
}

/// An open event.
pub struct Descriptor(RawFd);

impl AsFd for Descriptor {
    fn as_fd(&self) -> BorrowedFd<'_> {
        // SAFETY: the descriptor stays open until `self` is dropped.
        unsafe { BorrowedFd::borrow_raw(self.0) }
    }
}

/// An `OwnedFd` would call the C library's `close`, which acts on a pending cancellation of the thread.
impl Drop for Descriptor {
    fn drop(&mut self) {
        // SAFETY: the descriptor is open, and has no other owner.
        unsafe { rustix::io::close(self.0) };
    }
}

/// A software event that counts `config` in user space only.
fn software_event(config: u32) -> perf_event_attr {
    let mut attributes = perf_event_attr {
        type_: sys::PERF_TYPE_SOFTWARE,
        // An older kernel takes this size too, as long as the fields that it lacks are 0.
        size: size_of::<perf_event_attr>() as u32,
        config: config.into(),
        ..perf_event_attr::default()
    };
    attributes.set_exclude_kernel(1);
    attributes.set_exclude_hv(1);
    attributes
}

/// An event that children inherit. Each record gets its thread, and its time on `CLOCK_MONOTONIC`.
fn inherited_event(config: u32, task: Task, is_on: bool) -> perf_event_attr {
    let mut attributes = software_event(config);
    attributes.sample_type = (sys::PERF_SAMPLE_TID | sys::PERF_SAMPLE_TIME).into();
    attributes.clockid = libc::CLOCK_MONOTONIC;
    attributes.set_use_clockid(1);
    attributes.set_sample_id_all(1);
    attributes.set_inherit(1);
    attributes.set_disabled((task.awaits_exec || !is_on).into());
    attributes.set_enable_on_exec((task.awaits_exec && is_on).into());
    attributes
}

impl Descriptor {
    /// Overflows after each `period` nanoseconds on a CPU, unless the thread is then in the kernel.
    /// That takes no privilege, and its signal never breaks into a system call.
    pub fn user_clock(period: u64) -> io::Result<Self> {
        let mut attributes = software_event(sys::PERF_COUNT_SW_CPU_CLOCK);
        attributes.sample_period = period;
        Self::open(THIS_THREAD, ANY_CPU, attributes)
    }

    /// Reports the context switches on `cpu`, and the threads' names, starts and ends.
    pub(crate) fn context_switches(task: Task, cpu: c_int) -> io::Result<Self> {
        let mut attributes = inherited_event(sys::PERF_COUNT_SW_DUMMY, task, true);
        attributes.set_comm(1);
        attributes.set_task(1);
        attributes.set_context_switch(1);
        Self::open(task.tid, cpu, attributes)
    }

    /// Takes samples on `cpu`. After its thread and its time, each record has [`Self::id`] and the id of the thread's copy.
    pub(crate) fn sampling(task: Task, cpu: c_int, options: &SampleOptions) -> io::Result<Self> {
        let mut attributes = inherited_event(options.counter, task, options.is_on);
        attributes.sample_period = options.period;
        attributes.sample_type |= u64::from(sys::PERF_SAMPLE_ID | sys::PERF_SAMPLE_STREAM_ID);
        if options.registers != 0 {
            attributes.sample_type |=
                u64::from(sys::PERF_SAMPLE_REGS_USER | sys::PERF_SAMPLE_STACK_USER);
        }
        if options.has_page_size {
            attributes.sample_type |= u64::from(sys::PERF_SAMPLE_DATA_PAGE_SIZE);
        }
        attributes.sample_regs_user = options.registers;
        attributes.sample_stack_user = options.stack_bytes;
        if options.counts_losses {
            attributes.read_format = sys::PERF_FORMAT_LOST.into();
        }
        attributes.set_exclude_kernel((!options.has_kernel).into());
        attributes.set_context_switch(options.has_switches.into());
        if options.tracks_threads {
            attributes.set_comm(1);
            attributes.set_task(1);
            attributes.set_mmap(1);
            attributes.set_mmap2(1);
            attributes.set_comm_exec(1);
        }
        attributes.set_watermark(1);
        attributes.wakeup_watermark = options.wakeup_bytes;
        Self::open(task.tid, cpu, attributes)
    }

    /// The id that its records have, and those of its children's copies.
    pub(crate) fn id(&self) -> io::Result<u64> {
        let mut id = 0;
        // SAFETY: the request writes only `id`.
        checked(unsafe { ioctls::ID(self.0, &mut id) }).map(|_| id)
    }

    /// Sends its records to the queue of `other`, which must be on the same CPU.
    pub(crate) fn share_queue_of(&self, other: &Self) -> io::Result<()> {
        // SAFETY: the request touches no memory.
        checked(unsafe { ioctls::SET_OUTPUT(self.0, other.0) }).map(drop)
    }

    /// Switches it on or off, with its children's copies. A new period would not reach those.
    pub(crate) fn switch(&self, is_on: bool) {
        let request = if is_on {
            ioctls::ENABLE
        } else {
            ioctls::DISABLE
        };
        // SAFETY: neither request touches memory.
        unsafe { request(self.0, 0) };
    }

    /// How many records the kernel has dropped, if it counts them.
    pub(crate) fn lost(&self) -> Option<u64> {
        let mut values = [[0; 8]; 2];
        let bytes = rustix::io::read(self, values.as_flattened_mut()).ok()?;
        (bytes == size_of_val(&values)).then_some(u64::from_ne_bytes(values[1]))
    }

    fn open(pid: u32, cpu: c_int, mut attributes: perf_event_attr) -> io::Result<Self> {
        let flags = sys::PERF_FLAG_FD_CLOEXEC.into();
        // SAFETY: the call touches only the attributes, whose size they state.
        let descriptor = unsafe {
            perf_event_open_sys::perf_event_open(&mut attributes, pid as _, cpu, NO_GROUP, flags)
        };
        checked(descriptor).map(Self)
    }

    /// Has each overflow send `signal` to the thread `tid`.
    pub fn signalling(self, signal: c_int, tid: libc::pid_t) -> io::Result<Self> {
        let owner = f_owner_ex {
            type_: F_OWNER_TID as _,
            pid: tid,
        };
        // SAFETY: the first request only reads `owner`, and the second touches no memory.
        unsafe {
            checked(libc::fcntl(self.0, F_SETOWN_EX as _, &owner))?;
            checked(libc::fcntl(self.0, F_SETSIG as _, signal))?;
        }
        fcntl_setfl(&self, OFlags::ASYNC)?;
        Ok(self)
    }

    /// Trades the descriptor for a mapping of the event's first page.
    pub fn into_event(self) -> io::Result<Event> {
        let (bytes, access) = (os::page_size(), ProtFlags::READ);
        // SAFETY: without `MapFlags::FIXED`, no existing mapping is replaced.
        let page = unsafe { mm::mmap(ptr::null_mut(), bytes, access, MapFlags::SHARED, &self, 0) }?;
        Ok(Event { page, bytes })
    }

    /// Maps `data_bytes` for records, which must be a power of two. The event lasts as long as that does.
    pub(crate) fn queue(&self, data_bytes: usize) -> io::Result<Queue> {
        // The kernel overwrites no unread record of a mapping that can be written.
        let mut options = memmap2::MmapOptions::new();
        options
            .len(os::page_size() + data_bytes)
            .map_raw(self.0)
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
        let _ = unsafe { mm::munmap(self.page, self.bytes) };
    }
}

/// Whether an event sent the signal, as far as can be told.
pub fn is_overflow_signal(info: &libc::siginfo_t) -> bool {
    info.si_code == POLL_IN as c_int
}

/// Whether a seccomp filter is in place. Some, such as systemd's, answer `perf_event_open` by killing the process.
pub fn has_seccomp_filter() -> bool {
    secure_computing_mode().is_ok_and(|mode| mode != SecureComputingMode::Disabled)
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
            _ = set_dumpable_behavior(DumpableBehavior::NotDumpable);
            _ = Descriptor::user_clock(1 << 40);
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
