//! Steps to records: the inverse of the decoder.

use fdr_format::{BlockWriter, Extension};

use super::step::{Action, Step};

/// Appends `step` to a block. The list of open calls belongs in the BlockStart, and is left out.
pub(crate) fn write_step(writer: &mut BlockWriter, step: &Step<'_>) {
    let tick = step.tick;
    writer.set_cpu(tick, step.cpu);
    match step.action {
        Action::Run { run, .. } => {
            writer.set_tick(tick);
            writer.run(run);
        }
        Action::Function {
            kind,
            id,
            arguments,
        } => writer.function(tick, kind, id, arguments),
        Action::UserEvent {
            event_type,
            payload,
        } => writer.user_event(tick, event_type, payload),
        Action::Unwound { frames } => writer.extension(tick, &Extension::Unwound { frames }),
        Action::Dropped { events } => {
            writer.extension(tick, &Extension::Dropped { events, gap: false })
        }
        Action::Gap => writer.extension(
            tick,
            &Extension::Dropped {
                events: 0,
                gap: true,
            },
        ),
        Action::Idle => writer.set_tick(tick),
        Action::Other(extension) => writer.extension(tick, &extension),
        Action::OpenCalls(_) => {}
    }
}
