//! Pages of jumps near a module, for trampolines that are out of reach of its sleds' calls.

use std::ops::Range;
use std::sync::Mutex;

use fdr_elf::Kind;
use fdr_patch::{Cpu, JUMP_BYTES};
use fdr_writer::internal::{notice_jump_page, trampolines};

use crate::problem::Problem;
use crate::{arch, memory};

/// The pages of jumps. Modules share them, and they are never unmapped.
static PAGES: Mutex<Vec<usize>> = Mutex::new(Vec::new());

/// What a sled of each kind calls: the trampolines themselves if `module` reaches them, or else a page of jumps near it.
pub fn targets_near(cpu: Cpu, module: &Range<usize>) -> Result<[u64; 6], Problem> {
    let reaches = |target: &usize| {
        [module.start, module.end]
            .iter()
            .all(|end| end.abs_diff(*target) < cpu.reach())
    };
    let trampolines = trampolines();
    if trampolines.iter().all(reaches) {
        return Ok(trampolines.map(|address| address as u64));
    }
    let mut pages = PAGES.try_lock().or(Err(Problem::NoRoomNearby))?;
    let page = match pages.iter().copied().find(reaches) {
        Some(page) => page,
        None => {
            let page = new_page(cpu, module, trampolines)?;
            notice_jump_page(page);
            pages.push(page);
            page
        }
    };
    Ok(Kind::ALL.map(|kind| (page + kind as usize * JUMP_BYTES) as u64))
}

fn new_page(cpu: Cpu, module: &Range<usize>, trampolines: [usize; 6]) -> Result<usize, Problem> {
    let jumps = Kind::ALL.map(|kind| cpu.jump(kind, trampolines[kind as usize] as u64));
    let page =
        memory::map_near(module, size_of_val(&jumps), cpu.reach()).ok_or(Problem::NoRoomNearby)?;
    // SAFETY: the page is new, writable and large enough, and nothing writes to it again.
    unsafe {
        std::ptr::write(page.start as *mut _, jumps);
        memory::protect(&page, memory::CODE).map_err(Problem::Protected)?;
    }
    arch::publish(&(page.start..page.start + size_of_val(&jumps)));
    Ok(page.start)
}
