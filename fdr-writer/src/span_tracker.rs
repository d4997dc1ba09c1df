//! This copy's recording of spans. Nothing here locks or allocates.

use std::io::Write;

use fdr_format::extension::SpanEnd;

use crate::abi::spans::SpanTable;
use crate::state::recorder::{self, Recorder};
use crate::state::site::SpanSite;
use crate::thread::spans;
use crate::types::spans::{Beginning, Description, Lifetime, Poll};

/// Longer names are cut.
const NAME_BYTES: usize = 512;

impl SpanTable {
    /// This copy's.
    pub const OWN: Self = Self {
        begin: own_begin,
        enter: own_enter,
        exit: own_exit,
        end: own_end,
        count_dropped: own_count_dropped,
    };
}

extern "C" fn own_begin(site: &SpanSite, description: &Description) -> Beginning {
    let begin = |recorder: &Recorder| {
        if site.0.id(recorder.epoch).is_none() {
            crate::thread::as_recorder(|| register(site, description, recorder));
        }
        let is_on = site.0.id(recorder.epoch).is_some() && !site.0.is_off_in(recorder.epoch);
        is_on.then(|| Beginning {
            tick: recorder.clock.now(),
            epoch: recorder.epoch,
        })
    };
    recorder::active().and_then(begin).unwrap_or_default()
}

#[cold]
fn register(site: &SpanSite, description: &Description, recorder: &Recorder) {
    let (scope, mut bytes) = (description.scope.get(), [0; NAME_BYTES]);
    let separator = if scope.is_empty() { "" } else { "::" };
    let mut rest = &mut bytes[..];
    _ = write!(rest, "{scope}{separator}{}", description.name.get());
    let length = NAME_BYTES - rest.len();
    let name = bytes[..length].utf8_chunks().next();
    let name = name.map_or("", |chunk| chunk.valid());

    let place = (description.file.get(), description.line);
    if site.0.register_as(recorder, name, place, true).is_none() {
        recorder.ring.count_dropped(1);
    }
}

extern "C" fn own_enter(site: &SpanSite, epoch: u32, number: u64) -> Poll {
    if epoch != recorder::active_epoch() {
        return Poll::default();
    }
    let (token, tick) = spans::enter(&site.0, number);
    Poll { token, tick }
}

extern "C" fn own_exit(poll: Poll) -> u64 {
    match poll.token {
        0 => 0,
        token => spans::exit(token).saturating_sub(poll.tick),
    }
}

extern "C" fn own_end(site: &SpanSite, lifetime: &Lifetime) {
    let Beginning { tick, epoch } = lifetime.beginning;
    let Some(id) = site.0.id(epoch) else { return };
    let mut span = SpanEnd::default();
    span.function = id;
    span.number = lifetime.number;
    span.start_tick = tick;
    span.polls = lifetime.polls;
    span.running_ticks = lifetime.running_ticks;
    span.argument = lifetime.has_argument.then_some(lifetime.argument);
    spans::end(&span, epoch);
}

extern "C" fn own_count_dropped() {
    recorder::active().inspect(|recorder| recorder.ring.count_dropped(1));
}
