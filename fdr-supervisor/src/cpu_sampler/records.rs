//! Decodes the kernel's records, as `perf_event_open(2)` lays them out for our events.

use fdr_unwind::{Memory, Registers};
use perf_event_open_sys::bindings as sys;

use crate::perf_queue::Record;

const OWN_ABI: u64 = match usize::BITS {
    64 => sys::PERF_SAMPLE_REGS_ABI_64,
    _ => sys::PERF_SAMPLE_REGS_ABI_32,
} as u64;

/// No record but a sample is longer: a mapping with a path of `PATH_MAX`, after a count of losses.
pub const MAX_OTHER_BYTES: u64 = 4096 + 256;

/// A pid and a tid, in the supervisor's namespace.
pub type Ids = (u32, u32);
/// A thread's name, followed by zeros.
pub type Name = [u8; 16];

pub enum Event<'a> {
    Sample(Ids, Sample<'a>),
    /// Memory has become executable.
    Map(Ids, Map),
    Rename(Ids, Name),
    Exec(Ids, Name),
    /// The second thread has started the first.
    Fork(Ids, Ids),
    Exit(Ids),
    /// With the id of the event that the thread holds for this CPU.
    SwitchIn(Ids, u64),
    SwitchOut(Ids, u64),
    /// So many records were dropped.
    Lost(u64),
    Throttle,
}

pub struct Sample<'a> {
    /// The id of its event.
    pub event: u64,
    /// Only if its event asks for that.
    pub page_bytes: u64,
    pub is_in_kernel: bool,
    /// Where the thread was in its own code, or had left that.
    pub registers: Option<Registers>,
    /// Whether its words are as wide as ours.
    pub is_native: bool,
    pub stack: StackCopy<'a>,
}

#[derive(Default)]
pub struct Map {
    pub start: u64,
    pub end: u64,
    /// Of its start, in the file.
    pub offset: u64,
    pub device: (u32, u32),
    pub inode: u64,
    pub is_writable: bool,
    /// As the process sees it.
    pub path: Vec<u8>,
}

/// The top of a stack, where it lies in the queue.
pub struct StackCopy<'a> {
    record: Record<'a>,
    /// The index of its first word in the record, and that word's address.
    first: usize,
    address: usize,
    bytes: usize,
}

impl Memory for StackCopy<'_> {
    fn read(&mut self, address: usize) -> Option<usize> {
        let offset = address.wrapping_sub(self.address);
        (offset.is_multiple_of(8) && offset / 8 < self.bytes / 8)
            .then(|| self.record.word(self.first + offset / 8) as usize)
    }
}

/// In nanoseconds of `CLOCK_MONOTONIC`.
pub fn time(record: Record) -> u64 {
    match record.kind {
        sys::PERF_RECORD_SAMPLE => record.word(1),
        _ => record.trailer::<3>()[0],
    }
}

pub fn decode(record: Record) -> Option<Event> {
    let ids = record.halves(0);
    // A fork and an exit have both pids, and then both tids.
    let (tid, other_tid) = record.halves(1);
    let [stream] = record.trailer();
    Some(match record.kind {
        sys::PERF_RECORD_SAMPLE => Event::Sample(ids, sample(record)),
        sys::PERF_RECORD_MMAP2 => Event::Map(
            ids,
            Map {
                start: record.word(1),
                end: record.word(1).saturating_add(record.word(2)),
                offset: record.word(3),
                device: record.halves(4),
                inode: record.word(5),
                is_writable: record.halves(7).0 & libc::PROT_WRITE as u32 != 0,
                path: record.text(8).collect(),
            },
        ),
        sys::PERF_RECORD_COMM if record.misc & sys::PERF_RECORD_MISC_COMM_EXEC != 0 => {
            Event::Exec(ids, name(record.text(1)))
        }
        sys::PERF_RECORD_COMM => Event::Rename(ids, name(record.text(1))),
        sys::PERF_RECORD_FORK => Event::Fork((ids.0, tid), (ids.1, other_tid)),
        sys::PERF_RECORD_EXIT => Event::Exit((ids.0, tid)),
        sys::PERF_RECORD_SWITCH if record.misc & sys::PERF_RECORD_MISC_SWITCH_OUT == 0 => {
            Event::SwitchIn(ids, stream)
        }
        sys::PERF_RECORD_SWITCH => Event::SwitchOut(ids, stream),
        sys::PERF_RECORD_LOST => Event::Lost(record.word(1)),
        sys::PERF_RECORD_THROTTLE | sys::PERF_RECORD_UNTHROTTLE => Event::Throttle,
        _ => return None,
    })
}

pub fn name(text: impl Iterator<Item = u8>) -> Name {
    let mut name = Name::default();
    (name.iter_mut().zip(text)).for_each(|(place, byte)| *place = byte);
    name
}

/// After the thread, the time and the event's two ids come the ABI, the registers, the stack's room, the stack, and its length.
fn sample(record: Record) -> Sample {
    let abi = record.word(4);
    let words = (5..).map(|index| record.word(index) as usize);
    let registers =
        Registers::sampled(words).filter(|_| abi != u64::from(sys::PERF_SAMPLE_REGS_ABI_NONE));
    let first = 5 + Registers::PERF_MASK.count_ones() as usize + 1;
    let room = record.word(first - 1);
    Sample {
        event: record.word(2),
        page_bytes: record.trailer::<1>()[0],
        is_in_kernel: record.misc & sys::PERF_RECORD_MISC_CPUMODE_MASK
            != sys::PERF_RECORD_MISC_USER,
        registers,
        is_native: abi == OWN_ABI,
        stack: StackCopy {
            record,
            first,
            address: registers.map_or(0, |it| it.stack_pointer()),
            bytes: room.min(record.word(first + room as usize / 8)) as usize,
        },
    }
}
