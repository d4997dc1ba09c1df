//! Writes the program's records field by field, with garbage wherever LLVM leaves some.

use fastrand::Rng;

use crate::program::{Record, Run};
use crate::{Layout, PID, Recipe};

pub(crate) fn write(recipe: &Recipe, runs: &[Run], random: &mut Rng) -> Vec<u8> {
    let (version, mode, mut buffers): (_, u16, Vec<_>) = match recipe.layout {
        Layout::Fdr(version) => (
            version,
            1,
            runs.iter()
                .flat_map(|run| fdr_buffers(recipe, version, run))
                .collect(),
        ),
        Layout::Basic(version) => (version, 0, runs.iter().flat_map(basic_buffers).collect()),
    };
    buffers.sort_by_key(|&(tick, _)| tick);
    if recipe.shuffled && mode == 1 {
        random.shuffle(&mut buffers);
    }
    let capacity = (recipe.buffer_size as u64).to_le_bytes();
    let rate = 1_000_000_000u64.to_le_bytes();
    let mut log = padded(
        32,
        &[
            &version.to_le_bytes(),
            &mode.to_le_bytes(),
            &[0xFF; 4],
            &rate,
            &capacity,
        ],
    );
    log.extend(buffers.into_iter().flat_map(|(_, bytes)| bytes));
    log
}

fn padded(size: usize, fields: &[&[u8]]) -> Vec<u8> {
    let mut bytes = fields.concat();
    bytes.resize(size, 0xAA);
    bytes
}

fn metadata(kind: u8, fields: &[&[u8]]) -> Vec<u8> {
    padded(16, &[&[kind << 1 | 1], &fields.concat()])
}

/// Each with its first tick.
fn basic_buffers(run: &Run) -> Vec<(u64, Vec<u8>)> {
    let ids = [run.tid.to_le_bytes(), PID.to_le_bytes()].concat();
    let encode = |(tick, record): &(u64, Record)| {
        let &Record::Function { kind, id, argument } = record else {
            return Vec::new();
        };
        let mut bytes = padded(
            32,
            &[
                &[0, 0, 3, kind],
                &id.to_le_bytes(),
                &tick.to_le_bytes(),
                &ids,
            ],
        );
        if let Some(value) = argument {
            bytes.extend(padded(
                32,
                &[
                    &[1, 0, 0xAA, 0xAA],
                    &id.to_le_bytes(),
                    &ids,
                    &value.to_le_bytes(),
                ],
            ));
        }
        bytes
    };
    run.records
        .chunks(50)
        .map(|chunk| (chunk[0].0, chunk.iter().flat_map(encode).collect()))
        .collect()
}

fn fdr_buffers(recipe: &Recipe, version: u16, run: &Run) -> Vec<(u64, Vec<u8>)> {
    /// A time base, an event and an EndOfBuffer.
    const MAX_NEEDED: usize = 16 + 16 + 40 + 16;

    let mut buffers: Vec<(u64, Vec<u8>)> = Vec::new();
    let mut base = 0;
    for &(tick, ref record) in &run.records {
        if buffers
            .last()
            .is_none_or(|(_, bytes)| bytes.len() + MAX_NEEDED > recipe.buffer_size)
        {
            buffers.push((tick, preamble(version, run.tid, tick)));
            base = tick;
        }
        let Some((_, bytes)) = buffers.last_mut() else {
            continue;
        };
        if tick - base >= 1 << 31 {
            bytes.extend(metadata(3, &[&tick.to_le_bytes()]));
            base = tick;
        }
        let delta = ((tick - base) as u32).to_le_bytes();
        match record {
            &Record::Function { kind, id, argument } => {
                bytes.extend([(id << 4 | u32::from(kind) << 1).to_le_bytes(), delta].concat());
                bytes.extend(
                    argument
                        .iter()
                        .flat_map(|value| metadata(6, &[&value.to_le_bytes()])),
                );
                base = tick;
            }
            Record::Event(payload) => {
                let time = if version == 5 {
                    delta.to_vec()
                } else {
                    [&tick.to_le_bytes()[..], &[3, 0]].concat()
                };
                bytes.extend(metadata(5, &[&(payload.len() as u32).to_le_bytes(), &time]));
                bytes.extend(payload);
                base = if version == 5 { tick } else { base };
            }
        }
    }
    for (_, bytes) in &mut buffers {
        *bytes = match version {
            1 => padded(recipe.buffer_size, &[bytes, &metadata(1, &[])]),
            _ => [
                metadata(7, &[&(bytes.len() as u64).to_le_bytes()]),
                bytes.clone(),
            ]
            .concat(),
        };
    }
    buffers
}

fn preamble(version: u16, tid: u32, tick: u64) -> Vec<u8> {
    let (seconds, microseconds) = (tick / 1_000_000_000, (tick % 1_000_000_000 / 1000) as u32);
    let pid = if version >= 3 {
        metadata(9, &[&PID.to_le_bytes()])
    } else {
        Vec::new()
    };
    let wallclock = metadata(4, &[&seconds.to_le_bytes(), &microseconds.to_le_bytes()]);
    [
        metadata(0, &[&tid.to_le_bytes()]),
        wallclock,
        pid,
        metadata(2, &[&[3, 0], &tick.to_le_bytes()]),
    ]
    .concat()
}
