//! Which page of which file an address is in, so that processes agree on a shared object's key.

use fdr_ring::mix;
use rustix::fs::{Mode, OFlags, open};

use crate::unwind::Cache;
use crate::waits::sandbox;

/// The smallest page size.
pub const PAGE: usize = 4096;
/// An answer is kept for about a second, since another file may come to be mapped there.
const GENERATION_SHIFT: u32 = 32;
/// Stands for a page that is private after all.
pub const PRIVATE: u64 = 1;

static PAGES: Cache<1024> = Cache::new();

/// A key for the page at `address`, or [`PRIVATE`]. The kernel is asked only if it `may_ask`. It never allocates.
#[inline]
pub fn page_key(address: usize, tick: u64, may_ask: bool) -> Option<u64> {
    let page = (address & !(PAGE - 1)) as u64;
    let generation = mix(1, tick >> GENERATION_SHIFT);
    PAGES.get(generation, page, || {
        may_ask.then(|| sandbox::ask(|| search(page)))?
    })
}

#[cold]
#[inline(never)]
fn search(page: u64) -> Option<u64> {
    let file = open(c"/proc/self/maps", OFlags::CLOEXEC, Mode::empty()).ok()?;
    // All that matters of a line comes before its path.
    let (mut chunk, mut line, mut length) = ([0; 4096], [0; 96], 0);
    loop {
        let count = rustix::io::read(&file, &mut chunk)
            .ok()
            .filter(|&it| it > 0)?;
        for &byte in &chunk[..count] {
            if byte == b'\n' {
                if let Some(key) = key_in(&line[..std::mem::take(&mut length)], page) {
                    return Some(key);
                }
            } else if let Some(place) = line.get_mut(length) {
                (*place, length) = (byte, length + 1);
            }
        }
    }
}

/// `None` unless this line of `maps` holds `page`.
fn key_in(line: &[u8], page: u64) -> Option<u64> {
    let number = |text: &[u8], radix| u64::from_str_radix(str::from_utf8(text).ok()?, radix).ok();
    let mut range = line.splitn(3, |byte| b"- ".contains(byte));
    let (start, end) = (number(range.next()?, 16)?, number(range.next()?, 16)?);
    (start..end).contains(&page).then_some(())?;
    let mut fields = range.next()?.split(|byte| b" :".contains(byte));
    if !fields.next()?.ends_with(b"s") {
        return Some(PRIVATE);
    }
    let mut next = |radix| number(fields.next()?, radix);
    let (offset, major, minor, inode) = (next(16)?, next(16)?, next(16)?, next(10)?);
    Some(
        [major, minor, inode, offset.wrapping_add(page - start)]
            .into_iter()
            .fold(0, mix),
    )
}
