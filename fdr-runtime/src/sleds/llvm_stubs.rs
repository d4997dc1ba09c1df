//! Sleds that LLVM's own runtime has switched on too. Each goes to a stub, which calls that and then us.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::{Duration, Instant};

use fdr_elf::{Kind, Sled};
use fdr_patch::{Call, Cpu, MAX_SLED_BYTES, Memory, STUB_BYTES};
use fdr_ring::os;

use crate::arch;
use crate::memory::{self, CODE, Writable};
use crate::problem::Problem;

/// The sleds of a module that LLVM's runtime uses too. It is dropped only after the module has been unloaded.
#[derive(Default)]
pub struct LlvmStubs {
    /// Room for a stub for each sled, from the first need on.
    stubs: Option<Range<usize>>,
    /// What LLVM has made of each sled that it has switched on, by the sled's address.
    theirs: BTreeMap<u64, Call>,
    /// By kind, what the compiler made the event sleds call. LLVM only switches them, and expects to find that there.
    event_targets: [Option<u64>; Kind::ALL.len()],
    /// The addresses that LLVM is changing, while it does.
    pub within: Option<Range<u64>>,
}

/// A [`LlvmStubs`] whose stubs can be written.
pub struct Open<'a> {
    shared: &'a LlvmStubs,
    cpu: Cpu,
    sleds: &'a [Sled],
    _writable: Option<Writable>,
    pub has_combined: bool,
}

impl LlvmStubs {
    pub fn is_in_use(&self) -> bool {
        !self.theirs.is_empty()
    }

    /// Finds out which sleds LLVM has switched on.
    pub fn learn(&mut self, cpu: Cpu, memory: &mut impl Memory, sleds: &[Sled]) {
        for &Sled { address, kind, .. } in sleds {
            let code = &mut [0; MAX_SLED_BYTES][..cpu.sled_bytes(kind)];
            let Some(present) = memory
                .read(address, code)
                .then(|| cpu.read(code, address, kind))
                .flatten()
            else {
                continue;
            };
            // The first of its kind that is seen here is as the compiler made it.
            let compiled = (kind.is_event()).then(|| {
                *self.event_targets[kind as usize].get_or_insert(cpu.target(code, address, kind))
            });
            match present {
                Some(call) if call.is_llvm_form => {
                    let target = compiled.unwrap_or(call.target);
                    self.theirs.insert(address, Call { target, ..call });
                }
                Some(call)
                    if self
                        .stubs
                        .as_ref()
                        .is_some_and(|it| it.contains(&(call.target as usize))) => {}
                _ => _ = self.theirs.remove(&address),
            }
        }
    }

    pub fn open<'a>(
        &'a mut self,
        cpu: Cpu,
        module: Range<usize>,
        sleds: &'a [Sled],
    ) -> Result<Open<'a>, Problem> {
        if self.is_in_use() && self.stubs.is_none() {
            let stubs = memory::map_near(&module, sleds.len() * STUB_BYTES, cpu.reach());
            self.stubs = Some(stubs.ok_or(Problem::NoRoomNearby)?);
        }
        // SAFETY: the stubs are code.
        let writable = (self.stubs.clone()).map(|stubs| unsafe { Writable::new(stubs, CODE) });
        Ok(Open {
            shared: self,
            cpu,
            sleds,
            _writable: writable.transpose().map_err(Problem::Protected)?,
            has_combined: false,
        })
    }
}

impl Drop for LlvmStubs {
    fn drop(&mut self) {
        if let Some(stubs) = &self.stubs {
            // SAFETY: the sleds that led here are gone.
            unsafe { memory::unmap(stubs.start, stubs.len()) };
        }
    }
}

impl Open<'_> {
    /// What one of the sleds must call to do `ours`, and whatever LLVM has asked of it.
    #[inline]
    pub fn combine(&mut self, sled: &Sled, ours: Option<Call>) -> Option<Call> {
        let theirs = self.shared.theirs.get(&sled.address).copied();
        let (Some(theirs), Some(ours), Some(stubs)) = (theirs, ours, &self.shared.stubs) else {
            return theirs.or(ours);
        };
        let stub = stubs.start + self.sleds.element_offset(sled)? * STUB_BYTES;
        let code = self.cpu.stub(stub as u64, sled.kind, theirs, ours.target);
        // SAFETY: the stub is in the writable mapping. Only this sled leads to it, and that has been switched off.
        unsafe { *(stub as *mut _) = code };
        arch::publish(&(stub..stub + STUB_BYTES));
        self.has_combined = true;
        Some(Call {
            target: stub as u64,
            ..ours
        })
    }
}

/// Returns once each other thread has been seen asleep or has run for a while, and so has left any sled that is off.
pub fn wait_for_threads_to_move_on() {
    const ENOUGH_NANOSECONDS: u64 = 100_000;
    const TIMEOUT: Duration = Duration::from_secs(1);
    // The kernel's name for a thread's CPU clock.
    let cpu_time = |tid: i32| os::nanoseconds(!tid << 3 | 0b110);
    let is_running = |tid: i32| {
        let status = std::fs::read(format!("/proc/self/task/{tid}/stat")).unwrap_or_default();
        status
            .rsplit(|&byte| byte == b')')
            .next()
            .and_then(|rest| rest.get(1))
            == Some(&b'R')
    };
    let tasks = std::fs::read_dir("/proc/self/task")
        .into_iter()
        .flatten()
        .flatten();
    let tids = tasks.filter_map(|task| task.file_name().to_str()?.parse().ok());
    let mut others: Vec<_> = (tids.filter(|&tid| tid != os::tid()))
        .map(|tid| (tid, cpu_time(tid)))
        .collect();
    let start = Instant::now();
    while !others.is_empty() && start.elapsed() < TIMEOUT {
        os::pause();
        others.retain(|&(tid, before)| {
            cpu_time(tid) < before + ENOUGH_NANOSECONDS && is_running(tid)
        });
    }
}
