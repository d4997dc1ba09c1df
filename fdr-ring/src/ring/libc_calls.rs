//! The functions of the C library that waits and wake-ups are recorded in.

use fdr_format::extension::WaitKind;

macro_rules! libc_calls {
    ($($kind:ident: $($call:ident $name:literal),*;)*) => {
        /// A function that can block, or wake a thread that does. Ring files store its number, so the list grows only at its end.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[repr(u16)]
        pub enum LibcCall {
            $($(#[doc = concat!("`", $name, "`")] $call,)*)*
        }

        const CALLS: &[(LibcCall, &str, WaitKind)] = &[$($((LibcCall::$call, $name, WaitKind::$kind),)*)*];
    };
}

libc_calls! {
    Lock: MutexLock "pthread_mutex_lock", MutexTimedLock "pthread_mutex_timedlock",
        MutexClockLock "pthread_mutex_clocklock", MutexUnlock "pthread_mutex_unlock",
        ReadLock "pthread_rwlock_rdlock", TimedReadLock "pthread_rwlock_timedrdlock",
        ClockReadLock "pthread_rwlock_clockrdlock", WriteLock "pthread_rwlock_wrlock",
        TimedWriteLock "pthread_rwlock_timedwrlock", ClockWriteLock "pthread_rwlock_clockwrlock",
        RwlockUnlock "pthread_rwlock_unlock";
    Condition: CondWait "pthread_cond_wait", CondTimedWait "pthread_cond_timedwait",
        CondClockWait "pthread_cond_clockwait", CondSignal "pthread_cond_signal",
        CondBroadcast "pthread_cond_broadcast";
    Semaphore: SemWait "sem_wait", SemTimedWait "sem_timedwait", SemClockWait "sem_clockwait", SemPost "sem_post";
    Barrier: BarrierWait "pthread_barrier_wait";
    Futex: Futex "futex";
    Join: Join "pthread_join", TimedJoin "pthread_timedjoin_np", ThreadExit "pthread_exit";
    Child: Wait "wait", WaitPid "waitpid", WaitId "waitid", Wait4 "wait4", Exit "exit";
    Sleep: Sleep "sleep", Usleep "usleep", Nanosleep "nanosleep", ClockNanosleep "clock_nanosleep";
    Poll: Poll "poll", Ppoll "ppoll", Select "select", Pselect "pselect", EpollWait "epoll_wait",
        EpollPwait "epoll_pwait", EpollPwait2 "epoll_pwait2";
    FileLock: Flock "flock", Fcntl "fcntl", Lockf "lockf";
    Read: Read "read", Pread "pread", Readv "readv", Preadv "preadv", Recv "recv", RecvFrom "recvfrom",
        RecvMsg "recvmsg", Accept "accept";
    Write: Write "write", Pwrite "pwrite", Writev "writev", Pwritev "pwritev", Send "send", SendTo "sendto",
        SendMsg "sendmsg", SendFile "sendfile", Connect "connect";
    Sync: Fsync "fsync", Fdatasync "fdatasync", SyncFileRange "sync_file_range", Msync "msync";
    Other: Open "open", Close "close";
    Child: System "system", Pclose "pclose";
    Sleep: ThrdSleep "thrd_sleep", Pause "pause";
    Read: RecvMmsg "recvmmsg", EventfdRead "eventfd_read", Fread "fread", Fgets "fgets", Getline "getline", Getc "getc";
    Write: SendMmsg "sendmmsg", Splice "splice", CopyFileRange "copy_file_range", EventfdWrite "eventfd_write",
        Shutdown "shutdown", Fwrite "fwrite", Fputs "fputs", Puts "puts", Putc "putc", Fflush "fflush";
    Sync: Sync "sync", Syncfs "syncfs";
    Other: Fopen "fopen", Fclose "fclose", Rename "rename", Unlink "unlink", Truncate "ftruncate", Fallocate "fallocate",
        GetAddrInfo "getaddrinfo", SigWait "sigwait";
    Lock: MtxLock "mtx_lock", MtxTimedLock "mtx_timedlock", MtxUnlock "mtx_unlock";
    Condition: CndWait "cnd_wait", CndTimedWait "cnd_timedwait", CndSignal "cnd_signal", CndBroadcast "cnd_broadcast";
    Join: ClockJoin "pthread_clockjoin_np", ThrdJoin "thrd_join";
    Write: Fprintf "fprintf", Printf "printf";
    Lock: Once "pthread_once", CallOnce "call_once";
}

impl LibcCall {
    /// The inverse of `call as u16`.
    pub fn from_code(code: u16) -> Option<Self> {
        CALLS.get(usize::from(code)).map(|row| row.0)
    }

    /// Its name in C.
    pub fn name(self) -> &'static str {
        CALLS[self as usize].1
    }

    /// What a wait in it is for.
    #[inline]
    pub fn kind(self) -> WaitKind {
        CALLS[self as usize].2
    }
}
