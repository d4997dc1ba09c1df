//! The stacks of samples, as text.

use fdr_format::extension::Sample;
use fdr_indexer::Log;

/// The names of a sample's frames outside the C library, from the innermost on.
pub fn chain(log: &Log, sample: &Sample) -> String {
    let is_system = |id| {
        let mut modules = log.modules().filter(|module| module.id == id);
        modules.any(|module| is_at(module, "libc.so.6") || is_at(module, "[vdso]"))
    };
    let frames = sample.frames.iter().filter(|it| !is_system(it.module()));
    let name = |frame| {
        log.code_name(frame)
            .map_or("?".into(), |it| it.name.to_string())
    };
    let names = frames.map(name).chain(sample.cut.then(|| "(cut)".into()));
    names.collect::<Vec<String>>().join(" ")
}

pub fn is_at(module: &fdr_indexer::Module, name: &str) -> bool {
    std::path::Path::new(&module.path).ends_with(name)
}

pub fn chains(log: &Log) -> Vec<String> {
    log.samples().map(|sample| chain(log, &sample)).collect()
}
