//! Each function's flags, and the limits of the rules. Events read them.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use super::names::FIRST_ALLOCATED_ID;
use super::{Ring, Word, acquire, fence};
use crate::Settings;
use crate::settings::List;

/// [`PAUSED`] and [`ANY_OFF`]. While it is 0, an event need not look at its function's flags.
const SUMMARY: usize = 0;
/// No rule's limit is lower.
const SAFE_TICKS: usize = 1;
/// The size of a [`FlagsHeader`].
pub const HEADER_WORDS: usize = 16;
/// By a rule's number, which is its index plus 1. A function without a rule has the number 0.
const LIMITS: usize = HEADER_WORDS;
const TABLE: usize = LIMITS
    + if cfg!(loom) {
        2
    } else {
        Settings::MAX_RULES + 1
    };

const PAUSED: u64 = 1;
const ANY_OFF: u64 = 2;
const ALLOCATED: u32 = FIRST_ALLOCATED_ID as u32;

/// Byte offsets and bits, for assembly.
pub mod layout {
    /// The word that is 0 while no function is off.
    pub const SUMMARY: usize = super::SUMMARY * 8;
    /// The word with the lowest limit of any rule.
    pub const SAFE_TICKS: usize = super::SAFE_TICKS * 8;
    /// The rules' limits, by their numbers.
    pub const LIMITS: usize = super::LIMITS * 8;
    /// The functions' flags.
    pub const TABLE: usize = super::TABLE * 8;
    /// The bit of [`SUMMARY`] that switches every function off.
    pub const PAUSED: u64 = super::PAUSED;
    /// The first id that is not one of LLVM's.
    pub const ALLOCATED: u32 = super::ALLOCATED;
    /// The bits of a function's flags of which any one switches it off.
    pub const OFF: u16 = super::FunctionFlags::OFF;
    /// Where a function's flags have the number of its rule.
    pub const RULE_SHIFT: u32 = super::FunctionFlags::RULE_SHIFT;
}

/// The size of a region for so many of LLVM's ids, and as many allocated ones.
pub(super) const fn words(flagged_ids: usize) -> usize {
    TABLE + flagged_ids / 2
}

/// Where a function's flags are in the table, if that is long enough.
#[inline(always)]
pub fn table_index(id: u32) -> usize {
    match id.checked_sub(ALLOCATED) {
        Some(allocated) => allocated as usize * 2 + 1,
        None => id as usize * 2,
    }
}

/// The reasons why a function is off, and its rule.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct FunctionFlags(pub u16);

impl FunctionFlags {
    /// Off by `fdr ctl`.
    pub const REQUEST: u16 = 1;
    /// Off for the overhead budget.
    pub const BUDGET: u16 = 2;
    /// The patterns of the start leave it out, for good.
    pub const EXCLUDED: u16 = 4;
    /// Its rule is for the lifetimes of its spans, and not for its calls.
    pub const SPAN: u16 = 8;
    const RULE_SHIFT: u32 = 4;
    /// The bits that hold the number of its rule.
    pub const RULE: u16 = !0 << Self::RULE_SHIFT;
    const OFF: u16 = Self::REQUEST | Self::BUDGET | Self::EXCLUDED;

    /// Whether any of the `bits` is set.
    #[inline(always)]
    pub fn has(self, bits: u16) -> bool {
        self.0 & bits != 0
    }

    /// Whether it is off for any reason but a pause.
    #[inline(always)]
    pub fn is_off(self) -> bool {
        self.has(Self::OFF)
    }

    /// The index of its strictest rule.
    #[inline(always)]
    pub fn rule(self) -> Option<usize> {
        usize::from(self.0 >> Self::RULE_SHIFT).checked_sub(1)
    }
}

/// Works out a function's flags from the patterns that it matches, and those that it does not.
pub struct Choice<'a> {
    flags: Flags<'a>,
    /// For the patterns of the start and for the later ones: whether it matches an `only`, if there is any.
    is_chosen: [Option<bool>; 2],
    is_skipped: [bool; 2],
    /// The strictest one's limit and index.
    rule: Option<(u64, usize)>,
}

impl Choice<'_> {
    /// Takes in one pattern of `list`, and whether the function matches it.
    pub fn add(&mut self, list: List, matches: bool) {
        let when = usize::from(matches!(list, List::LaterOnly | List::LaterSkip));
        match list {
            List::Only | List::LaterOnly => *self.is_chosen[when].get_or_insert(false) |= matches,
            List::Skip | List::LaterSkip => self.is_skipped[when] |= matches,
            List::Rule(index) if matches && index < Settings::MAX_RULES => {
                let rule = (self.flags.limit(index), index);
                self.rule = Some(self.rule.map_or(rule, |other| other.min(rule)));
            }
            List::Rule(_) => {}
        }
    }

    /// A rule keeps its function on, whatever else says.
    pub fn finish(self) -> FunctionFlags {
        let if_off = |when: usize, bit| {
            let is_off = self.is_chosen[when] == Some(false) || self.is_skipped[when];
            if is_off { bit } else { 0 }
        };
        FunctionFlags(match self.rule {
            Some((_, index)) => (index as u16 + 1) << FunctionFlags::RULE_SHIFT,
            None => if_off(0, FunctionFlags::EXCLUDED) | if_off(1, FunctionFlags::REQUEST),
        })
    }
}

/// The region. Its table has 16 bits for each function, in which LLVM's ids and allocated ones take turns.
#[derive(Clone, Copy)]
pub struct Flags<'a>(&'a [Word]);

/// The part of the region that every event reads.
#[derive(Clone, Copy)]
pub struct FlagsHeader<'a>(pub &'a [Word; HEADER_WORDS]);

impl FlagsHeader<'_> {
    /// Whether no function is off.
    #[inline(always)]
    pub fn is_all_on(self) -> bool {
        self.0[SUMMARY].load(Relaxed) == 0
    }

    /// No call of this many ticks or fewer breaks a rule.
    #[inline(always)]
    pub fn safe_ticks(self) -> u64 {
        self.0[SAFE_TICKS].load(Relaxed)
    }
}

impl<'a> Ring<'a> {
    /// `None` in a ring that has no such region.
    pub fn flags(&self) -> Option<Flags<'a>> {
        Flags::over(self.flags)
    }
}

impl<'a> Flags<'a> {
    pub(super) fn over(words: &'a [Word]) -> Option<Self> {
        (words.len() > TABLE).then_some(Self(words))
    }

    /// The words that every event reads.
    pub fn header(self) -> Option<FlagsHeader<'a>> {
        self.0.first_chunk().map(FlagsHeader)
    }

    /// How many entries the table has.
    pub fn entries(self) -> usize {
        (self.0.len() - TABLE) * 4
    }

    /// Whether every function is off.
    #[inline(always)]
    pub fn is_paused(self) -> bool {
        self.0.get(SUMMARY).map_or(0, |word| word.load(Relaxed)) & PAUSED != 0
    }

    /// Switches every function off, or ends that.
    pub fn set_paused(self, is_paused: bool) {
        match is_paused {
            true => self.0[SUMMARY].fetch_or(PAUSED, SeqCst),
            false => self.0[SUMMARY].fetch_and(!PAUSED, SeqCst),
        };
    }

    #[inline(always)]
    fn place(self, id: u32) -> Option<(&'a Word, usize)> {
        let index = table_index(id);
        Some((self.0.get(TABLE + index / 4)?, index % 4 * 16))
    }

    /// `None` if the id is too high to have any.
    #[inline(always)]
    pub fn get(self, id: u32) -> Option<FunctionFlags> {
        let (word, shift) = self.place(id)?;
        Some(FunctionFlags((word.load(Relaxed) >> shift) as u16))
    }

    /// Whether the function's events are left out, for whatever reason.
    #[inline(always)]
    pub fn is_off(self, id: u32) -> bool {
        self.is_paused() || self.get(id).is_some_and(FunctionFlags::is_off)
    }

    /// Gives the bits in `mask` the values in `new`. Says whether the function has flags.
    pub fn update(self, id: u32, mask: u16, new: FunctionFlags) -> bool {
        let Some((word, shift)) = self.place(id) else {
            return false;
        };
        if new.has(mask & FunctionFlags::OFF) && self.0[SUMMARY].load(Relaxed) & ANY_OFF == 0 {
            self.0[SUMMARY].fetch_or(ANY_OFF, SeqCst);
        }
        let [mask, new] = [mask, new.0 & mask].map(|bits| u64::from(bits) << shift);
        // Most pages of the table are never written to.
        let changed = |old: u64| (old & mask != new).then_some(old & !mask | new);
        let _ = word.fetch_update(Release, Relaxed, changed);
        true
    }

    /// The functions that are off, in no order. Reading the whole table would allocate its pages.
    pub fn off(self, ids: impl Iterator<Item = u32>) -> impl Iterator<Item = (u32, FunctionFlags)> {
        let has_any = acquire(&self.0[SUMMARY]) & ANY_OFF != 0;
        let flagged = ids.take_while(move |_| has_any);
        flagged.filter_map(move |id| Some((id, self.get(id).filter(|it| it.is_off())?)))
    }

    /// Sets the limit of each rule, in ticks.
    pub(crate) fn set_limits(self, limits: impl Iterator<Item = u64>) {
        let mut least = u64::MAX;
        self.0[LIMITS].store(u64::MAX, Relaxed);
        for (word, ticks) in self.0[LIMITS + 1..TABLE].iter().zip(limits) {
            word.store(ticks, Relaxed);
            least = least.min(ticks);
        }
        self.0[SAFE_TICKS].store(least, Release);
    }

    /// The limit of the rule with this index, in ticks.
    #[inline(always)]
    pub fn limit(self, rule: usize) -> u64 {
        // The index may come from `get`, which orders nothing, so that events stay cheap.
        fence(Acquire);
        let limits = self.0.get(LIMITS + 1..TABLE).unwrap_or_default();
        limits.get(rule).map_or(u64::MAX, |word| word.load(Relaxed))
    }

    /// Begins to work out one function's flags.
    pub fn choice(self) -> Choice<'a> {
        Choice {
            flags: self,
            is_chosen: [None; 2],
            is_skipped: [false; 2],
            rule: None,
        }
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;
    use crate::{pattern, storage};

    #[test]
    fn a_rule_keeps_its_function_whatever_else_says() {
        let settings = Settings {
            only: vec!["app::*".parse().unwrap()],
            skip: vec!["pars?".parse().unwrap(), "operator>".parse().unwrap()],
            later_skip: vec!["sp*".parse().unwrap()],
            rules: ["op*>2s", "operator> > 1ms"]
                .map(|it| it.parse().unwrap())
                .into(),
            ..Settings::default()
        };
        let ring = storage::create(&settings, 0, 0).unwrap().ring;
        let flags_of = |name| {
            let mut choice = ring.flags().unwrap().choice();
            ring.for_each_pattern(|list, text| choice.add(list, pattern::matches(text, name)));
            let flags = choice.finish();
            (flags.0 & FunctionFlags::OFF, flags.rule())
        };
        let names = [
            "app::run",
            "app::parse",
            "app::sparse",
            "lib::run",
            "Key::operator>",
        ];
        let expected = [
            (0, None),
            (FunctionFlags::EXCLUDED, None),
            (FunctionFlags::REQUEST, None),
            (FunctionFlags::EXCLUDED, None),
            (0, Some(1)),
        ];
        assert_eq!(names.map(flags_of), expected);
    }
}
