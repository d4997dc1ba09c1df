//! Runs jobs on all cores, and passes their output to one sink in the order of the jobs.
//!
//! There is no thread for the sink. The worker whose job is next calls it, also for the jobs that
//! other workers have finished early and parked. A worker that can neither do that nor park waits.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

use crate::Error;

/// The limit on all parked output together, and on the output that one job holds.
const MAX_BUFFERED_BYTES: usize = 16 << 20;

/// Holds a job's output until the sink takes it.
pub(crate) trait Buffer: Default + Send {
    /// The bytes that count toward [`MAX_BUFFERED_BYTES`].
    fn heap_size(&self) -> usize;

    fn clear(&mut self);
}

impl Buffer for Vec<u8> {
    fn heap_size(&self) -> usize {
        self.capacity()
    }

    fn clear(&mut self) {
        Vec::clear(self);
    }
}

/// One item of bounded size, so that only the number of parked jobs needs a limit.
impl<T: Send> Buffer for Option<T> {
    fn heap_size(&self) -> usize {
        0
    }

    fn clear(&mut self) {
        *self = None;
    }
}

/// The threads that run the jobs.
#[derive(Clone, Copy)]
pub(crate) enum Workers {
    /// Those of the current rayon pool.
    Pool,
    /// This many new ones. They leave the pool free while the sink blocks.
    Threads(usize),
}

impl Workers {
    /// Output piles up behind any delay, and the heap must not grow with the longest delay of a run.
    fn max_parked_jobs(self) -> usize {
        match self {
            Self::Pool => 2 * rayon::current_num_threads(),
            // These jobs make batches of a table, each about as large as all parked text may be.
            Self::Threads(_) => 1,
        }
    }

    fn run_on_each(self, work: impl Fn() + Sync) {
        match self {
            Self::Pool => rayon::scope(|scope| {
                (0..rayon::current_num_threads()).for_each(|_| scope.spawn(|_| work()));
            }),
            Self::Threads(count) => std::thread::scope(|scope| {
                (1..count).for_each(|_| drop(scope.spawn(&work)));
                work();
            }),
        }
    }
}

/// [`run`] for jobs that make bytes for `out`.
pub(crate) fn write<J, S>(
    jobs: impl Iterator<Item = J> + Send,
    out: &mut (dyn Write + Send),
    new_state: impl Fn() -> S + Sync,
    work: impl Fn(&mut S, J, &mut Output<'_, '_>) -> Result<(), Error> + Sync,
) -> Result<(), Error> {
    let mut sink = |bytes: &mut Vec<u8>| Ok(out.write_all(bytes)?);
    run(jobs, Workers::Pool, &mut sink, new_state, work)
}

/// Runs `work` on each job. Each worker has a state from `new_state`, for its caches.
///
/// A job's error ends the run once the sink has had the output of all jobs before it.
pub(crate) fn run<J, S, B: Buffer>(
    jobs: impl Iterator<Item = J> + Send,
    workers: Workers,
    sink: Sink<'_, B>,
    new_state: impl Fn() -> S + Sync,
    work: impl Fn(&mut S, J, &mut Output<'_, '_, B>) -> Result<(), Error> + Sync,
) -> Result<(), Error> {
    let jobs = Mutex::new(jobs.fuse().enumerate());
    let queue = Queue {
        state: Mutex::default(),
        changed: Condvar::new(),
        max_parked_jobs: workers.max_parked_jobs(),
        sink: Mutex::new(sink),
    };
    workers.run_on_each(|| {
        let mut state = new_state();
        let mut output = Output {
            buffer: B::default(),
            number: 0,
            queue: &queue,
        };
        loop {
            let Some((number, job)) = lock(&jobs).next() else {
                return;
            };
            output.number = number;
            if let Err(error) = work(&mut state, job, &mut output) {
                output.wait_for_turn();
                queue.fail(error);
            }
            if !output.finish_job() {
                return;
            }
        }
    });
    lock(&queue.state).error.take().map_or(Ok(()), Err)
}

/// The error that stands for a panic.
pub(crate) fn worker_failed() -> Error {
    io::Error::other("a worker failed").into()
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

type Sink<'s, B> = &'s mut (dyn FnMut(&mut B) -> Result<(), Error> + Send + 's);

struct Queue<'s, B> {
    state: Mutex<QueueState<B>>,
    changed: Condvar,
    max_parked_jobs: usize,
    /// Only the worker whose turn it is locks this.
    sink: Mutex<Sink<'s, B>>,
}

#[derive(Default)]
struct QueueState<B> {
    /// The job whose output comes next.
    turn: usize,
    /// The output of later jobs that are finished.
    parked: BTreeMap<usize, B>,
    parked_bytes: usize,
    /// Empty buffers, to be used again.
    spare: Vec<B>,
    waiting_workers: usize,
    error: Option<Error>,
}

impl<B: Buffer> Queue<'_, B> {
    fn fail(&self, error: Error) {
        lock(&self.state).error.get_or_insert(error);
        self.changed.notify_all();
    }

    /// Also returns when the run has failed.
    fn wait(&self, is_ready: impl Fn(&QueueState<B>) -> bool) -> MutexGuard<'_, QueueState<B>> {
        let mut state = lock(&self.state);
        while state.error.is_none() && !is_ready(&state) {
            state.waiting_workers += 1;
            state = self
                .changed
                .wait(state)
                .unwrap_or_else(PoisonError::into_inner);
            state.waiting_workers -= 1;
        }
        state
    }

    fn drain(&self, buffer: &mut B) {
        if let Err(error) = lock(&self.sink)(buffer) {
            self.fail(error);
        }
        buffer.clear();
    }
}

/// Where a job puts its output.
pub(crate) struct Output<'q, 's, B: Buffer = Vec<u8>> {
    pub buffer: B,
    number: usize,
    queue: &'q Queue<'s, B>,
}

impl Output<'_, '_> {
    /// Bounds the memory of a job of any size, if the job calls it often.
    #[inline]
    pub(crate) fn flush_if_large(&mut self) {
        if self.buffer.len() > MAX_BUFFERED_BYTES {
            self.flush();
        }
    }
}

impl<B: Buffer> Output<'_, '_, B> {
    /// Waits for the job's turn, and passes its output so far to the sink.
    #[cold]
    pub(crate) fn flush(&mut self) {
        if self.wait_for_turn() {
            self.queue.drain(&mut self.buffer);
        } else {
            self.buffer.clear();
        }
    }

    /// Returns `false` if the run has failed.
    fn wait_for_turn(&self) -> bool {
        let state = self.queue.wait(|state| state.turn == self.number);
        state.error.is_none()
    }

    /// Passes the output to the sink if it is the job's turn, and otherwise parks it as soon as there
    /// is room. Returns `false` if the run has failed.
    fn finish_job(&mut self) -> bool {
        let queue = self.queue;
        let mut state = queue.wait(|state| {
            state.turn == self.number
                || state.parked_bytes < MAX_BUFFERED_BYTES
                    && state.parked.len() < queue.max_parked_jobs
        });
        if state.turn != self.number {
            let buffer = std::mem::replace(&mut self.buffer, state.spare.pop().unwrap_or_default());
            state.parked_bytes += buffer.heap_size();
            state.parked.insert(self.number, buffer);
            return state.error.is_none();
        }
        while state.error.is_none() {
            drop(state);
            queue.drain(&mut self.buffer);
            state = lock(&queue.state);
            let turn = state.turn + 1;
            state.turn = turn;
            if state.waiting_workers > 0 {
                queue.changed.notify_all();
            }
            let Some(next) = state.parked.remove(&turn) else {
                break;
            };
            state.parked_bytes -= next.heap_size();
            state.spare.push(std::mem::replace(&mut self.buffer, next));
        }
        state.error.is_none()
    }
}

impl<B: Buffer> Drop for Output<'_, '_, B> {
    /// A worker that panics must not leave the others waiting for its turn.
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.queue.fail(worker_failed());
        }
    }
}

#[cfg(test)]
mod tests {
    use std::panic::catch_unwind;

    use super::*;

    const ALL_WORKERS: [Workers; 3] = [Workers::Pool, Workers::Threads(1), Workers::Threads(5)];

    /// Each of 1,000 jobs gives its number, and every seventh gives it twice. The sink takes `room` of them.
    fn numbers(
        workers: Workers,
        room: usize,
        check: fn(u32) -> io::Result<()>,
    ) -> (Vec<u32>, Result<(), String>) {
        let mut all = Vec::new();
        let mut sink = |number: &mut Option<u32>| {
            if all.len() == room {
                return Err(io::Error::other("full").into());
            }
            all.extend(*number);
            Ok(())
        };
        let result = run(
            0..1000,
            workers,
            &mut sink,
            || (),
            |(), job, output| {
                check(job)?;
                if job % 7 == 0 {
                    output.buffer = Some(job);
                    output.flush();
                }
                output.buffer = Some(job);
                Ok(())
            },
        );
        (all, result.map_err(|error| error.to_string()))
    }

    fn expected(jobs: u32) -> Vec<u32> {
        let times = |job| if job % 7 == 0 { 2 } else { 1 };
        (0..jobs).flat_map(|job| vec![job; times(job)]).collect()
    }

    #[test]
    fn output_comes_in_the_order_of_the_jobs() {
        for workers in ALL_WORKERS {
            let found = numbers(workers, usize::MAX, |_| Ok(()));
            assert_eq!(found, (expected(1000), Ok(())));
        }
    }

    #[test]
    fn the_first_job_that_fails_ends_the_output() {
        let check = |job: u32| match job {
            ..500 => Ok(()),
            _ => Err(io::Error::other(job.to_string())),
        };
        for workers in ALL_WORKERS {
            let found = numbers(workers, usize::MAX, check);
            assert_eq!(found, (expected(500), Err("500".into())));
        }
    }

    #[test]
    fn a_sink_that_fails_stops_all_workers() {
        for workers in ALL_WORKERS {
            let found = numbers(workers, 8, |_| Ok(()));
            assert_eq!(found, (expected(7), Err("full".into())));
        }
    }

    #[test]
    fn a_panic_leaves_no_worker_waiting() {
        let check = |job| {
            assert_ne!(job, 500);
            Ok(())
        };
        for workers in ALL_WORKERS {
            assert!(catch_unwind(|| numbers(workers, usize::MAX, check)).is_err());
        }
    }
}
