//! Ring files: creating them, and reading old and damaged ones.

use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};
use std::{fs, io};

use fdr_ring::snapshot::Summary;
use fdr_supervisor::RingFile;
use fdr_writer::{event, scope};
use pretty_assertions::assert_eq;

use crate::log::Log;
use crate::*;

fn stored(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../testdata/formats")
        .join(name)
}

fn recover(ring: &Path) -> io::Result<(Vec<u8>, Summary)> {
    let mut log = Vec::new();
    let summary = RingFile::open(ring)?.snapshot_to("recover", &mut log)?;
    Ok((log, summary))
}

fn recover_bytes(ring: &[u8]) -> io::Result<(Vec<u8>, Summary)> {
    let file = tempfile::NamedTempFile::new()?;
    fs::write(&file, ring)?;
    recover(file.path())
}

/// Leaves a wrapped ring that holds each kind of record, an ended thread and an open call.
fn record_sample(ring: &Path) {
    let _turn = record(scripted(tiny(3)).names_size(1024).ring_file(ring));
    let named = |name: &str| std::thread::Builder::new().name(name.into());
    named("early").spawn(leaf).unwrap().join().unwrap();
    named("brief")
        .spawn(|| numbered(5))
        .unwrap()
        .join()
        .unwrap();
    let last = || {
        TICK.set(1000);
        let open = scope!("open", arg = 7);
        (0..24).for_each(|_| leaf());
        TICK.set(1 << 40);
        let outer = scope!("outer");
        std::mem::forget(scope!("forgotten"));
        event([0; 300]);
        event("hello");
        drop(outer);
        std::mem::forget(open);
    };
    named("last").spawn(last).unwrap().join().unwrap();
}

fn check_sample(log: &[u8]) {
    let log = Log::parse(log);
    let leaves = "+leaf -leaf ".repeat(24);
    let ending = "+outer +forgotten dropped:1 'hello' unwound:1 -outer";
    assert_eq!(
        log.story(),
        format!("+numbered(5) -numbered +open(7) {leaves}{ending}")
    );
    assert_eq!(log.counts(), [55, 2, 1]);
    assert_eq!(log.items().last().unwrap().0, 1 << 40);
    assert_eq!(
        log.thread_names.into_values().collect::<Vec<_>>(),
        ["brief", "last"]
    );
}

/// With `FDR_KEEP_SAMPLE=FOLDER`, it leaves the files to store for a new version.
#[test]
fn a_new_ring_file_is_private_and_allocated_and_reads_back() {
    let temporary = tempfile::tempdir().unwrap();
    let folder = std::env::var_os("FDR_KEEP_SAMPLE").map_or(temporary.path().into(), PathBuf::from);
    let (ring, log) = (folder.join("ring-v1.ring"), folder.join("ring-v1.fdr"));
    record_sample(&ring);
    let metadata = fs::metadata(&ring).unwrap();
    assert_eq!(metadata.mode() & 0o777, 0o600);
    assert!(metadata.blocks() * 512 >= metadata.len());
    RingFile::open(&ring)
        .unwrap()
        .snapshot_to("recover", fs::File::create(&log).unwrap())
        .unwrap();
    check_sample(&fs::read(log).unwrap());
}

#[test]
fn the_stored_ring_and_log_of_version_1_still_open() {
    check_sample(&recover(&stored("ring-v1.ring")).unwrap().0);
    check_sample(&fs::read(stored("ring-v1.fdr")).unwrap());
}

#[test]
fn a_ring_file_replaces_nothing_and_follows_no_link() {
    let _turn = take_turn();
    let folder = tempfile::tempdir().unwrap();
    let [old, link, target] = ["old", "link", "target"].map(|name| folder.path().join(name));
    fs::write(&old, "data").unwrap();
    symlink(&target, &link).unwrap();
    for path in [&old, &link] {
        let error = roomy().ring_file(path).try_start().unwrap_err();
        assert!(error.to_string().contains("File exists"), "{error}");
    }
    assert_eq!(fs::read(old).unwrap(), b"data");
    assert!(!target.exists());
}

#[test]
fn unknown_regions_are_skipped_and_unknown_versions_refused() {
    let mut ring = fs::read(stored("ring-v1.ring")).unwrap();
    ring[3 * 8] += 1;
    ring[(16 + 6 * 4) * 8..][..32].fill(99);
    check_sample(&recover_bytes(&ring).unwrap().0);
    let message = |bytes| recover_bytes(bytes).unwrap_err().to_string();
    ring[8] = 2;
    assert_eq!(
        message(&ring),
        "it is a ring of version 2, which needs a later fdr"
    );
    assert_eq!(message(b""), "it is not an fdr ring");
}

#[test]
fn a_ring_cut_short_gives_its_whole_buffers() {
    let ring = fs::read(stored("ring-v1.ring")).unwrap();
    let (log, summary) = recover_bytes(&ring[..ring.len() - 1]).unwrap();
    assert_eq!(summary.damaged_buffers, 1);
    assert_eq!(Log::parse(&log).counts().iter().sum::<u64>(), 58);
}

#[test]
fn a_ring_with_any_word_damaged_gives_a_valid_log_or_an_error() {
    let ring = fs::read(stored("ring-v1.ring")).unwrap();
    let mut random = fastrand::Rng::with_seed(2);
    let words = ring.as_chunks::<8>().0;
    let mut logs = 0;
    for index in (0..words.len()).filter(|&index| words[index] != [0; 8]) {
        let flipped = u64::from_le_bytes(words[index]) ^ 1 << random.u32(..64);
        for value in [0, u64::MAX, random.u64(..), random.u64(..64), flipped] {
            let mut damaged = words.to_vec();
            damaged[index] = value.to_le_bytes();
            if let Ok((log, summary)) = recover_bytes(damaged.as_flattened()) {
                assert_eq!(Log::parse_damaged(&log).events(), summary.events);
                logs += 1;
            }
        }
    }
    assert!(logs > 500);
}
