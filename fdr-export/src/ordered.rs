//! Formats jobs on all cores, and writes their output in the order of the jobs.

use std::collections::BTreeMap;
use std::io::Write;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

use crate::Error;

/// How much finished output may wait for its turn, and how much one job may hold.
const MAX_PARKED: usize = 16 << 20;
/// Output piles up behind any delay. A long run meets longer ones, and its heap must not grow with them.
const JOBS_PARKED_PER_CORE: usize = 2;

/// Runs `work` on each job. Each core has a worker from `new_worker`, for its caches.
pub(crate) fn write<J, W>(
    jobs: impl Iterator<Item = J> + Send,
    out: &mut (dyn Write + Send),
    new_worker: impl Fn() -> W + Sync,
    work: impl Fn(&mut W, J, &mut Output<'_, '_>) -> Result<(), Error> + Sync,
) -> Result<(), Error> {
    let jobs = Mutex::new(jobs.enumerate());
    let queue = Queue {
        state: Mutex::default(),
        changed: Condvar::new(),
        out: Mutex::new(out),
    };
    let run = || {
        let mut worker = new_worker();
        let mut output = Output {
            bytes: Vec::new(),
            number: 0,
            queue: &queue,
        };
        loop {
            let Some((number, job)) = lock(&jobs).next() else {
                return;
            };
            output.number = number;
            if let Err(error) = work(&mut worker, job, &mut output) {
                queue.fail(error);
            }
            if !output.finish_job() {
                return;
            }
        }
    };
    rayon::scope(|scope| (0..rayon::current_num_threads()).for_each(|_| scope.spawn(|_| run())));
    lock(&queue.state).error.take().map_or(Ok(()), Err)
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

struct Queue<'w> {
    state: Mutex<State>,
    changed: Condvar,
    /// Only the worker whose turn it is locks this.
    out: Mutex<&'w mut (dyn Write + Send)>,
}

#[derive(Default)]
struct State {
    /// The job whose output comes next.
    turn: usize,
    parked: BTreeMap<usize, Vec<u8>>,
    parked_bytes: usize,
    spare: Vec<Vec<u8>>,
    sleepers: usize,
    error: Option<Error>,
}

impl Queue<'_> {
    fn fail(&self, error: Error) {
        lock(&self.state).error.get_or_insert(error);
        self.changed.notify_all();
    }

    fn wait(&self, is_ready: impl Fn(&State) -> bool) -> MutexGuard<'_, State> {
        let mut state = lock(&self.state);
        while state.error.is_none() && !is_ready(&state) {
            state.sleepers += 1;
            state = self
                .changed
                .wait(state)
                .unwrap_or_else(PoisonError::into_inner);
            state.sleepers -= 1;
        }
        state
    }

    fn write(&self, bytes: &mut Vec<u8>) {
        if let Err(error) = lock(&self.out).write_all(bytes) {
            self.fail(error.into());
        }
        bytes.clear();
    }
}

/// Where a job puts its output.
pub(crate) struct Output<'q, 'w> {
    pub bytes: Vec<u8>,
    number: usize,
    queue: &'q Queue<'w>,
}

impl Output<'_, '_> {
    /// Keeps a job of any size within bounds: if the output has grown large, waits and writes it.
    #[inline]
    pub(crate) fn spill(&mut self) {
        if self.bytes.len() > MAX_PARKED {
            let has_failed = self
                .queue
                .wait(|state| state.turn == self.number)
                .error
                .is_some();
            if has_failed {
                self.bytes.clear()
            } else {
                self.queue.write(&mut self.bytes)
            }
        }
    }

    /// Writes the output if it is its turn, and otherwise leaves it for the worker ahead, as soon as
    /// there is room. Says whether to go on.
    fn finish_job(&mut self) -> bool {
        let queue = self.queue;
        let most_jobs = JOBS_PARKED_PER_CORE * rayon::current_num_threads();
        let has_room =
            |state: &State| state.parked_bytes < MAX_PARKED && state.parked.len() < most_jobs;
        let mut state = queue.wait(|state| state.turn == self.number || has_room(state));
        if state.turn != self.number {
            let bytes = std::mem::replace(&mut self.bytes, state.spare.pop().unwrap_or_default());
            state.parked_bytes += bytes.capacity();
            state.parked.insert(self.number, bytes);
            return state.error.is_none();
        }
        while state.error.is_none() {
            drop(state);
            queue.write(&mut self.bytes);
            state = lock(&queue.state);
            let turn = state.turn + 1;
            state.turn = turn;
            if state.sleepers > 0 {
                queue.changed.notify_all();
            }
            let Some(next) = state.parked.remove(&turn) else {
                break;
            };
            state.parked_bytes -= next.capacity();
            state.spare.push(std::mem::replace(&mut self.bytes, next));
        }
        state.error.is_none()
    }
}

impl Drop for Output<'_, '_> {
    /// A worker that panics must not leave the others waiting for its turn.
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.queue
                .fail(std::io::Error::other("a worker failed").into());
        }
    }
}
