//! Files that change while they are open.

use std::fs;
use std::os::unix::fs::FileExt;
use std::time::SystemTime;

use fdr_indexer::{Error, Log};
use tempfile::NamedTempFile;

use crate::support::case;

fn opened() -> (NamedTempFile, Log) {
    let file = NamedTempFile::new().unwrap();
    fs::copy(case("fibers/log.xray"), &file).unwrap();
    file.as_file().set_modified(SystemTime::UNIX_EPOCH).unwrap();
    let log = Log::open(&file).unwrap();
    log.watch().check().unwrap();
    (file, log)
}

#[test]
fn a_file_that_is_cut_short_gives_an_error_even_if_it_is_made_whole_again() {
    fdr_indexer::catch_bus_errors();
    // More than one page of the list of mappings.
    let others = Vec::from_iter((0..300).map(|_| Log::open(case("fibers/log.xray")).unwrap()));
    let (file, log) = opened();
    file.as_file().set_len(0).unwrap();
    log.events().for_each(drop);
    fs::copy(case("fibers/log.xray"), &file).unwrap();
    file.as_file().set_modified(SystemTime::UNIX_EPOCH).unwrap();
    assert!(matches!(log.fold_calls(|| ()), Err(Error::Changed { .. })));
    others.iter().for_each(|log| log.watch().check().unwrap());
}

#[test]
fn a_file_may_grow_but_not_change() {
    let (file, log) = opened();
    let events = log.events().count();
    file.as_file().write_all_at(b"more", log.size()).unwrap();
    log.watch().check().unwrap();
    assert_eq!(log.events().count(), events);
    file.as_file().write_all_at(b"other", 100).unwrap();
    let error = log.watch().check().unwrap_err().to_string();
    assert!(error.contains("it was written over"), "{error}");
}
