//! Each file in `testdata/formats` opens whole, and together they hold all that can be written.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use fdr_indexer::Log;
use pretty_assertions::assert_eq;

use super::check_list;
use crate::support::{GCC, Scratch, checkout};

/// The name and the unpacked bytes of each ring, or of each log.
fn samples(rings: bool) -> impl Iterator<Item = (String, Vec<u8>)> {
    let paths = fs::read_dir(checkout("testdata/formats"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    paths.filter_map(move |path| {
        let name = path.file_name().unwrap().to_str().unwrap().to_owned();
        (name != "README.md" && name.contains(".ring") == rings).then(|| {
            let bytes = fs::read(path).unwrap();
            let is_packed = name.ends_with(".zst");
            (
                name,
                if is_packed {
                    zstd::decode_all(&bytes[..]).unwrap()
                } else {
                    bytes
                },
            )
        })
    })
}

fn logs() -> impl Iterator<Item = Log> {
    samples(false).map(|(name, bytes)| Log::from_bytes(&name, bytes).unwrap())
}

/// How many there are of each thing that a reader gets from the log.
fn contents(log: &Log) -> String {
    let mut counts = BTreeMap::<_, u64>::new();
    let mut count = |what: String| *counts.entry(what).or_default() += 1;
    for thread in log.threads() {
        count("threads".into());
        thread.events().for_each(|_| count("events".into()));
        thread
            .calls()
            .for_each(|call| count(format!("{} calls", call.status.name())));
    }
    log.symbols().iter().for_each(|_| count("names".into()));
    log.modules().for_each(|_| count("modules".into()));
    log.samples()
        .for_each(|sample| count(format!("{:?} samples", sample.kind).to_lowercase()));
    log.phases()
        .for_each(|phase| count(format!("{} phases", phase.kind.name())));
    log.stretches()
        .for_each(|stretch| count(format!("{} stretches", stretch.state.name())));
    log.waits()
        .for_each(|wait| count(format!("{} waits", wait.kind.name())));
    log.wakes()
        .for_each(|wake| count(format!("{} wakes", wake.kind.name())));
    log.off_stretches()
        .for_each(|off| count(format!("off by {}", off.reason.name())));
    log.warnings()
        .iter()
        .for_each(|warning| count(format!("warning {:?}", warning.kind)));
    Vec::from_iter(counts.iter().map(|(what, count)| format!("{count} {what}"))).join(", ")
}

#[test]
fn every_sample_gives_what_it_always_gave() {
    let scratch = Scratch::new();
    let mut lines =
        BTreeSet::from_iter(logs().map(|log| format!("{}: {}", log.name(), contents(&log))));
    for (name, bytes) in samples(true) {
        fs::write(scratch.path("ring"), bytes).unwrap();
        scratch.ok("fdr recover ring -o log");
        lines.insert(format!("{name}: {}", contents(&scratch.log("log"))));
    }
    check_list("testdata/api/formats.txt", &lines);
}

/// The ring's version, and the kind and version of each region, as `fdr-ring/README.md` lays them out.
fn regions(ring: &[u8]) -> Vec<(u64, u64)> {
    let word = |index: usize| u64::from_le_bytes(ring.as_chunks().0[index]);
    Vec::from_iter((0..word(3) as usize).map(|region| (word(1), word(16 + 4 * region))))
}

#[test]
fn every_region_of_a_new_ring_has_a_sample() {
    let scratch = Scratch::new();
    scratch.ok(&format!(
        "{GCC} '{}' -o shop",
        checkout("examples/shop.c").display()
    ));
    scratch
        .ok("fdr record --size 256K --samples-size 256K --off-cpu --waits --ring ring -- ./shop");
    let mut missing = regions(&fs::read(scratch.path("ring")).unwrap());
    assert!(missing.len() >= 13);
    for (_, bytes) in samples(true) {
        let sampled = regions(&bytes);
        missing.retain(|region| !sampled.contains(region));
    }
    assert_eq!(missing, [], "add a ring to testdata/formats");
}
