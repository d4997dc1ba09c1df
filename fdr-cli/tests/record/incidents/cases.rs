//! The planted incidents, and what `explain` has to say of each.

use Program::{C, Cxx, Embedded, Rust, Traced};
use Shape::{ByHand, Groups, Hang, Quota, Slow};

/// Where an incident is planted, in `testdata/programs/incidents`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Program {
    C,
    Cxx,
    /// `threads.rs`, by itself.
    Rust,
    /// `threads.rs`, with `#[trace]`.
    Traced,
    /// The same, which records itself.
    Embedded,
}

/// How an incident is caught.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// One slow call breaks the rule.
    Slow,
    /// The same, in a cgroup with a CPU quota.
    Quota,
    /// Several calls do, and the whole log is explained. Each group's summary has one of these lists of words.
    Groups(&'static [&'static str]),
    /// A call never ends, and gets its snapshot by the rule.
    Hang,
    /// A call never ends, and a signal asks for the snapshot.
    ByHand,
}

#[derive(Clone, Copy, Debug)]
pub struct Case {
    pub program: Program,
    pub name: &'static str,
    pub shape: Shape,
    /// Whether only samples or context switches show the cause.
    pub needs_perf: bool,
    /// What the summary has, as whole words, between commas. `a|b` is either.
    pub says: &'static str,
}

const fn case(program: Program, name: &'static str, shape: Shape, says: &'static str) -> Case {
    Case {
        program,
        name,
        shape,
        needs_perf: false,
        says,
    }
}

const fn with_perf(name: &'static str, shape: Shape, says: &'static str) -> Case {
    Case {
        needs_perf: true,
        ..case(C, name, shape, says)
    }
}

#[rustfmt::skip]
pub const CASES: &[Case] = &[
    case(C, "holder_computes", Slow, "pthread_mutex_lock, stage.c, compactor, compact"),
    case(C, "holder_syncs", Slow, "pthread_mutex_lock, flusher, flush_log, fdatasync, 000012.log"),
    case(C, "holder_sleeps", Slow, "pthread_mutex_lock, retrier, back_off, usleep"),
    with_perf("untraced_holder_computes", Slow, "pthread_mutex_lock, library, vendor_squeeze"),
    case(C, "untraced_holder_syncs", Slow, "pthread_mutex_lock, library, vendor_commit, fsync, vendor.db"),
    case(C, "untraced_holder_sleeps", Slow, "pthread_mutex_lock, library, vendor_retry, nanosleep"),
    case(C, "chain_of_two", Slow, "pthread_mutex_lock, flusher, flush_log, fdatasync, 000012.log"),
    case(C, "chain_of_three", Slow, "pthread_mutex_lock, compactor, compact"),
    case(C, "barging", Slow, "pthread_mutex_lock, sweeper, sweep_bucket, usleep"),
    case(C, "hand_over", Slow, "pthread_mutex_lock, retrier, back_off, usleep"),
    case(C, "convoy", Slow, "pthread_mutex_lock, writer, write_row, usleep"),
    case(C, "rwlock_writer", Slow, "pthread_rwlock_rdlock, reloader, compact"),
    case(C, "rwlock_readers", Slow, "pthread_rwlock_wrlock, exporter, back_off, usleep"),

    case(C, "condition", Slow, "pthread_cond_wait, flusher, flush_log, fdatasync, 000012.log"),
    case(C, "shared_condition", Slow, "pthread_cond_wait, flusher, flush_log, fdatasync, 000012.log"),
    case(C, "timed_condition", Slow, "pthread_cond_timedwait, flusher, flush_log, fdatasync, 000012.log"),
    case(C, "signaller_keeps_the_mutex", Slow, "pthread_cond_wait, retrier, back_off, usleep"),
    case(C, "another_keeps_the_mutex", Slow, "pthread_cond_wait, retrier, back_off, usleep"),
    case(C, "semaphore", Slow, "sem_wait, borrower, back_off, usleep"),
    case(C, "barrier", Slow, "pthread_barrier_wait, straggler, compact"),
    case(C, "join", Slow, "pthread_join, helper, flush_log, fdatasync, 000012.log"),
    case(C, "pool", Slow, "pthread_cond_wait, pool, compact"),

    case(C, "pipe", Slow, "read, backend, back_off, usleep"),
    case(C, "full_pipe", Slow, "write, logger, compact"),
    case(C, "full_pipe_under_stdio", Slow, "fflush, logger, compact"),
    case(C, "eventfd", Slow, "epoll_wait, backend, back_off, usleep"),
    case(C, "unix_socket", Slow, "recv, database, back_off, usleep"),
    case(C, "tcp", Slow, "read, database, back_off, usleep"),
    case(C, "polled_tcp", Slow, "poll, database, back_off, usleep"),
    case(C, "unrecorded_peer", Slow, "receive_answer, recv, backend.sock"),
    case(C, "file_lock", Slow, "flock, store.lock, backup, flush_log, fdatasync, 000012.log"),
    case(C, "record_lock", Slow, "fcntl|fcntl64, pages.db, backup, back_off, usleep"),
    case(C, "shared_mutex_of_processes", Slow, "pthread_mutex_lock, janitor, compact"),
    case(C, "child", Slow, "waitpid, converter, back_off, usleep"),
    case(C, "holder_runs_a_command", Slow, "pthread_mutex_lock, notifier, run_hook, system"),
    case(C, "own_sync", Slow, "flush_log, fdatasync, 000012.log"),
    case(C, "short_sleeps", Slow, "poll_device, usleep"),
    case(C, "short_round_trips", Slow, "read, backend, fetch_row, usleep"),

    with_perf("untraced_code", Slow, "vendor_inflate"),
    with_perf("page_faults", Slow, "fill_buffer, page faults"),
    with_perf("holder_faults", Slow, "pthread_mutex_lock, loader, fill_buffer, page faults"),
    with_perf("hog", Slow, "miner, mine_coins, CPU"),
    with_perf("priority_inversion", Slow, "pthread_mutex_lock, painter, miner, mine_coins, CPU"),
    with_perf("plain_work", Quota, "render, cgroup"),

    case(C, "one_cause_at_three_places", Groups(&["retrier, back_off, usleep"]), ""),
    case(C, "two_causes_at_one_place", Groups(&["retrier, back_off, usleep", "flusher, flush_log, fdatasync"]), ""),

    case(C, "stuck_holder", Hang, "pthread_mutex_lock, prompter, ask_operator, read"),
    case(C, "stuck_holder", ByHand, "pthread_mutex_lock, prompter, ask_operator, read"),
    case(C, "deadlock", Hang, "Deadlock, pthread_mutex_lock, balancer, rebalance"),
    case(C, "deadlock", ByHand, "Deadlock, server, transfer, balancer, rebalance"),

    case(Cxx, "std_mutex", Slow, "pthread_mutex_lock, standard.cpp, resizer, Table::rehash"),
    case(Cxx, "std_shared_mutex", Slow, "pthread_rwlock_rdlock, migrator, Table::migrate, nanosleep"),
    case(Cxx, "std_condition_variable", Slow, "pthread_cond_wait, resizer, Table::rehash"),
    case(Cxx, "std_future", Slow, "migrator, Table::migrate, nanosleep"),
    case(Cxx, "std_async", Slow, "resizer, Table::rehash"),
    case(Cxx, "std_atomic_wait", Slow, "resizer, Table::rehash"),
    case(Cxx, "std_latch", Slow, "migrator, Table::migrate, nanosleep"),

    case(Rust, "mutex", Slow, "threads.rs, flusher, flush_log, fdatasync, 000012.log"),
    case(Rust, "rwlock", Slow, "compactor, compact"),
    case(Rust, "condvar", Slow, "retrier, back_off, nanosleep|clock_nanosleep"),
    case(Rust, "channel", Slow, "compactor, compact"),
    case(Rust, "scope", Slow, "retrier, back_off, nanosleep|clock_nanosleep"),
    case(Rust, "join", Slow, "pthread_join, flusher, flush_log, fdatasync, 000012.log"),
    case(Traced, "parking_lot", Slow, "retrier, back_off, nanosleep|clock_nanosleep"),
    case(Embedded, "mutex", Slow, "flusher, flush_log, fdatasync, 000012.log"),
];
