//! Has framehop read a module's unwind tables, in a signal handler too.
//!
//! Telling framehop of a module allocates, and a module may be loaded at any time. So each reader has
//! one module, made at the start, whose sections are windows that are moved to the entry in question.

use std::cell::Cell;
use std::ops::Deref;
use std::rc::Rc;
use std::sync::atomic::AtomicU32;
use std::sync::{Mutex, OnceLock};

use framehop::{
    CacheNative, ExplicitModuleSectionInfo, FrameAddress, Module, MustNotAllocateDuringUnwind,
    UnwindRegsNative, Unwinder, UnwinderNative,
};
use rustix::thread::futex;

use crate::image::Image;

/// Readers are needed only for addresses that are new, and then for about a microsecond.
const READERS: usize = 4;
/// How many pauses a thread waits while all are busy.
const PATIENCE: usize = 200;
/// Where framehop takes the window of `.eh_frame` to be. The code lies within 2 GiB of it.
const BASE: u64 = 1 << 31;
/// The start of an `.eh_frame_hdr` whose numbers are absolute and have eight.
const PLAIN_INDEX: [u8; 4] = [1, 0x04, 0x04, 0x04];

static POOL: OnceLock<[Mutex<Reader>; READERS]> = OnceLock::new();

#[derive(Clone)]
struct Window(Rc<Cell<*const [u8]>>);

impl Deref for Window {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: framehop looks only during `Reader::unwind`, which has first set it to bytes that outlive the call.
        unsafe { &*self.0.get() }
    }
}

struct Reader {
    index: Window,
    entries: Window,
    unwinder: UnwinderNative<Window, MustNotAllocateDuringUnwind>,
    empty: UnwinderNative<Window, MustNotAllocateDuringUnwind>,
    cache: CacheNative<MustNotAllocateDuringUnwind>,
}

// SAFETY: no clone of its windows' `Rc`s lives outside it, so they all move to another thread together.
unsafe impl Send for Reader {}

/// Sets up what [`Rule::find`](crate::Rule::find) needs. It allocates.
pub fn prepare() {
    POOL.get_or_init(|| std::array::from_fn(|_| Mutex::new(Reader::new())));
}

/// Takes `registers` one frame up from `pc`, on a stack in which each word is what `word_at` says.
/// Gives the return address, or `Ok(None)` in a thread's first frame, or `None` if no reader is free.
pub fn unwind(
    image: &Image,
    (pc, is_return): (usize, bool),
    registers: &mut UnwindRegsNative,
    word_at: fn(u64) -> u64,
) -> Option<Result<Option<u64>, framehop::Error>> {
    let pool = POOL.get()?;
    let free = || pool.iter().find_map(|reader| reader.try_lock().ok());
    let mut reader = (0..PATIENCE).find_map(|_| {
        free().or_else(|| {
            pause();
            None
        })
    })?;
    let entry = image.unwind_entry(pc.wrapping_sub(is_return.into()));
    Some(reader.unwind(entry, (pc, is_return), registers, word_at))
}

/// Sleeps briefly on a futex, which every sandbox allows.
fn pause() {
    let time = futex::Timespec {
        tv_sec: 0,
        tv_nsec: 50_000,
    };
    let _ = futex::wait(&AtomicU32::new(0), futex::Flags::PRIVATE, 0, Some(&time));
}

/// The instructions, undecoded, of the entry that covers `address`.
pub fn instructions_at<'a>(image: &Image<'a>, address: usize) -> Option<&'a [u8]> {
    let (segment, index) = image.unwind_entry(address)?;
    let entry = &segment[index..];
    let [length, _, start, size, ..] = entry.as_chunks().0 else {
        return None;
    };
    let offset = address.wrapping_sub(
        start
            .as_ptr()
            .addr()
            .wrapping_add_signed(i32::from_ne_bytes(*start) as isize),
    );
    let instructions = entry.get(16..(u32::from_ne_bytes(*length) as usize).saturating_add(4));
    instructions.filter(|_| offset < u32::from_ne_bytes(*size) as usize)
}

impl Reader {
    fn new() -> Self {
        let [index, entries] = [Window::default(), Window::default()];
        let sections = ExplicitModuleSectionInfo {
            eh_frame_svma: Some(BASE..2 * BASE),
            eh_frame: Some(entries.clone()),
            eh_frame_hdr: Some(index.clone()),
            ..ExplicitModuleSectionInfo::default()
        };
        let mut unwinder = UnwinderNative::new();
        unwinder.add_module(Module::new(String::new(), 0..2 * BASE, 0, sections));
        Self {
            index,
            entries,
            unwinder,
            empty: UnwinderNative::new(),
            cache: CacheNative::new_in(),
        }
    }

    /// Without an entry, framehop takes it that there is a frame pointer.
    fn unwind(
        &mut self,
        entry: Option<(&[u8], usize)>,
        (pc, is_return): (usize, bool),
        registers: &mut UnwindRegsNative,
        word_at: fn(u64) -> u64,
    ) -> Result<Option<u64>, framehop::Error> {
        let (entries, offset) = entry.unwrap_or_default();
        let mut index = [0; 36];
        index[..4].copy_from_slice(&PLAIN_INDEX);
        // Where the entries are, how many there are, and the one row.
        let fields = [BASE, 1, 0, BASE + offset as u64].map(u64::to_le_bytes);
        index[4..].copy_from_slice(fields.as_flattened());
        self.index.0.set(&index);
        self.entries.0.set(entries);

        let moved = BASE.wrapping_add(pc.wrapping_sub(entries.as_ptr().addr()) as u64);
        let address = FrameAddress::from_return_address(moved)
            .filter(|_| is_return)
            .unwrap_or(FrameAddress::InstructionPointer(moved));
        let read = &mut |address| Ok(word_at(address));
        // The cache may hold another module's rule for the same moved address. This replaces it.
        let _ = (self.empty).unwind_frame(address, &mut { *registers }, &mut self.cache, read);
        (self.unwinder).unwind_frame(address, registers, &mut self.cache, read)
    }
}

impl Default for Window {
    fn default() -> Self {
        Self(Rc::new(Cell::new(&[])))
    }
}
