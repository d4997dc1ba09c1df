//! Stores every value of one key compactly.

use super::summary::Totals;

/// Small values are counted, and the others listed. The counted range doubles whenever that takes
/// no more room than the listed values in it, so a value never costs much more than 8 bytes.
#[derive(Default)]
pub(super) struct Values {
    /// How often each value from 0 up was seen.
    counts: Box<[u32]>,
    listed: Vec<u64>,
    pub addends: u128,
}

impl Values {
    /// Adds `value`, unless that needs more room.
    #[inline(always)]
    pub(super) fn try_add(&mut self, value: u64) -> bool {
        if count(&mut self.counts, value) {
            return true;
        }
        let has_room = self.listed.len() < self.listed.capacity();
        if has_room {
            self.listed.push(value);
        }
        has_room
    }

    /// Adds `value`, and returns by how many bytes that grew the heap.
    pub(super) fn add(&mut self, value: u64) -> usize {
        /// With fewer listed values, widening the counted range is not tried.
        const FEW: usize = 32;
        let before = self.heap_size();
        if self.listed.len() >= FEW {
            self.widen_counts();
        }
        // Widening is next tried when the list has doubled.
        self.listed.reserve_exact(self.listed.len().max(4));
        self.try_add(value);
        self.heap_size() - before
    }

    fn heap_size(&self) -> usize {
        size_of_val(&*self.counts) + self.listed.capacity() * size_of::<u64>()
    }

    fn widen_counts(&mut self) {
        let mut by_bits = [0; u64::BITS as usize + 1];
        for value in &self.listed {
            by_bits[(u64::BITS - value.leading_zeros()) as usize] += 1;
        }
        let (mut freed, mut best) = (0, None);
        for (bits, listed) in by_bits[..28].iter().enumerate() {
            freed += listed * size_of::<u64>();
            let more = (1usize << bits)
                .checked_sub(self.counts.len())
                .filter(|&more| more > 0);
            let saved = more.and_then(|more| freed.checked_sub(more * size_of::<u32>()));
            best = best.max(saved.map(|saved| (saved, 1 << bits)));
        }
        if let Some((_, length)) = best {
            let mut counts = vec![0; length].into_boxed_slice();
            counts[..self.counts.len()].copy_from_slice(&self.counts);
            self.listed.retain(|&value| !count(&mut counts, value));
            self.counts = counts;
        }
    }

    /// Joins what each core has of one key, and finds its totals and its values at `fractions`.
    pub(super) fn summarize(
        parts: impl Iterator<Item = Self>,
        fractions: &[f64],
    ) -> (Totals, Vec<u64>) {
        let (mut totals, mut counts, mut listed) = (Totals::EMPTY, Vec::<u64>::new(), Vec::new());
        for mut part in parts {
            totals.addends += part.addends;
            counts.resize(counts.len().max(part.counts.len()), 0);
            counts
                .iter_mut()
                .zip(part.counts)
                .for_each(|(all, count)| *all += u64::from(count));
            if part.listed.len() > listed.len() {
                std::mem::swap(&mut listed, &mut part.listed);
            }
            listed.extend(part.listed);
        }
        // From here on, every listed value is larger than every counted one.
        listed.retain(|&value| at(&mut counts, value).map(|count| *count += 1).is_none());
        for (value, count) in (0..).zip(&mut counts) {
            if *count > 0 {
                totals.add(value, *count);
            }
            *count = totals.count;
        }
        let (up_to, counted) = (counts, totals.count);
        listed.iter().for_each(|&value| totals.add(value, 1));

        let percentiles = fractions.iter().map(|&fraction| {
            let rank = totals.rank(fraction);
            match rank.checked_sub(counted) {
                None => up_to.partition_point(|&count| count <= rank) as u64,
                Some(index) => *listed.select_nth_unstable(index as usize).1,
            }
        });
        (totals, percentiles.collect())
    }
}

#[inline(always)]
fn at<T>(counts: &mut [T], value: u64) -> Option<&mut T> {
    counts.get_mut(usize::try_from(value).ok()?)
}

/// Counts `value`, if it is in range and its count is not full.
#[inline(always)]
fn count(counts: &mut [u32], value: u64) -> bool {
    at(counts, value)
        .filter(|count| **count < u32::MAX)
        .map(|count| *count += 1)
        .is_some()
}
