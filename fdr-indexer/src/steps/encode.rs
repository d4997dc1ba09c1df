//! Steps to records: the inverse of the decoder.

use fdr_format::{BlockWriter, Extension};

use super::step::{Action, Step};

/// Appends `step` to a block. The list of open calls belongs in the BlockStart, and is left out.
pub(crate) fn write_step(block: &mut BlockWriter, step: &Step<'_>) {
    let tick = step.tick;
    block.set_cpu(tick, step.cpu);
    match step.action {
        Action::Run { run, .. } => {
            block.set_tick(tick);
            block.run(run);
        }
        Action::Function {
            kind,
            id,
            arguments,
        } => block.function(tick, kind, id, arguments),
        Action::UserEvent {
            event_type,
            payload,
        } => block.user_event(tick, event_type, payload),
        Action::Unwound { frames } => block.extension(tick, &Extension::Unwound { frames }),
        Action::Dropped { events } => {
            block.extension(tick, &Extension::Dropped { events, gap: false })
        }
        Action::Gap => block.extension(
            tick,
            &Extension::Dropped {
                events: 0,
                gap: true,
            },
        ),
        Action::Idle => block.set_tick(tick),
        Action::Other(extension) => block.extension(tick, &extension),
        Action::OpenCalls(_) => {}
    }
}
