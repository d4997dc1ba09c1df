//! The wrappers for sleeps, polls, descriptors, files and children.
//!
//! [`descriptors`] has each descriptor's key, which [`lookup`] gets from the kernel along with its [`targets`].

mod descriptors;
mod sockets;
mod targets;

mod lookup;

mod children;
mod file_locks;
mod lifetimes;
mod polls;
mod stdio;
mod transfers;

cfg_if::cfg_if! {
    if #[cfg(all(target_arch = "x86_64", target_env = "gnu"))] {
        mod x86_64;
        pub use x86_64::{SHORTCUTS, shortcut};
    } else {
        pub static SHORTCUTS: &[&Wrapper] = &[];

        pub fn shortcut(_: &Wrapper, _: bool) -> Option<usize> {
            None
        }
    }
}

use super::call::{Call, Next, Wrapper, nothing};
use super::context::Context;
use super::sandbox;
use super::trampoline::wrappers;
use crate::state::recorder::Recorder;

/// Like `wrappers!`, with the two halves before the functions that share them, and each function before its symbols.
macro_rules! families {
    ($table:ident: $($before:expr, $after:expr => $($function:ident: $($name:ident)*),*;)*) => {
        wrappers! { pub static $table = [$($($($name: $function, $before, $after;)*)*)*] }
    };
}

// Those that record nothing are given as `Open`.
families! { CALLS:
    before, after_sleep => Sleep: sleep, Usleep: usleep, Nanosleep: nanosleep, ClockNanosleep: clock_nanosleep,
        ThrdSleep: thrd_sleep, Pause: pause sigsuspend;
    before, after => SigWait: sigwait sigwaitinfo sigtimedwait, GetAddrInfo: getaddrinfo, Sync: sync, Msync: msync;

    polls::before, polls::after_poll => Poll: poll __poll_chk, Ppoll: ppoll __ppoll_chk;
    polls::before, polls::after_select => Select: select, Pselect: pselect;
    polls::before, polls::after_epoll => EpollWait: epoll_wait, EpollPwait: epoll_pwait, EpollPwait2: epoll_pwait2;
    polls::before_epoll_ctl, polls::after_epoll_ctl => Open: epoll_ctl;

    transfers::before_read, transfers::after => Read: read __read_chk, Readv: readv, Preadv: preadv2 preadv64v2,
        Recv: recv __recv_chk, RecvFrom: recvfrom __recvfrom_chk, RecvMsg: recvmsg, RecvMmsg: recvmmsg,
        EventfdRead: eventfd_read;
    transfers::before_write, transfers::after => Write: write, Writev: writev, Pwritev: pwritev2 pwritev64v2, Send: send,
        SendTo: sendto, SendMsg: sendmsg, SendMmsg: sendmmsg, SendFile: sendfile sendfile64, EventfdWrite: eventfd_write;
    transfers::before_splice, transfers::after => Splice: splice, CopyFileRange: copy_file_range;
    transfers::before_other, transfers::after_other => Pread: pread pread64 __pread_chk __pread64_chk,
        Preadv: preadv preadv64, Pwrite: pwrite pwrite64, Pwritev: pwritev pwritev64, Fsync: fsync, Fdatasync: fdatasync,
        SyncFileRange: sync_file_range, Syncfs: syncfs, Truncate: ftruncate ftruncate64,
        Fallocate: fallocate fallocate64 posix_fallocate posix_fallocate64;

    transfers::before_ioctl, nothing => Open: ioctl;
    file_locks::before, file_locks::after => Flock: flock;
    file_locks::before_fcntl, file_locks::after => Fcntl: fcntl fcntl64;
    file_locks::before_lockf, file_locks::after => Lockf: lockf lockf64;

    before, lifetimes::after_open::<0> => Open: open open64 __open_2 __open64_2 creat creat64;
    before, lifetimes::after_open::<1> => Open: openat openat64 __openat_2 __openat64_2;
    before, lifetimes::after_path::<0> => Unlink: unlink;
    before, lifetimes::after_path::<1> => Unlink: unlinkat;
    before_always, lifetimes::after_rename::<1> => Rename: rename;
    before_always, lifetimes::after_rename::<3> => Rename: renameat renameat2;
    transfers::before_other, lifetimes::after_accept => Accept: accept accept4;
    transfers::before_other, lifetimes::after_connect => Connect: connect;
    lifetimes::pass, lifetimes::after_pipe => Open: pipe pipe2;
    lifetimes::pass, lifetimes::after_socketpair => Open: socketpair;
    lifetimes::pass, lifetimes::after_eventfd => Open: eventfd;
    lifetimes::pass, lifetimes::after_new => Open: socket dup;
    lifetimes::before_dup2, lifetimes::after_new => Open: dup2 dup3;
    lifetimes::before_shutdown, nothing => Shutdown: shutdown;
    lifetimes::before_close, lifetimes::after_close => Close: close;
    lifetimes::before_close_range, nothing => Close: close_range;
    lifetimes::before_closefrom, nothing => Close: closefrom;

    before, after => System: system;
    before, children::after_wait => Wait: wait wait3;
    children::before_waitpid, children::after_wait => WaitPid: waitpid, Wait4: wait4;
    children::before_waitid, children::after_waitid => WaitId: waitid;
    children::before_exit, nothing => Exit: exit _exit _Exit quick_exit;

    |call| before_syscall(libc::SYS_prctl, &call.args), nothing => Open: prctl;
}

families! { GLIBC_STREAMS:
    stdio::before_fread::<1>, transfers::after => Fread: fread fread_unlocked;
    stdio::before_fread::<2>, transfers::after => Fread: __fread_chk __fread_unlocked_chk;
    stdio::before_line::<2>, transfers::after => Fgets: fgets fgets_unlocked, Getline: getline;
    stdio::before_line::<3>, transfers::after => Fgets: __fgets_chk __fgets_unlocked_chk, Getline: getdelim __getdelim;
    stdio::before_getc, transfers::after => Getc: __uflow;
    stdio::before_putc::<0>, transfers::after => Putc: __overflow;
    stdio::before_fwrite, transfers::after => Fwrite: fwrite fwrite_unlocked;
    stdio::before_fputs, transfers::after => Fputs: fputs fputs_unlocked;
    stdio::before_puts, transfers::after => Puts: puts, Printf: vprintf __vprintf_chk;
    stdio::before_fprintf, transfers::after => Fprintf: vfprintf __vfprintf_chk;
    stdio::before_fflush, transfers::after => Fflush: fflush fflush_unlocked;
    stdio::before_fclose, lifetimes::after_close => Fclose: fclose, Pclose: pclose;
    before, stdio::after_fopen => Fopen: fopen fopen64;
}

/// Other libraries keep their streams opaque.
pub static STREAMS: &[&Wrapper] = if cfg!(target_env = "gnu") {
    GLIBC_STREAMS
} else {
    &[]
};

/// Sets up what the wrappers need. Calls must not overlap.
pub fn prepare(recorder: &Recorder) {
    sandbox::prepare(recorder);
    descriptors::TABLE.map();
    polls::REGISTERED.map();
    targets::CACHE.map();
}

fn before(call: &mut Call) -> Next {
    Context::get().map_or(Next::Jump, |context| call.begin(&context, 0))
}

/// For a function whose second half is needed even while no wait is recorded.
fn before_always(call: &mut Call) -> Next {
    before(call);
    Next::Call
}

fn after(call: &mut Call) {
    call.end(|wait| wait.timed_out = transfers::gave_up(wait, call.result));
}

fn after_sleep(call: &mut Call) {
    call.end(|wait| wait.timed_out = true);
}

/// Learns what it can of the descriptors, if this system call is about to install a seccomp filter.
#[inline(always)]
pub fn before_syscall(number: std::ffi::c_long, args: &[usize]) -> Next {
    let args = [args[0], args[1], args[2]];
    if sandbox::installs_filter(number, args) {
        if !sandbox::has_own_filter() {
            crate::sys::side_stack::run(|| {
                lookup::note_all();
                sandbox::before_filter();
                Some(())
            });
        }
        super::filter::notice(number, args);
    }
    Next::Jump
}
