//! The wait that a thread is in, at the end of its slot.
//!
//! Its start tick is also its sequence lock: the thread stores it last, and 0 in its place once the wait is over.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use fdr_format::extension::Frame;

use super::{FIRST_SLOT_WORDS, ThreadSlot, ThreadSummary};
use crate::ring::{LibcCall, Ring, Word, acquire, fence, join, split, store_all};

/// From here on are the addresses of the rwlocks that the thread holds as a reader, or zeros.
const READ_LOCKS: usize = 10;
const STACK_END: usize = 14;
pub(super) const WORDS: usize = 15;

/// The state of the function that has called into the C library, as it will be on return.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Caller {
    /// The return address.
    pub pc: u64,
    /// The stack pointer.
    pub sp: u64,
    /// The frame pointer.
    pub fp: u64,
}

/// A call of the C library that has yet to return.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OpenWait {
    /// When it began. It is not 0.
    pub start_tick: u64,
    /// The function.
    pub call: LibcCall,
    /// The descriptor, the child's pid or a futex's expected value; else -1.
    pub number: i32,
    /// The object's key, or 0.
    pub object: u64,
    /// The address of the lock, condition variable, semaphore, barrier or futex, or a joined `pthread_t`; else 0.
    pub address: u64,
    /// The key of a condition variable's mutex, or 0.
    pub mutex: u64,
    /// That mutex's address, or 0.
    pub mutex_address: u64,
    /// Where a walk of the stack begins.
    pub caller: Caller,
    /// The caller's frame, for when the process is gone.
    pub frame: Frame,
}

impl OpenWait {
    /// A wait with no object.
    #[inline(always)]
    pub fn new(call: LibcCall, start_tick: u64, caller: Caller) -> Self {
        Self {
            start_tick,
            call,
            number: -1,
            object: 0,
            address: 0,
            mutex: 0,
            mutex_address: 0,
            caller,
            frame: Frame::new(0, 0),
        }
    }
}

/// The words that hold a thread's open wait. Only that thread writes them.
#[derive(Clone, Copy)]
pub struct WaitCell<'a>(&'a [Word; WORDS]);

impl<'a> ThreadSlot<'a> {
    /// `None` in a ring of an earlier release.
    #[inline(always)]
    pub fn wait_cell(&self) -> Option<WaitCell<'a>> {
        (self.words.get(FIRST_SLOT_WORDS..)?.first_chunk()).map(WaitCell)
    }
}

impl<'a> Ring<'a> {
    /// The cell of each thread that has a slot.
    pub(crate) fn wait_cells(&self) -> impl Iterator<Item = (ThreadSummary, WaitCell<'a>)> {
        (self.threads()).filter_map(|thread| Some((thread, self.wait_cell_of(&thread)?)))
    }

    fn wait_cell_of(&self, thread: &ThreadSummary) -> Option<WaitCell<'a>> {
        let (slot, _) = ThreadSlot::read(self.threads.get(thread.slot)?);
        slot.wait_cell().filter(|_| slot.owner == thread.owner)
    }

    /// The address above a thread's stack, if it has told.
    pub fn stack_end(&self, thread: &ThreadSummary) -> Option<u64> {
        Some(self.wait_cell_of(thread)?.0[STACK_END].load(Relaxed)).filter(|&it| it != 0)
    }

    /// The wait that the thread is in now.
    pub fn open_wait(&self, thread: &ThreadSummary) -> Option<OpenWait> {
        self.wait_cell_of(thread)?.read()
    }
}

impl WaitCell<'_> {
    /// Whether it holds a wait.
    #[inline(always)]
    pub fn is_open(self) -> bool {
        self.0[0].load(Relaxed) != 0
    }

    /// Fills a cell that is clear.
    #[inline(always)]
    pub fn open(self, wait: &OpenWait) {
        fence(Release);
        let words = [
            join(wait.call as u32, wait.number as u32),
            wait.object,
            wait.address,
            wait.mutex,
            wait.mutex_address,
            wait.caller.pc,
            wait.caller.sp,
            wait.caller.fp,
            u64::from_le_bytes(wait.frame.to_bytes()),
        ];
        store_all(&self.0[1..], words);
        self.0[0].store(wait.start_tick, Release);
    }

    /// Says that the thread is in no wait.
    #[inline(always)]
    pub fn clear(self) {
        self.0[0].store(0, Relaxed);
    }

    /// Notes that the thread has taken an rwlock as a reader, if there is room. Such a lock does not list its readers.
    #[inline(always)]
    pub fn add_read_lock(self, address: u64) {
        self.replace_read_lock(0, address);
    }

    /// Notes that the thread gives an rwlock up, however it holds it.
    #[inline(always)]
    pub fn remove_read_lock(self, address: u64) {
        self.replace_read_lock(address, 0);
    }

    #[inline(always)]
    fn replace_read_lock(self, old: u64, new: u64) {
        let place = (self.0[READ_LOCKS..STACK_END].iter()).find(|it| it.load(Relaxed) == old);
        place.inspect(|it| it.store(new, Relaxed));
    }

    pub(crate) fn read_locks(self) -> impl Iterator<Item = u64> {
        let words = self.0[READ_LOCKS..STACK_END]
            .iter()
            .map(|it| it.load(Relaxed));
        words.filter(|&address| address != 0)
    }

    /// Says where the thread's stack ends, so that it can be searched while the thread is in no wait.
    pub fn set_stack_end(self, address: u64) {
        self.0[STACK_END].store(address, Relaxed);
    }

    /// For a new thread.
    pub(super) fn reset(self) {
        store_all(self.0, [0; WORDS]);
    }

    /// `None` if it is clear, or changed while it was read.
    pub fn read(self) -> Option<OpenWait> {
        let start_tick = Some(acquire(&self.0[0])).filter(|&tick| tick != 0)?;
        let [
            call,
            object,
            address,
            mutex,
            mutex_address,
            pc,
            sp,
            fp,
            frame,
        ] = std::array::from_fn(|index| self.0[index + 1].load(Relaxed));
        fence(Acquire);
        let (call, number) = split(call);
        let wait = OpenWait {
            start_tick,
            call: LibcCall::from_code(call.try_into().ok()?)?,
            number: number as i32,
            object,
            address,
            mutex,
            mutex_address,
            caller: Caller { pc, sp, fp },
            frame: Frame::from_bytes(frame.to_le_bytes()),
        };
        (self.0[0].load(Relaxed) == start_tick).then_some(wait)
    }
}
