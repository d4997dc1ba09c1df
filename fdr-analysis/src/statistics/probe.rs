//! What is measured, and one pass that takes those samples from the logs.

use std::hash::Hash;

use fdr_indexer::{Call, CallSource, CallVisitor, Entry, Thread};

use crate::Error;

/// Says which calls give a value, and under which key.
///
/// The logs may be read several times, and every pass has to give the same samples.
pub(crate) trait Sampler: Sync {
    type Key: Copy + Hash + Ord + Send + Sync;
    /// What is kept with each open call.
    type Frame: Copy;

    /// The parent of the outermost calls of `thread`, which is in the log of index `log`.
    fn root(&self, log: usize, thread: &Thread) -> Self::Frame;

    fn enter(&self, entry: &Entry, parent: &Self::Frame) -> Self::Frame;

    /// Is asked once for each call, complete or not.
    fn sample(
        &self,
        call: &Call,
        frame: &Self::Frame,
        parent: &Self::Frame,
    ) -> Option<(Self::Key, u64)>;
}

/// One call's share in the statistics of `key`.
#[derive(Clone, Copy)]
pub(crate) struct Sample<K> {
    pub key: K,
    pub value: u64,
    /// A second value, of which only the sum is kept.
    pub addend: u64,
}

/// A [`Sampler`] with a state of its own, which serves one core and one log.
pub(crate) trait Probe: Send {
    type Key: Copy + Hash + Ord + Send + Sync;
    type Frame;

    fn root(&mut self, thread: &Thread) -> Self::Frame;

    fn enter(&mut self, entry: &Entry, parent: &Self::Frame) -> Self::Frame;

    fn leave(
        &mut self,
        call: &Call,
        frame: &Self::Frame,
        parent: &Self::Frame,
    ) -> Option<Sample<Self::Key>>;
}

/// A [`Sampler`] as a [`Probe`].
pub(super) struct Sampling<'a, S> {
    pub sampler: &'a S,
    pub log: usize,
}

impl<S: Sampler> Probe for Sampling<'_, S> {
    type Key = S::Key;
    type Frame = S::Frame;

    fn root(&mut self, thread: &Thread) -> S::Frame {
        self.sampler.root(self.log, thread)
    }

    #[inline]
    fn enter(&mut self, entry: &Entry, parent: &S::Frame) -> S::Frame {
        self.sampler.enter(entry, parent)
    }

    #[inline]
    fn leave(
        &mut self,
        call: &Call,
        frame: &S::Frame,
        parent: &S::Frame,
    ) -> Option<Sample<S::Key>> {
        let (key, value) = self.sampler.sample(call, frame, parent)?;
        Some(Sample {
            key,
            value,
            addend: 0,
        })
    }
}

/// Takes one core's samples.
pub(super) trait Sink<K>: Send {
    fn add(&mut self, sample: Sample<K>);
}

/// Reads the logs once, and returns the sinks that got the samples.
pub(super) fn pass<P: Probe, S: Sink<P::Key>>(
    logs: &impl CallSource,
    new_probe: &(impl Fn(usize) -> P + Sync),
    new_sink: impl Fn() -> S + Sync,
) -> Result<Vec<S>, Error> {
    let begin = |log, sink| Feed {
        probe: new_probe(log),
        sink,
    };
    Ok(logs.gather(new_sink, begin, |feed| feed.sink)?)
}

struct Feed<P, S> {
    probe: P,
    sink: S,
}

impl<'a, P: Probe, S: Sink<P::Key>> CallVisitor<'a> for Feed<P, S> {
    type Frame = P::Frame;

    fn begin_thread(&mut self, thread: &'a Thread) -> P::Frame {
        self.probe.root(thread)
    }

    #[inline(always)]
    fn enter(&mut self, entry: &Entry<'a>, parent: &mut P::Frame) -> P::Frame {
        self.probe.enter(entry, parent)
    }

    #[inline(always)]
    fn leave(&mut self, call: &Call<'a>, frame: P::Frame, parent: &mut P::Frame) {
        if let Some(sample) = self.probe.leave(call, &frame, parent) {
            self.sink.add(sample);
        }
    }
}
