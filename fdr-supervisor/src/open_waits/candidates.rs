//! Infers who may hold a lock that has no owner word, such as Rust's and parking_lot's.
//!
//! A holder has to unlock it later. So it has the lock's address in its stack, as a guard does, or, for a static lock,
//! in the code of a function that it is in. Any thread that merely knows the lock may have that too.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use fdr_format::extension::WaitKind;
use fdr_ring::snapshot::UnfinishedWait;
use fdr_ring::{Ring, ThreadSummary};

use super::process::{Process, Stack};
use crate::names::Names;

/// The search reads every stack, which a lock that is merely busy is not worth.
const MIN_WAIT: Duration = Duration::from_millis(250);
const MAX_STACK_BYTES: u64 = 256 << 10;
/// So much is searched of a stack whose depth is unknown.
const RUNNING_STACK_BYTES: u64 = 64 << 10;
const MAX_FUNCTION_BYTES: u64 = 64 << 10;
/// A lock's slow path is among so many of the innermost frames, without optimisation too.
const LOCK_FRAMES: usize = 12;
/// parking_lot keeps the lock's address this near the futex on which a thread parks.
const PARKER_REACH: u64 = 48;

/// Fills in the candidates for each long wait for a lock whose holder is unknown. `others` are the process's threads
/// without a known stack.
pub fn infer(
    ring: &Ring,
    names: &Names,
    process: &Process,
    waits: &mut [(&mut UnfinishedWait, Stack)],
    others: impl Iterator<Item = ThreadSummary>,
    pause: &dyn Fn(),
) {
    let min_ticks = ring.calibration().ticks(MIN_WAIT);
    let awaited: Vec<_> = (waits.iter().inspect(|_| pause()))
        .map(|(it, stack)| (it.ticks() >= min_ticks).then(|| lock_of(names, process, it, stack))?)
        .collect();
    let unknown = (waits.iter().zip(&awaited)).filter(|((it, _), _)| it.holders.is_empty());
    let locks: BTreeSet<u64> = unknown.filter_map(|(_, &lock)| lock).collect();
    if locks.is_empty() {
        return;
    }
    // Threads that may be idle come last, in case there are too many.
    let (mut candidates, mut functions) = (HashMap::<u64, BTreeSet<_>>::new(), HashMap::new());
    for ((it, stack), own) in waits.iter().zip(&awaited) {
        pause();
        let mut known: BTreeSet<u64> = words(process, stack)
            .filter(|it| locks.contains(it))
            .collect();
        for (&frame, &address) in stack.frames.iter().zip(&stack.code) {
            let search = || {
                let function = names.code_name(frame)?;
                let start = address.wrapping_sub(frame.address() - function.start.address());
                let end = start.saturating_add(function.size.min(MAX_FUNCTION_BYTES));
                Some(referenced(&process.bytes(start..end), start, &locks))
            };
            known.extend(
                functions
                    .entry(address)
                    .or_insert_with(search)
                    .iter()
                    .flatten(),
            );
        }
        for lock in known.into_iter().filter(|&lock| Some(lock) != *own) {
            let owner = it.thread.owner;
            candidates
                .entry(lock)
                .or_default()
                .insert((own.is_none(), (owner.pid, owner.tid)));
        }
    }
    for thread in others {
        pause();
        let extent = (ring.stack_end(&thread))
            .and_then(|end| process.mapped_below(end, RUNNING_STACK_BYTES));
        let words = words_in(process.bytes(extent.unwrap_or_default()));
        for lock in BTreeSet::from_iter(words.filter(|it| locks.contains(it))) {
            (candidates.entry(lock).or_default())
                .insert((false, (thread.owner.pid, thread.owner.tid)));
        }
    }
    for ((it, _), lock) in waits.iter_mut().zip(awaited) {
        if let Some(lock) = lock.filter(|_| it.holders.is_empty()) {
            let found = candidates.get(&lock).into_iter().flatten();
            it.holders
                .extend(found.take(UnfinishedWait::MAX_HOLDERS).map(|it| it.1));
            it.is_holder_inferred = true;
        }
    }
}

fn words(process: &Process, stack: &Stack) -> impl Iterator<Item = u64> + use<> {
    let start = stack.extent.start.next_multiple_of(8);
    words_in(process.bytes(start..stack.extent.end.min(start.saturating_add(MAX_STACK_BYTES))))
}

fn words_in(bytes: Vec<u8>) -> impl Iterator<Item = u64> {
    (0..bytes.len() / 8).map(move |index| u64::from_ne_bytes(bytes.as_chunks().0[index]))
}

/// The address of the lock that a thread waits for, if it is a lock.
fn lock_of(names: &Names, process: &Process, it: &UnfinishedWait, stack: &Stack) -> Option<u64> {
    let address = it.wait.address;
    match it.wait.call.kind() {
        WaitKind::Lock => return Some(address),
        WaitKind::Futex => {}
        _ => return None,
    }
    let frames = stack.frames.iter().take(LOCK_FRAMES);
    let mut functions = frames.filter_map(|&frame| names.code_name(frame));
    functions.find_map(|function| {
        let has = |part| function.name.contains(part);
        if has("parking_lot") && has("lock_") && has("_slow") {
            parking_lot_key(process, address, stack)
        } else if has("write_contended") {
            // Writers sleep on the word after the state.
            Some(address.wrapping_sub(4))
        } else {
            (has("lock_contended") || has("read_contended")).then_some(address)
        }
    })
}

/// The word beside a parker that its thread has on its stack too, and that points to a lock with waiters.
fn parking_lot_key(process: &Process, parker: u64, stack: &Stack) -> Option<u64> {
    let near = (parker & !7).checked_sub(PARKER_REACH)?..parker.checked_add(PARKER_REACH)?;
    let own: BTreeSet<u64> = words(process, stack).collect();
    // A writer that waits for readers parks on the address after the lock's.
    let keys = words_in(process.bytes(near.clone())).flat_map(|key| [key & !1, key]);
    let mut keys = keys.filter(|key| !near.contains(key) && own.contains(key));
    keys.find(|&key| process.read(key).is_some_and(|[state]| state & 3 != 0))
}

/// Those of `locks` that x86-64 code at `start` addresses relative to its instruction pointer.
fn referenced(code: &[u8], start: u64, locks: &BTreeSet<u64>) -> Vec<u64> {
    let operands = (code.windows(5).zip(5..)).filter_map(|(bytes, end): (_, u64)| {
        let (mode, offset) = bytes.split_first()?;
        let offset = i32::from_le_bytes(*offset.first_chunk()?);
        (mode & 0xc7 == 5).then(|| start.wrapping_add(end).wrapping_add_signed(offset.into()))
    });
    operands
        .filter(|it| cfg!(target_arch = "x86_64") && locks.contains(it))
        .collect()
}
