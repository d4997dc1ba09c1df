//! Patches another process through `/proc/PID/mem`. No thread of it is stopped or signalled.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry::{Occupied, Vacant};
use std::fs::File;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::os::unix::fs::FileExt;

use fdr_elf::Sled;

use crate::list::{FIELDS, MAGIC};
use crate::{Cpu, FunctionPatch, Memory, Patchable, apply};

const PAGE: u64 = 4096;
const MAX_MODULES: usize = 1 << 16;
const MAX_MAP_BYTES: u64 = 1 << 30;
const VERSION_AT: u64 = 16;

/// The memory of one program. After an `exec` it is gone, like after an exit.
pub struct Process {
    memory: File,
    list: u64,
    cpu: Cpu,
}

/// An open entry of its list.
pub struct Listed {
    address: u64,
    /// The version of the ring's flags that its sleds follow.
    pub version: u64,
    /// Where its sleds are, and what they call.
    pub module: Patchable,
}

fn read_words<const N: usize>(memory: &File, address: u64) -> io::Result<[u64; N]> {
    let mut bytes = [[0; 8]; N];
    memory.read_exact_at(bytes.as_flattened_mut(), address)?;
    Ok(bytes.map(u64::from_ne_bytes))
}

impl Process {
    /// Fails with [`ErrorKind::NotFound`] if there is no such process, or it has no [`List`](crate::List) at `list`.
    pub fn open(pid: u32, list: u64) -> io::Result<Self> {
        let memory = (File::options().read(true).write(true)).open(format!("/proc/{pid}/mem"))?;
        let cpu = match read_words(&memory, list) {
            Ok([MAGIC, code]) if code == Cpu::X86_64 as u64 => Cpu::X86_64,
            Ok([MAGIC, code]) if code == Cpu::Aarch64 as u64 => Cpu::Aarch64,
            _ => return Err(ErrorKind::NotFound.into()),
        };
        Ok(Self { memory, list, cpu })
    }

    /// Whether it has ended, or has replaced its memory by an `exec`.
    pub fn is_gone(&self) -> bool {
        read_words::<1>(&self.memory, self.list).is_err()
    }

    /// Whether the kernel lets us write to memory that is not writable. Some are built or booted not to.
    pub fn check_access(&self) -> io::Result<()> {
        let ([_, _, _, constant], mut byte) = (read_words(&self.memory, self.list)?, [0]);
        self.memory.read_exact_at(&mut byte, constant)?;
        self.memory.write_all_at(&byte, constant)
    }

    /// The modules in its list that may be patched now.
    pub fn modules(&self) -> io::Result<Vec<Listed>> {
        let ([_, _, mut address], mut listed) = (read_words(&self.memory, self.list)?, Vec::new());
        for _ in 0..MAX_MODULES {
            if address == 0 {
                break;
            }
            // The fields are complete before the entry is open, so they are read after that is.
            let [next, is_open, version] = read_words(&self.memory, address)?;
            if is_open != 0 {
                let fields = read_words::<FIELDS>(&self.memory, address.wrapping_add(24))?;
                let module = Patchable::from_fields(fields);
                listed.push(Listed {
                    address,
                    version,
                    module,
                });
            }
            address = next;
        }
        Ok(listed)
    }

    /// Brings a module to `version`. `wanted` says of each id whether it is on, or nothing if it has not changed.
    /// `may_write` is asked before each write.
    pub fn patch(
        &self,
        listed: &Listed,
        version: u64,
        wanted: impl Fn(u32) -> Option<bool>,
        may_write: &dyn Fn() -> bool,
    ) -> io::Result<()> {
        let Patchable {
            map: [start, end],
            extent,
            first_id,
            events,
            targets,
        } = listed.module;
        let mut map = vec![0; end.saturating_sub(start).min(MAX_MAP_BYTES) as usize];
        self.memory.read_exact_at(&mut map, start)?;
        let sleds = Sled::read_map(&map, start).ok_or(ErrorKind::InvalidData)?;
        let functions =
            (Sled::by_function(&sleds).zip(first_id..u32::MAX)).filter_map(|(sleds, id)| {
                let is_on = wanted(id)?;
                Some((
                    sleds,
                    FunctionPatch {
                        id,
                        is_on,
                        events,
                        targets,
                    },
                ))
            });
        let mut pages = Pages {
            memory: &self.memory,
            extent: extent[0]..extent[1],
            copies: BTreeMap::new(),
            may_write,
        };
        apply(self.cpu, &mut pages, functions, |_, ours| ours)?;
        pages.write_through(listed.address + VERSION_AT, &version.to_ne_bytes())
    }
}

/// Gathers the changes to each page, since a system call for each sled would take too long.
struct Pages<'a> {
    memory: &'a File,
    extent: Range<u64>,
    /// By address, each with the part that has changed.
    copies: BTreeMap<u64, (Vec<u8>, Option<Range<usize>>)>,
    may_write: &'a dyn Fn() -> bool,
}

impl Pages<'_> {
    /// Calls `visit` for each page that holds some of `length` bytes, with their place in it and among them.
    fn for_each(
        &mut self,
        address: u64,
        length: usize,
        mut visit: impl FnMut(&mut (Vec<u8>, Option<Range<usize>>), Range<usize>, Range<usize>),
    ) -> io::Result<()> {
        let mut done = 0;
        while done < length {
            let (at, offset) = (
                address + done as u64,
                ((address + done as u64) % PAGE) as usize,
            );
            let page = match self.copies.entry(at - offset as u64) {
                Occupied(known) => known.into_mut(),
                Vacant(place) => {
                    let mut bytes = vec![0; PAGE as usize];
                    self.memory.read_exact_at(&mut bytes, *place.key())?;
                    place.insert((bytes, None))
                }
            };
            let count = (length - done).min(PAGE as usize - offset);
            visit(page, offset..offset + count, done..done + count);
            done += count;
        }
        Ok(())
    }

    fn write_through(&self, address: u64, bytes: &[u8]) -> io::Result<()> {
        match (self.may_write)() {
            true => self.memory.write_all_at(bytes, address),
            false => Err(ErrorKind::TimedOut.into()),
        }
    }
}

impl Memory for Pages<'_> {
    fn read(&mut self, address: u64, into: &mut [u8]) -> bool {
        let is_inside = self.extent.start <= address
            && address.saturating_add(into.len() as u64) <= self.extent.end;
        let length = into.len();
        let copy = |(bytes, _): &mut (Vec<u8>, _), there: Range<usize>, here: Range<usize>| {
            into[here].copy_from_slice(&bytes[there]);
        };
        is_inside && self.for_each(address, length, copy).is_ok()
    }

    fn write(&mut self, address: u64, new: &[u8]) -> io::Result<()> {
        self.for_each(address, new.len(), |(bytes, changed), there, here| {
            if bytes[there.clone()] != new[here.clone()] {
                bytes[there.clone()].copy_from_slice(&new[here]);
                let before = changed.clone().unwrap_or(there.clone());
                *changed = Some(before.start.min(there.start)..before.end.max(there.end));
            }
        })
    }

    /// The bytes between two changes are written again as they are. The kernel sees to the caches.
    fn flush(&mut self) -> io::Result<()> {
        let mut copies = std::mem::take(&mut self.copies);
        for (page, (bytes, changed)) in &mut copies {
            if let Some(changed) = changed.take() {
                self.write_through(page + changed.start as u64, &bytes[changed])?;
            }
        }
        // Sleds come in the order of their addresses, so old pages are not needed again.
        self.copies = copies.into_iter().rev().take(2048).collect();
        Ok(())
    }
}
