//! Takes a new module into the recording, while the process that loads it waits.

use fdr_demangle::abridge;
use fdr_ring::{FunctionFlags, MAX_TEXT_BYTES, ModuleEntry, Ring};

use crate::names::{Matcher, Names};

/// Gives its functions their flags, lets the process go on, and then copies their names into the ring.
pub fn admit(ring: &Ring, names: &Names, module: ModuleEntry, warn: impl Fn(&str)) {
    names.hold(module);
    let embeds_writer = names.embeds_writer(module);
    let beyond = ring.with_steady_settings(|| {
        let settings = ring.settings();
        let has_patterns = settings.patterns().next().is_some();
        let (Some(flags), true) = (ring.flags(), has_patterns || embeds_writer) else {
            return 0;
        };
        let (matcher, mut beyond) = (Matcher::new(&settings), 0);
        names.for_each_of(module, |id, raw| {
            let chosen = match embeds_writer && is_of_recorder(raw) {
                true => FunctionFlags(FunctionFlags::EXCLUDED),
                false => matcher.flags_of(flags, raw),
            };
            beyond +=
                usize::from(!flags.update(id, !FunctionFlags::BUDGET, chosen) && chosen.0 != 0);
        });
        beyond
    });
    module.admit();
    if beyond > 0 {
        warn(&format!(
            "{beyond} functions are recorded whatever the patterns say, and break no rule: their ids are too high for \
             a ring of this size"
        ));
    }
    let mut fits = names.are_the_programs(module);
    names.for_each_of(module, |id, raw| {
        fits = fits && ring.add_symbol(id, &abridge(raw, MAX_TEXT_BYTES))
    });
}

/// `RUSTFLAGS` gives sleds to an embedded recorder too, and to the function that names each of its sites.
fn is_of_recorder(raw: &str) -> bool {
    const MARKS: [&str; 8] = [
        "fdr_writer",
        "fdr_ring",
        "fdr_supervisor",
        "fdr_elf",
        "fdr_patch",
        "fdr_unwind",
        "5__fdr",
        "5___fdr",
    ];
    raw.contains("fdr") && MARKS.iter().any(|mark| raw.contains(mark))
}
