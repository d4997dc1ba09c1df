//! Waits as complete events among their threads' calls, and wake-ups as flows between two marks.

use std::io::Write;

use fdr_analysis::tree::Options;
use fdr_indexer::{Frames, Log};

use super::element::{element_start, microseconds};
use crate::Error;
use crate::text::Text;
use crate::timeline::waits::{self, WOKEN};
use crate::timeline::{Stacks, Timeline};

/// Returns how many slices there are.
pub(super) fn write(
    log: &Log,
    timeline: &Timeline<'_>,
    options: &Options,
    out: &mut impl Write,
) -> Result<u64, Error> {
    let stacks = Stacks::of(log, waits::stacks(log), options)?;
    let names = Vec::from_iter(stacks.names());
    // The last of an element's `args`, and its end.
    let end_with_stack = |frames: Frames<'_>, is_cut, out: &mut Vec<u8>| {
        if let Some(place) = stacks.place(frames) {
            argument("place", &place, out);
        }
        out.text("\"stack\":");
        for (index, &function) in stacks.expand(frames, is_cut).iter().rev().enumerate() {
            out.text(if index == 0 { "[" } else { "," })
                .json_string(&names[function as usize]);
        }
        out.text("]}}");
    };
    let (mut bytes, mut count) = (Vec::new(), 0);
    for drawn in timeline.waits(true) {
        let (wait, name) = (&drawn.wait, drawn.name());
        let thread = (wait.pid, wait.tid);
        let mut edge = |phase, time| {
            microseconds(time, element_start(&name, phase, thread, &mut bytes))
                .text(",\"cat\":\"wait\"");
            if phase != "X" {
                bytes.text(format!(",\"id2\":{{\"local\":\"waits {}\"}}", wait.tid));
            }
            bytes.text(if phase == "e" { "}" } else { "," });
        };
        if timeline.nests_waits() {
            edge("X", drawn.start);
            microseconds(drawn.end - drawn.start, bytes.text("\"dur\":")).text(",");
        } else {
            edge("e", drawn.end);
            edge("b", drawn.start);
        }
        bytes.text("\"args\":{");
        for (key, text) in drawn.texts().iter().filter(|it| !it.1.is_empty()) {
            argument(key, text, &mut bytes);
        }
        end_with_stack(wait.frames, wait.cut, &mut bytes);
        count += 1;

        if let Some((wake, time)) = drawn.wake {
            let call = String::from_utf8_lossy(wake.call);
            flow_mark(&call, (wake.pid, wake.tid), time, drawn.id, &mut bytes)
                .text("\"flow_out\":true,\"args\":{");
            argument("wake", wake.kind.name(), &mut bytes);
            end_with_stack(wake.frames, wake.cut, &mut bytes);
            flow_mark(WOKEN, thread, drawn.end, drawn.id, &mut bytes).text("\"flow_in\":true}");
            count += 2;
        }
        out.write_all(&bytes)?;
        bytes.clear();
    }
    Ok(count)
}

/// A slice without a length, up to its part in the flow `id`.
fn flow_mark<'a>(
    name: &str,
    thread: (u32, u32),
    time: u64,
    id: u64,
    out: &'a mut Vec<u8>,
) -> &'a mut Vec<u8> {
    microseconds(time, element_start(name, "X", thread, out)).text(format!(
        ",\"dur\":0,\"cat\":\"wake\",\"bind_id\":\"{id:#x}\","
    ))
}

/// One of `args`, which another follows.
fn argument(key: &str, text: &str, out: &mut Vec<u8>) {
    out.json_string(key).text(":").json_string(text).text(",");
}
