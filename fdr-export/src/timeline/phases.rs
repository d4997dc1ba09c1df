//! A cycle and its phases as slices that nest.

use fdr_analysis::phases::Cycle;

#[derive(Clone, Copy)]
pub(crate) struct Slice<'a> {
    pub name: &'a str,
    /// "cycle", or the phase's kind.
    pub kind: &'static str,
    pub depth: u32,
    pub start_tick: u64,
    pub end_tick: u64,
    pub unfinished: bool,
}

pub(crate) enum Side {
    Begin,
    End,
}

/// Visits the start and the end of each slice, in order.
pub(crate) fn walk_slices(cycle: &Cycle<'_>, mut visit: impl FnMut(&Slice<'_>, Side)) {
    let whole = (!cycle.implicit).then(|| Slice {
        name: if cycle.name.is_empty() {
            "cycle"
        } else {
            &cycle.name
        },
        kind: "cycle",
        depth: 0,
        start_tick: cycle.start_tick,
        end_tick: cycle.end_tick,
        unfinished: cycle.unfinished,
    });
    let phases = cycle.phases.iter().map(|phase| Slice {
        name: &phase.name,
        kind: phase.kind.name(),
        depth: u32::from(phase.level) + 1,
        start_tick: phase.start_tick,
        end_tick: phase.end_tick,
        unfinished: phase.unfinished,
    });
    let mut open: Vec<Slice<'_>> = Vec::new();
    for slice in whole.into_iter().chain(phases) {
        // If a slice's parent was overwritten, the slice may follow a shallower one that has already ended.
        let is_over = |earlier: &mut Slice<'_>| {
            earlier.depth >= slice.depth || earlier.end_tick < slice.start_tick
        };
        while let Some(ended) = open.pop_if(is_over) {
            visit(&ended, Side::End);
        }
        visit(&slice, Side::Begin);
        open.push(slice);
    }
    open.iter().rev().for_each(|slice| visit(slice, Side::End));
}
