//! Reads a live process: its memory, its threads' system calls and their stacks.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use fdr_format::extension::Frame;
use fdr_ring::snapshot::WaitState;
use fdr_ring::{Caller, OpenWait, Ring};
use fdr_unwind::{Location, Memory, Modules, Registers};

use crate::cpu_sampler::{AddressSpace, CodeFiles};
use crate::procfs::{self, Region, RingIdentity};

/// Memory has one protection over at least this many bytes.
const PAGE: usize = 4096;
/// The wrapper, libc and a signal handler take no more of the stack below a wait's caller.
const MAX_CALLEE_BYTES: u64 = 64 << 10;

/// The system call in which a thread sleeps.
#[derive(Clone, Copy)]
pub struct BlockedCall {
    number: i64,
    arguments: [u64; 3],
    sp: u64,
}

impl BlockedCall {
    /// The address and the expected value, if it is a futex's.
    pub fn futex(self) -> Option<(u64, u32)> {
        let [address, _, value] = self.arguments;
        let calls = [libc::SYS_futex, libc::SYS_restart_syscall];
        calls
            .contains(&(self.number as _))
            .then_some((address, value as u32))
    }
}

/// A thread's stack.
pub struct Stack {
    pub frames: Vec<Frame>,
    pub is_cut: bool,
    /// The address in the process of each frame's instruction.
    pub code: Vec<u64>,
    /// The part that is in use.
    pub extent: Range<u64>,
}

pub struct Process {
    pub pid: u32,
    /// `None` if the kernel lets us see its maps, and no more.
    memory: Option<File>,
    maps: Vec<Region>,
    space: AddressSpace,
}

impl Process {
    /// `None` unless it maps the ring.
    pub fn open(pid: u32, identity: RingIdentity, files: &mut CodeFiles) -> Option<Self> {
        // Before the check, since the file stays with this program, whatever an `exec` brings.
        let thread = procfs::live_thread(pid);
        let memory = File::open(format!("/proc/{thread}/mem")).ok();
        let maps = procfs::maps(pid).ok().filter(|it| identity.is_among(it))?;
        Some(Self {
            pid,
            space: AddressSpace::of(thread, &maps, files),
            memory,
            maps,
        })
    }

    pub fn is_musl(&self) -> bool {
        let is_musl = |name: &str| name.starts_with("ld-musl") || name == "libc.so";
        (self.maps.iter()).any(|it| it.path.rsplit('/').next().is_some_and(is_musl))
    }

    /// Whether other processes may have the memory at `address` too.
    pub fn is_shared(&self, address: u64) -> bool {
        let mut shared = self.maps.iter().filter(|it| it.rights.ends_with('s'));
        shared.any(|it| it.addresses.contains(&address))
    }

    /// Up to so many `bytes` before `end`, within one mapping and from a whole word on.
    pub fn mapped_below(&self, end: u64, bytes: u64) -> Option<Range<u64>> {
        let region = self
            .maps
            .iter()
            .find(|it| it.addresses.contains(&end.wrapping_sub(1)))?;
        Some((end.saturating_sub(bytes) & !7).max(region.addresses.start)..end)
    }

    /// As much of `range` as can be read, from its start.
    pub fn bytes(&self, range: Range<u64>) -> Vec<u8> {
        let mut bytes = vec![0; range.end.saturating_sub(range.start) as usize];
        let read = (self.memory.as_ref()).and_then(|it| it.read_at(&mut bytes, range.start).ok());
        bytes.truncate(read.unwrap_or(0));
        bytes
    }

    pub fn read<const N: usize>(&self, address: u64) -> Option<[u8; N]> {
        let mut bytes = [0; N];
        (self.memory.as_ref()?.read_exact_at(&mut bytes, address)).ok()?;
        Some(bytes)
    }

    /// `None` if the thread runs, or the kernel does not tell.
    pub fn blocked_call(&self, tid: u32) -> Option<BlockedCall> {
        let text = procfs::read(&format!("/proc/{}/task/{tid}/syscall", self.pid))?;
        let mut fields = text.split_whitespace();
        let number = fields.next()?.parse().ok()?;
        let words = fields.map(|it| u64::from_str_radix(it.strip_prefix("0x")?, 16).ok());
        let [first, second, third, .., sp, _pc] = words.collect::<Option<Vec<_>>>()?[..] else {
            return None;
        };
        Some(BlockedCall {
            number,
            arguments: [first, second, third],
            sp,
        })
    }

    pub fn state(&self, tid: u32, wait: &OpenWait, blocked: Option<BlockedCall>) -> WaitState {
        let Caller { pc, sp, .. } = wait.caller;
        let is_overwritten = cfg!(target_arch = "x86_64")
            && (self.read(sp.wrapping_sub(8))).is_some_and(|it| u64::from_ne_bytes(it) != pc);
        let lives = || procfs::Stat::of(format_args!("{}/task/{tid}", self.pid)).is_some();
        match blocked {
            _ if is_overwritten => WaitState::Left,
            Some(call) if (1..MAX_CALLEE_BYTES).contains(&sp.wrapping_sub(call.sp)) => {
                WaitState::Blocked
            }
            Some(_) => WaitState::Left,
            None if lives() => WaitState::Alive,
            None => WaitState::Unknown,
        }
    }

    /// The stack from a wait's caller on, up to the first frame that is in no file of code.
    pub fn walk(
        &self,
        ring: &Ring,
        wait: &OpenWait,
        blocked: Option<BlockedCall>,
        depth: usize,
    ) -> Option<Stack> {
        self.memory.as_ref()?;
        let Caller { pc, sp, fp } = wait.caller;
        let mut memory = StackPages {
            process: self,
            page: None,
            highest: sp,
        };
        let mut modules = Visited {
            modules: self.space.modules(ring, self.pid),
            code: Vec::new(),
        };
        let (mut frames, registers) = (Vec::new(), Registers::in_call(pc as _, sp as _, fp as _));
        let add = |id, address| frames.push(Frame::new(id, address as u64));
        let is_whole = fdr_unwind::walk(registers, &mut memory, &mut modules, (0, depth), add);
        let known = frames.iter().take_while(|it| it.module() != 0).count();
        let is_cut = !is_whole || known < frames.len();
        frames.truncate(known);
        (known > 0).then(|| Stack {
            frames,
            is_cut,
            code: modules.code,
            extent: blocked.map_or(sp, |it| it.sp)..memory.highest,
        })
    }
}

/// Notes the addresses that a walk asks about.
struct Visited<M> {
    modules: M,
    code: Vec<u64>,
}

impl<M: Modules> Modules for Visited<M> {
    fn locate(&mut self, pc: usize, is_return: bool) -> Location {
        self.code.push(pc.wrapping_sub(is_return.into()) as u64);
        self.modules.locate(pc, is_return)
    }
}

/// Reads a stack a page at a time.
struct StackPages<'a> {
    process: &'a Process,
    page: Option<(usize, Vec<u8>)>,
    highest: u64,
}

impl Memory for StackPages<'_> {
    fn read(&mut self, address: usize) -> Option<usize> {
        let start = address - address % PAGE;
        if self.page.as_ref().is_none_or(|it| it.0 != start) {
            let range = start as u64..start.saturating_add(PAGE) as u64;
            self.page = Some((start, self.process.bytes(range)));
        }
        let word = self
            .page
            .as_ref()?
            .1
            .get(address - start..)?
            .first_chunk()?;
        self.highest = self.highest.max(address as u64);
        Some(usize::from_ne_bytes(*word))
    }
}
