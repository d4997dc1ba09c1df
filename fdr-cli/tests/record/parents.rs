//! Counts calls by their callers.

use std::collections::{BTreeMap, HashMap};

use fdr_indexer::{CallStatus, Log};

/// How many complete calls there are of each kind, such as `main > parse`. A call with no parent has only its name.
pub fn calls_by_parent(log: &Log) -> BTreeMap<String, u64> {
    let mut counts = BTreeMap::new();
    for thread in log.threads() {
        let calls: Vec<_> = thread.calls().collect();
        let names: HashMap<_, _> = calls
            .iter()
            .map(|call| (call.id, log.symbols().name(call.function)))
            .collect();
        for call in calls
            .iter()
            .filter(|call| call.status == CallStatus::Complete)
        {
            let parent = call.parent.map(|parent| format!("{} > ", names[&parent]));
            *counts
                .entry(parent.unwrap_or_default() + &names[&call.id])
                .or_default() += 1;
        }
    }
    counts
}

/// The ids of the log's calls of a function.
pub fn ids_of(log: &Log, name: &str) -> Vec<u32> {
    let ids = log
        .threads()
        .iter()
        .flat_map(|thread| thread.calls())
        .map(|call| call.function);
    ids.filter(|&id| log.symbols().name(id) == name).collect()
}
