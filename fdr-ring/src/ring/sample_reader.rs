//! Follows the samples or the waits of a ring as they arrive.

use super::{SampleCopies, SampleRing};

/// A position in the ring's samples.
pub struct SampleReader<'a> {
    samples: Option<SampleRing<'a>>,
    position: u64,
    /// An unfinished sample before this is given up.
    settled: u64,
    end_when_settling: u64,
    limit: u64,
}

impl<'a> SampleReader<'a> {
    /// Begins with the oldest sample.
    pub fn new(samples: Option<SampleRing<'a>>) -> Self {
        Self {
            samples,
            position: 0,
            settled: 0,
            end_when_settling: 0,
            limit: u64::MAX,
        }
    }

    fn end(&self) -> u64 {
        self.samples.map_or(0, |samples| samples.end())
    }

    /// Passes over all samples so far.
    pub fn skip_to_end(&mut self) {
        self.position = self.end();
    }

    /// Stops waiting for samples that were unfinished at the last call. Two calls end all waiting.
    pub fn settle(&mut self) {
        (self.settled, self.end_when_settling) = (self.end_when_settling, self.end());
    }

    /// Ends all waiting, and leaves out later samples.
    pub fn finish(&mut self) {
        (self.settled, self.limit) = (u64::MAX, self.end());
    }

    /// Whether so many `words` of samples are unread, or a good part of the ring.
    pub(crate) fn is_behind(&self, words: usize) -> bool {
        self.samples.is_some_and(|samples| {
            samples.end().saturating_sub(self.position) > words.min(samples.capacity() / 4) as u64
        })
    }

    /// Says that the stream has everything that has been read.
    pub(crate) fn set_drained(&self) {
        self.samples.inspect(|it| it.set_drained(self.position));
    }

    /// Adds the new samples to `into` until it holds `max_words`, and returns the position after them.
    /// It stops before one that is still being written.
    pub fn read(&mut self, max_words: usize, into: &mut SampleCopies) -> u64 {
        if let Some(samples) = self.samples {
            let range = self.position..samples.end().min(self.limit);
            self.position = samples.copy(range, self.settled, max_words, into);
        }
        self.position
    }
}
