//! What the tests share.

#![allow(dead_code, reason = "each test file uses a part")]

pub mod elf;

use fdr_symbols::{Error, InstrumentationMap, Symbols};

pub fn load(content: impl AsRef<[u8]>) -> Result<InstrumentationMap, Error> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, content).unwrap();
    InstrumentationMap::load(&file)
}

pub fn refusal(content: impl AsRef<[u8]>) -> String {
    load(content).unwrap_err().to_string()
}

pub fn names(symbols: &Symbols) -> Vec<(u32, &str)> {
    symbols
        .iter()
        .map(|(id, symbol)| (id, symbol.name()))
        .collect()
}
