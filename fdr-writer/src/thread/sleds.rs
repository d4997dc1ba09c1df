//! The slow path of sleds, once their trampoline has saved the registers.

use std::{ptr, slice};

use fdr_ring::os;

use super::event::{Event, Return, ReturnKind};
use super::machine_stack::first_unreadable_page;
use super::shadow_stack::{Frame, Token};
use super::tail_calls::Jump;
use super::{Thread, with_thread};
use crate::state::recorder::{self, Recorder};

/// Why a trampoline takes the slow path.
#[derive(Clone, Copy, PartialEq)]
#[repr(u32)]
pub enum Sled {
    Entry,
    EntryWithArgument,
    Exit,
    TailExit,
    CustomEvent,
    TypedEvent,
    /// The fast path has done its event, but signal handlers have queued theirs.
    RecordQueued,
}

/// Records a sled's event. `arguments` are the first three argument registers.
///
/// # Safety
/// `slot` must be the call's place, as in a [`Frame`]. The thread must be suspended, on a side stack.
pub unsafe extern "C" fn run_slowly(
    sled: Sled,
    entry_word: u32,
    slot: usize,
    arguments: &[usize; 3],
) {
    let id = entry_word >> 4;
    let leave = |kind| {
        Event::Return(Return {
            id,
            kind,
            stack_pointer: slot,
        })
    };
    let [first, second, third] = *arguments;
    let run = |thread: &Thread| {
        let event = match (sled, recorder::active()) {
            (Sled::RecordQueued, _) => return thread.record_queue(),
            (_, None) => return,
            (Sled::CustomEvent, Some(recorder)) => {
                return thread.event_at(recorder, None, (first, second), slot);
            }
            (Sled::TypedEvent, Some(recorder)) => {
                return thread.event_at(recorder, Some(first as u16), (second, third), slot);
            }
            (Sled::Exit, _) => leave(ReturnKind::Sled),
            // SAFETY: this is that sled's trampoline.
            (Sled::TailExit, _) => leave(ReturnKind::TailSled(unsafe { Jump::at(slot) })),
            (Sled::Entry | Sled::EntryWithArgument, _) => {
                // SAFETY: the function's return address is there.
                let return_address =
                    unsafe { ptr::with_exposed_provenance::<usize>(slot).read_unaligned() };
                Event::Enter(Frame {
                    token: Token::of_sled(id, return_address, sled == Sled::EntryWithArgument),
                    start: 0,
                    stack_pointer: slot,
                    argument: first as u64,
                })
            }
        };
        if let Some(recorder) = recorder::active() {
            thread.submit(recorder, Some(event), slot);
        }
    };
    with_thread(|thread| {
        thread.disable_fast_path();
        os::keeping_errno(|| run(thread))
    });
}

impl Thread {
    /// clang can pass a sled the wrong values, so an event that cannot be read is counted as dropped.
    fn event_at(
        &self,
        recorder: &'static Recorder,
        event_type: Option<u16>,
        (address, bytes): (usize, usize),
        here: usize,
    ) {
        let is_readable = || {
            let end = address
                .checked_add(bytes)
                .filter(|_| bytes <= recorder.ring.max_event_bytes());
            address != 0 && end.is_some_and(|end| first_unreadable_page(address, end).is_none())
        };
        let payload = match bytes {
            0 => Some(&[][..]),
            // SAFETY: the kernel has just read each of its pages.
            _ => is_readable().then(|| unsafe {
                slice::from_raw_parts(ptr::with_exposed_provenance(address), bytes)
            }),
        };
        self.custom_event(recorder, event_type, payload, here);
    }
}
