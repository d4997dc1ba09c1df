//! The layer. It keeps spans in a table of its own, since a registry's extensions lock and allocate.

use std::fmt;
use std::ptr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

use fdr_writer::internal::spans::{self, Beginning, Description, Lifetime, SpanSite, Text};
use tracing_core::span::{Attributes, Id, Record};
use tracing_core::{Event, Metadata, Subscriber};
use tracing_subscriber::layer::Context;

use crate::fields::{FirstInteger, Line};
use crate::polls;
use crate::table::Table;

const DEFAULT_OPEN_SPANS: usize = 32 << 10;
const MAX_OPEN_SPANS: usize = 1 << 24;
const SITE_PLACES: usize = 8 << 10;

/// An open span. Whatever hands the span to another thread also publishes this.
#[derive(Default)]
struct OpenSpan {
    site: AtomicU32,
    epoch: AtomicU32,
    start_tick: AtomicU64,
    number: AtomicU64,
    polls: AtomicU64,
    running_ticks: AtomicU64,
    argument: AtomicU64,
    has_argument: AtomicBool,
}

impl OpenSpan {
    fn key(&self) -> polls::Key {
        (ptr::from_ref(self).addr(), self.number.load(Relaxed))
    }

    fn set_argument(&self, record: impl FnOnce(&mut FirstInteger)) {
        let mut first = FirstInteger::default();
        record(&mut first);
        self.argument.store(first.0.unwrap_or(0), Relaxed);
        self.has_argument.store(first.0.is_some(), Relaxed);
    }
}

/// Writes spans and events into the recording that is on. It takes no lock, and allocates only when it is made.
///
/// [`layer`](crate::layer) and [`layer_with`](crate::layer_with) also start a recording; the
/// constructors here do not.
pub struct Layer {
    /// By the address of their metadata.
    sites: Table<SpanSite>,
    /// By id.
    spans: Table<OpenSpan>,
}

impl Default for Layer {
    fn default() -> Self {
        Self::with_capacity(DEFAULT_OPEN_SPANS)
    }
}

impl fmt::Debug for Layer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Layer").finish_non_exhaustive()
    }
}

impl Layer {
    /// Makes room for so many spans to be open at once, at 128 bytes each: 32,768 by default, and
    /// at most 2^24. Further ones may be dropped, and are then counted.
    pub fn with_capacity(open_spans: usize) -> Self {
        Self {
            sites: Table::new(SITE_PLACES),
            spans: Table::new(open_spans.min(MAX_OPEN_SPANS) * 2),
        }
    }

    /// Fails if there is no room.
    #[inline]
    fn open(&self, attributes: &Attributes<'_>, id: &Id) -> Option<()> {
        let metadata = attributes.metadata();
        let site = self.sites.claim(ptr::from_ref(metadata).addr() as u64)?;
        let beginning = spans::begin(self.sites.get(site), &describe(metadata));
        let index = self.spans.claim(id.into_u64())?;
        let span = self.spans.get(index);
        span.site.store(site as u32, Relaxed);
        span.epoch.store(beginning.epoch, Relaxed);
        span.start_tick.store(beginning.tick, Relaxed);
        // Each place has its own series of numbers, so threads share no counter.
        let number = match span.number.load(Relaxed) {
            0 => index as u64 + 1,
            last => last.wrapping_add(self.spans.places() as u64),
        };
        span.number.store(number, Relaxed);
        span.polls.store(0, Relaxed);
        span.running_ticks.store(0, Relaxed);
        span.set_argument(|first| attributes.record(first));
        Some(())
    }

    /// The span, if it is recorded.
    #[inline]
    fn span(&self, id: &Id) -> Option<&OpenSpan> {
        let span = self.spans.get(self.spans.find(id.into_u64())?);
        (span.epoch.load(Relaxed) != 0).then_some(span)
    }

    #[inline]
    fn site(&self, span: &OpenSpan) -> &SpanSite {
        self.sites.get(span.site.load(Relaxed) as usize)
    }
}

#[inline]
fn describe(metadata: &'static Metadata<'static>) -> Description {
    Description {
        scope: Text::new(metadata.target()),
        name: Text::new(metadata.name()),
        file: Text::new(metadata.file().unwrap_or_default()),
        line: metadata.line().unwrap_or_default(),
    }
}

impl<S: Subscriber> tracing_subscriber::Layer<S> for Layer {
    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, _: Context<'_, S>) {
        if self.open(attributes, id).is_none() {
            spans::count_dropped();
        }
    }

    fn on_record(&self, id: &Id, values: &Record<'_>, _: Context<'_, S>) {
        if let Some(span) = self
            .span(id)
            .filter(|span| !span.has_argument.load(Relaxed))
        {
            span.set_argument(|first| values.record(first));
        }
    }

    fn on_enter(&self, id: &Id, _: Context<'_, S>) {
        let Some(span) = self.span(id) else { return };
        let (epoch, number) = (span.epoch.load(Relaxed), span.number.load(Relaxed));
        let enter = || spans::enter(self.site(span), epoch, number);
        if polls::push(span.key(), enter).is_none() {
            spans::count_dropped();
        }
    }

    fn on_exit(&self, id: &Id, _: Context<'_, S>) {
        let Some(span) = self.span(id) else { return };
        if let Some((poll, is_outermost)) = polls::pop(span.key()) {
            let ticks = spans::exit(poll);
            if is_outermost {
                span.polls.fetch_add(1, Relaxed);
                span.running_ticks.fetch_add(ticks, Relaxed);
            }
        }
    }

    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        if fdr_writer::is_recording() {
            Line::format(event, |text| fdr_writer::event(text));
        }
    }

    fn on_close(&self, id: Id, _: Context<'_, S>) {
        let Some(index) = self.spans.find(id.into_u64()) else {
            return;
        };
        let span = self.spans.get(index);
        let lifetime = Lifetime {
            beginning: Beginning {
                tick: span.start_tick.load(Relaxed),
                epoch: span.epoch.load(Relaxed),
            },
            number: span.number.load(Relaxed),
            polls: span.polls.load(Relaxed),
            running_ticks: span.running_ticks.load(Relaxed),
            argument: span.argument.load(Relaxed),
            has_argument: span.has_argument.load(Relaxed),
        };
        if lifetime.beginning.epoch != 0 {
            spans::end(self.site(span), &lifetime);
        }
        self.spans.free(index);
    }
}
