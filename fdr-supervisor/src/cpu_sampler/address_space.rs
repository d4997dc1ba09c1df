//! The code that a process has mapped.
//!
//! The kernel does not report an unmapping. But new code in the same place is reported, and replaces the old.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::rc::Rc;
use std::time::Duration;

use fdr_ring::{Ring, os};
use fdr_unwind::{Location, Modules};

use super::code_file::{CodeFile, CodeFiles};
use super::records::{Ids, Map};
use crate::procfs::{self, Region};

#[derive(Clone)]
enum Code {
    File {
        file: Rc<CodeFile>,
        bias: usize,
    },
    /// It looks like the recorder's page of jumps, but may be a JIT's.
    Jumps,
}

#[derive(Clone, Default)]
pub struct AddressSpace {
    /// By their starts, with their ends. None overlaps another, and unknown code is left out.
    mappings: BTreeMap<u64, (u64, Code)>,
    /// Whether records may be missing, so that it has to be read from `/proc`.
    pub is_stale: bool,
}

impl AddressSpace {
    pub fn stale() -> Self {
        Self {
            is_stale: true,
            ..Self::default()
        }
    }

    /// A thread that has ended shows no mappings. If the first has ended too, it stays stale for another to read.
    pub fn read((pid, tid): Ids, files: &mut CodeFiles) -> Self {
        let mut shown = [tid, pid].into_iter().flat_map(procfs::maps);
        let regions = shown.find(|it| !it.is_empty());
        regions.map_or_else(Self::stale, |it| Self::of(pid, &it, files))
    }

    /// The code among the `regions` that `pid` has now.
    pub(crate) fn of(pid: u32, regions: &[Region], files: &mut CodeFiles) -> Self {
        let mut space = Self::default();
        for it in regions.iter().filter(|it| it.rights.contains('x')) {
            let map = Map {
                start: it.addresses.start,
                end: it.addresses.end,
                offset: it.offset,
                device: it.device,
                inode: it.inode,
                is_writable: it.rights.contains('w'),
                path: it.path.clone().into(),
            };
            space.map(&map, files.find(pid, &map, Duration::ZERO));
        }
        space
    }

    pub fn map(&mut self, map: &Map, file: Option<Rc<CodeFile>>) {
        self.split(map.start);
        self.split(map.end);
        (self.mappings.extract_if(map.start..map.end, |_, _| true)).for_each(drop);
        let is_one_page = map.end - map.start == os::page_size() as u64;
        let code = match file {
            Some(file) => file.bias(map).map(|bias| Code::File { file, bias }),
            None => (map.inode == 0 && is_one_page && !map.is_writable).then_some(Code::Jumps),
        };
        (self.mappings).extend(code.map(|code| (map.start, (map.end, code))));
    }

    fn split(&mut self, at: u64) {
        let before = self.mappings.range_mut(..at).next_back();
        if let Some((_, mapping)) = before.filter(|(_, (end, _))| at < *end) {
            let rest = mapping.clone();
            mapping.0 = at;
            self.mappings.insert(at, rest);
        }
    }

    fn code_at(&self, address: usize) -> Option<&Code> {
        let (_, (end, code)) = self.mappings.range(..=address as u64).next_back()?;
        (address < *end as usize).then_some(code)
    }

    pub fn is_known(&self, address: usize) -> bool {
        self.code_at(address).is_some()
    }

    pub fn modules<'a>(&'a self, ring: &'a Ring, pid: u32) -> impl Modules {
        Process {
            space: self,
            ring,
            pid,
        }
    }
}

struct Process<'a> {
    space: &'a AddressSpace,
    ring: &'a Ring<'a>,
    pid: u32,
}

impl Process<'_> {
    /// `None` if the process is gone, or may not be read.
    fn has_jump_at(&self, address: usize) -> Option<bool> {
        let (memory, mut code) = (File::open(format!("/proc/{}/mem", self.pid)), [0; _]);
        memory.ok()?.read_exact_at(&mut code, address as u64).ok()?;
        Some(fdr_unwind::is_jump(&code))
    }
}

impl Modules for Process<'_> {
    fn locate(&mut self, pc: usize, is_return: bool) -> Location {
        match self.space.code_at(pc.wrapping_sub(is_return.into())) {
            Some(&Code::File { ref file, bias }) => Location::Module {
                id: file.label(self.ring),
                bias,
                rule: file.rule(pc.wrapping_sub(bias), is_return),
            },
            Some(Code::Jumps) if !is_return && self.has_jump_at(pc) != Some(false) => {
                Location::Jump
            }
            _ => Location::Unknown,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn anonymous(start: usize, bytes: usize) -> Map {
        Map {
            start: start as u64,
            end: (start + bytes) as u64,
            ..Map::default()
        }
    }

    #[test]
    fn the_code_is_known_though_the_sampled_thread_has_ended() {
        let (ended, files) = (u32::MAX, &mut CodeFiles::new(None));
        let space = AddressSpace::read((std::process::id(), ended), files);
        assert!(space.is_known(anonymous as *const () as usize));
        assert!(AddressSpace::read((ended, ended), files).is_stale);
    }

    #[test]
    fn a_mapping_replaces_only_what_it_covers() {
        let (mut space, page) = (AddressSpace::default(), os::page_size());
        space.map(&anonymous(page, page), None);
        space.map(&anonymous(page + 16, 16), None);
        let known = [
            page - 1,
            page + 15,
            page + 16,
            page + 31,
            page + 32,
            2 * page,
        ];
        let known = known.map(|address| space.is_known(address));
        assert_eq!(known, [false, true, false, false, true, false]);
    }
}
