//! The ring's header and its table of regions: laying them out, and checking them.

use std::ops::RangeInclusive;
use std::sync::atomic::Ordering::{Relaxed, Release};

use super::names::FIRST_ALLOCATED_ID;
use super::{
    Counter, Head, Items, Ring, Word, acquire, buffer, control, evicted_toggles, flags, head, join,
    off_cpu, phases, pool, processes, samples, slices, split, stamps, store_all, threads, toggles,
    triggers, waiters,
};

/// A ring's first word.
pub const MAGIC: u64 = u64::from_le_bytes(*b"FDR\xffRING");
const VERSION: u64 = 1;
const TABLE: usize = 16;
const ENTRY_WORDS: usize = 4;
const MAX_REGIONS: usize = 28;
const HEADER_WORDS: usize = TABLE + MAX_REGIONS * ENTRY_WORDS;
const REGION_VERSION: u32 = 1;
const COUNTER_WORDS: usize = 64;
const CLOCK_WORDS: usize = 16;
/// Regions start on a pair of cache lines.
const ALIGNMENT_WORDS: usize = 16;

#[derive(Clone, Copy)]
enum Region {
    Counters = 1,
    Clock = 2,
    Threads = 3,
    Names = 4,
    Pool = 5,
    Buffers = 6,
    Control = 7,
    Triggers = 8,
    Samples = 9,
    Phases = 10,
    Toggles = 11,
    OffCpu = 12,
    EvictedToggles = 13,
    Flags = 14,
    Processes = 15,
    Messages = 16,
    Symbols = 17,
    MiddleSlices = 18,
    SmallSlices = 19,
    Waits = 20,
    Waiters = 25,
    Stamps = 24,
}

/// Why some words are not a ring that this release can read.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum LayoutError {
    /// It is too short, or lacks the magic number.
    #[error("it is not an fdr ring")]
    NotARing,
    /// Its header has this version.
    #[error("it is a ring of version {0}, which needs a later fdr")]
    Version(u64),
    /// It has no usable region of this kind.
    #[error("the ring's region of kind {0} is missing, damaged or of a later version")]
    Region(u32),
}

/// The sizes of a new ring.
#[derive(Clone, Copy, Debug)]
pub struct Geometry {
    /// How many whole buffers it has.
    pub buffers: usize,
    /// The size of each.
    pub buffer_words: usize,
    /// Beyond one for each slice.
    pub threads: usize,
    /// The room for modules, labels and the names that programs add.
    pub name_words: usize,
    /// The room for stack samples.
    pub sample_words: usize,
    /// The room for waits and wake-ups, or 0.
    pub wait_words: usize,
    /// How many cycles and phases it holds.
    pub phase_items: usize,
    /// The room for the changes of threads' states.
    pub off_cpu_words: usize,
    /// The room for copies of the modules' names.
    pub symbol_words: usize,
    /// So many of LLVM's ids have flags, and as many of the allocated ones.
    pub flagged_ids: usize,
}

impl Geometry {
    pub(crate) const MAX_BUFFERS: usize = pool::MAX_BUFFERS;
    pub(crate) const MAX_BUFFER_WORDS: usize = 1 << 21;

    /// Each region's kind, offset, number of items and words in an item. A program maps only as far as it needs:
    /// to the messages, to the buffers, or to the samples.
    fn regions(&self) -> [(Region, usize, usize, usize); 22] {
        let pool_words = |cells| {
            if cells == 0 {
                0
            } else {
                pool::CONTROL_WORDS + cells
            }
        };
        let [middle, small] = slices::max_slices(self.buffers, self.buffer_words);
        let mut end = HEADER_WORDS;
        // loom makes every word anew for each of its many runs.
        let one = usize::from(!cfg!(loom));
        [
            (Region::Counters, 1, COUNTER_WORDS),
            (Region::Clock, 1, CLOCK_WORDS),
            (Region::Control, 1, control::CONTROL_WORDS),
            (Region::Messages, head::MESSAGE_WORDS, 1),
            (Region::Triggers, triggers::PLACES, triggers::PLACE_WORDS),
            (
                Region::Threads,
                self.threads + middle + small,
                threads::SLOT_WORDS,
            ),
            (Region::Names, self.name_words, 1),
            (Region::Toggles, one, toggles::WORDS),
            (Region::Flags, one * flags::words(self.flagged_ids), 1),
            (Region::Processes, processes::SLOTS, processes::SLOT_WORDS),
            (Region::Pool, self.buffers, 1),
            (Region::MiddleSlices, pool_words(middle), 1),
            (Region::SmallSlices, pool_words(small), 1),
            (Region::Buffers, self.buffers, self.buffer_words),
            (Region::Stamps, self.wait_words.min(1) * stamps::WORDS, 1),
            (Region::Waiters, self.wait_words.min(1) * waiters::WORDS, 1),
            (Region::Phases, self.phase_items, phases::ITEM_WORDS),
            (Region::Waits, samples::CONTROL_WORDS + self.wait_words, 1),
            (
                Region::Samples,
                samples::CONTROL_WORDS + self.sample_words,
                1,
            ),
            (
                Region::OffCpu,
                off_cpu::CONTROL_WORDS + self.off_cpu_words,
                1,
            ),
            (
                Region::EvictedToggles,
                one,
                evicted_toggles::words(self.flagged_ids),
            ),
            (Region::Symbols, self.symbol_words, 1),
        ]
        .map(|(region, items, item_words)| {
            let offset = end.next_multiple_of(ALIGNMENT_WORDS);
            end = offset + items * item_words;
            (region, offset, items, item_words)
        })
    }

    /// The ring's length.
    pub fn words(&self) -> usize {
        let [.., (_, offset, items, item_words)] = self.regions();
        offset + items * item_words
    }
}

impl<'a> Head<'a> {
    /// No ring's head is longer, or any ring shorter.
    pub const WORDS: usize =
        HEADER_WORDS + COUNTER_WORDS + CLOCK_WORDS + control::CONTROL_WORDS + head::MESSAGE_WORDS;

    /// Checks the header of a ring that anyone may have written.
    pub fn open(words: &'a [Word]) -> Result<Self, LayoutError> {
        if words.len() < HEADER_WORDS || acquire(&words[0]) != MAGIC {
            return Err(LayoutError::NotARing);
        }
        match words[1].load(Relaxed) {
            VERSION => Ok(Self::from_table(words)),
            other => Err(LayoutError::Version(other)),
        }
    }

    fn from_table(words: &'a [Word]) -> Self {
        let (header, start) = (&words[..HEADER_WORDS], 0);
        let part = Part {
            header,
            words,
            start,
        };
        Self {
            header,
            control: part.items(Region::Control, control::CONTROL_WORDS).words,
            messages: part.plain(Region::Messages),
        }
    }

    /// The ring's length, as its header says.
    pub fn words(&self) -> usize {
        self.header[2].load(Relaxed) as usize
    }

    fn end_of(&self, region: Region) -> usize {
        let end = |[offset, items, item_words]: [usize; 3]| {
            offset.saturating_add(items.saturating_mul(item_words))
        };
        table_entry(self.header, region).map_or(0, end)
    }

    /// How much of the ring a program needs for its calls.
    pub fn words_for_calls(&self) -> usize {
        self.end_of(Region::Buffers)
    }

    /// How much it needs for phases, waits and samples as well.
    pub fn words_for_samples(&self) -> usize {
        self.end_of(Region::Samples)
    }
}

impl<'a> Ring<'a> {
    /// Lays a ring out in zeroed `words`, which must be long enough for `geometry`.
    pub fn create(words: &'a [Word], geometry: &Geometry) -> Result<Self, LayoutError> {
        let regions = geometry.regions();
        let header = words.get(..HEADER_WORDS).ok_or(LayoutError::NotARing)?;
        store_all(
            &header[1..],
            [VERSION, words.len() as u64, regions.len() as u64],
        );
        let table = regions
            .into_iter()
            .flat_map(|(region, offset, items, item_words)| {
                let kind = join(region as u32, REGION_VERSION);
                [kind, offset as u64, items as u64, item_words as u64]
            });
        store_all(&header[TABLE..], table);
        let ring = Self::from_table(words)?;
        ring.counter(Counter::NextId)
            .store(FIRST_ALLOCATED_ID, Relaxed);
        ring.fill_pools();
        ring.counter(Counter::ThreadSlotsUsed)
            .store(threads::FIRST_SLOTS, Relaxed);
        header[0].store(MAGIC, Release);
        Ok(ring)
    }

    /// Checks the header of a ring that anyone may have written.
    pub fn open(words: &'a [Word]) -> Result<Self, LayoutError> {
        Head::open(words).and_then(|_| Self::from_table(words))
    }

    fn from_table(words: &'a [Word]) -> Result<Self, LayoutError> {
        let (head, start) = (Head::from_table(words), 0);
        let (header, any) = (head.header, usize::MAX);
        let part = Part {
            header,
            words,
            start,
        };
        let find = |region, item_words| {
            (part.find(region, item_words)).ok_or(LayoutError::Region(region as u32))
        };
        Ok(Self {
            head,
            counters: find(Region::Counters, COUNTER_WORDS..=any)?.words,
            clock: find(Region::Clock, CLOCK_WORDS..=any)?.words,
            threads: find(Region::Threads, threads::FIRST_SLOT_WORDS..=any)?,
            names: find(Region::Names, 1..=1)?.words,
            pool: find(Region::Pool, 1..=1)?.words,
            slices: [Region::MiddleSlices, Region::SmallSlices].map(|it| part.plain(it)),
            buffers: find(
                Region::Buffers,
                buffer::MIN_WORDS..=Geometry::MAX_BUFFER_WORDS,
            )?,
            triggers: part.items(Region::Triggers, triggers::PLACE_WORDS),
            toggles: part.items(Region::Toggles, toggles::WORDS).words,
            flags: part.plain(Region::Flags),
            processes: part.items(Region::Processes, processes::SLOT_WORDS),
            phases: part.items(Region::Phases, phases::ITEM_WORDS),
            stamps: part.plain(Region::Stamps),
            samples: part.plain(Region::Samples),
            waits: part.plain(Region::Waits),
            waiters: part.plain(Region::Waiters),
            off_cpu: part.plain(Region::OffCpu),
            evicted_toggles: part
                .items(Region::EvictedToggles, evicted_toggles::words(0))
                .words,
            symbols: part.plain(Region::Symbols),
            is_cut_short: words.len() < head.words(),
        })
    }

    /// The offset and the first word of the page in which the buffers end.
    pub fn last_page(&self, page_bytes: usize) -> Option<(usize, &'a Word)> {
        let end = self.head.words_for_calls();
        let start = end.checked_sub(1)? / (page_bytes / 8) * (page_bytes / 8);
        let buffers = self.buffers.words;
        Some((start, buffers.get(buffers.len().checked_sub(end - start)?)?))
    }

    /// Adds the phases, the waits and the samples, from another mapping whose `words` are the ring's from `start` on.
    pub fn with_samples(self, words: &'a [Word], start: usize) -> Self {
        let header = self.head.header;
        let part = Part {
            header,
            words,
            start,
        };
        Self {
            phases: part.items(Region::Phases, phases::ITEM_WORDS),
            stamps: part.plain(Region::Stamps),
            samples: part.plain(Region::Samples),
            waits: part.plain(Region::Waits),
            waiters: part.plain(Region::Waiters),
            ..self
        }
    }

    /// How many buffers the ring had that are not in this mapping, because its file was cut short.
    /// A cut after the last counts as one.
    pub(crate) fn missing_buffers(&self) -> usize {
        let missing = self.pool.len().saturating_sub(self.buffers.count());
        missing.max(self.is_cut_short.into())
    }
}

/// A region's offset, its number of items and the words in an item.
fn table_entry(header: &[Word], region: Region) -> Option<[usize; 3]> {
    let number = |word: &Word| usize::try_from(word.load(Relaxed)).ok();
    let mut table = (header[TABLE..].chunks(ENTRY_WORDS)).take(number(&header[3])?);
    let entry =
        table.find(|entry| split(entry[0].load(Relaxed)) == (region as u32, REGION_VERSION))?;
    Some([number(&entry[1])?, number(&entry[2])?, number(&entry[3])?])
}

/// The mapped part of a ring, which begins `start` words into it.
struct Part<'a> {
    header: &'a [Word],
    words: &'a [Word],
    start: usize,
}

impl<'a> Part<'a> {
    /// The items of `region` that are mapped, if there is at least one.
    fn find(&self, region: Region, allowed_item_words: RangeInclusive<usize>) -> Option<Items<'a>> {
        let [offset, items, item_words] = table_entry(self.header, region)?;
        allowed_item_words.contains(&item_words).then_some(())?;
        let rest = self.words.get(offset.checked_sub(self.start)?..)?;
        let items = items.min(rest.len() / item_words);
        (items > 0).then(|| Items {
            words: &rest[..items * item_words],
            item_words,
        })
    }

    /// A region that a ring may lack, whose items have at least `item_words`.
    fn items(&self, region: Region, item_words: usize) -> Items<'a> {
        (self.find(region, item_words..=usize::MAX)).unwrap_or(Items::NONE)
    }

    /// A region of single words that a ring may lack.
    fn plain(&self, region: Region) -> &'a [Word] {
        self.find(region, 1..=1).map_or(&[], |found| found.words)
    }
}
