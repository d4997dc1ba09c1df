//! Patches a module's sleds as it is loaded. From then on, the supervisor switches them.

mod code;
mod jumps;
mod llvm_stubs;
mod patch_list;

use std::ops::Range;

use fdr_elf::Sled;
use fdr_patch::{Call, Cpu, FunctionPatch, Outcome, Patchable};
use fdr_ring::FunctionFlags;
use fdr_writer::internal::Recorder;

use crate::loader::Image;
use crate::problem::Problem;
use code::Code;
use llvm_stubs::LlvmStubs;
use patch_list::ListEntry;

#[cfg(not(fdr_archive))]
pub use patch_list::before_change_of_identity;

/// The sleds of a loaded module.
pub struct Sleds {
    cpu: Cpu,
    module: Patchable,
    entry: ListEntry,
    llvm: LlvmStubs,
}

/// What is to be on.
#[derive(Clone, Copy, PartialEq)]
enum Wanted {
    Nothing,
    /// Only what LLVM's own runtime has switched on.
    Llvms,
    /// Also the functions that are on at present.
    Present,
    /// Also all that may come on later, since nobody will patch them then. Their flags keep them quiet.
    All,
}

impl Sleds {
    /// `map` is the module's `xray_instr_map`. `before` is what was known of the same file in the same place.
    pub fn new(
        image: &Image,
        map: &[u8],
        first_id: u32,
        events: bool,
        before: Option<Self>,
    ) -> Result<Self, Problem> {
        let (cpu, extent) = (Cpu::NATIVE.ok_or(Problem::OtherCpu)?, image.extent());
        let map = map.as_ptr_range();
        Ok(Self {
            cpu,
            module: Patchable {
                map: [map.start as u64, map.end as u64],
                extent: [extent.start as u64, extent.end as u64],
                first_id,
                events,
                targets: jumps::targets_near(cpu, &extent)?,
            },
            llvm: before.map(|before| before.llvm).unwrap_or_default(),
            entry: ListEntry::new(),
        })
    }

    /// Switches on what is to be recorded, and leaves the module to the supervisor.
    pub fn patch(
        &mut self,
        image: &Image,
        sleds: &[Sled],
        recorder: &Recorder,
    ) -> Result<(), Problem> {
        self.llvm.learn(self.cpu, &mut Code::of(image, 0), sleds);
        let is_offered =
            !self.llvm.is_in_use() && (image.is_executable || patch_list::watch_unloading(image));
        patch_list::announce(recorder);
        if !is_offered {
            return self.change_form(image, sleds, recorder, Wanted::All);
        }
        loop {
            let version = patch_list::version(recorder);
            let is_any_waiting = self
                .functions(sleds, recorder, Wanted::Present)
                .zip(self.functions(sleds, recorder, Wanted::All))
                .any(|((_, now), (_, later))| now.is_on != later.is_on);
            let wanted = match is_any_waiting && !patch_list::can_be_patched(recorder) {
                true => Wanted::All,
                false => Wanted::Present,
            };
            let result = self.apply(image, sleds, recorder, wanted);
            self.entry.0.open(&self.module, version);
            // The supervisor passes over a closed entry.
            if patch_list::version(recorder) == version {
                recorder.ring.head().wake_supervisor();
                return result;
            }
            patch_list::close(self.entry.0);
        }
    }

    /// Leaves the sleds in `bytes` as LLVM's runtime expects them while it `is_changing` them, and then joins in.
    pub fn share(
        &mut self,
        image: &Image,
        recorder: &Recorder,
        bytes: &Range<usize>,
        is_changing: bool,
    ) -> Result<(), Problem> {
        let [start, end] = self.module.map;
        let map = image.constant(start.wrapping_sub(image.bias as u64), end - start);
        let all = map
            .and_then(|map| Sled::read_map(map, start))
            .ok_or(Problem::DamagedMap)?;
        // LLVM's range ends in or just after a sled. Anyone else may keep the pages writable for good.
        let ends_range =
            |sled: &Sled| (1..=32).contains(&(bytes.end as u64).wrapping_sub(sled.address));
        if !all.iter().any(ends_range) {
            return Ok(());
        }
        // The supervisor would not know the two runtimes' sleds apart.
        if self.entry.0.is_open() {
            patch_list::close(self.entry.0);
            self.apply(image, &all, recorder, Wanted::All)?;
        }
        self.llvm.within = Some(bytes.start as u64..bytes.end as u64);
        let result = if is_changing {
            self.change_form(image, &all, recorder, Wanted::Llvms)
        } else {
            self.llvm.learn(self.cpu, &mut Code::of(image, 0), &all);
            self.change_form(image, &all, recorder, Wanted::All)
        };
        self.llvm.within = None;
        result
    }

    /// The instructions of LLVM's sleds and of ours begin at different bytes, so no thread may be in one that changes.
    fn change_form(
        &mut self,
        image: &Image,
        sleds: &[Sled],
        recorder: &Recorder,
        wanted: Wanted,
    ) -> Result<(), Problem> {
        if self.llvm.is_in_use() || self.llvm.within.is_some() {
            self.apply(image, sleds, recorder, Wanted::Nothing)?;
            llvm_stubs::wait_for_threads_to_move_on();
        }
        self.apply(image, sleds, recorder, wanted)
    }

    fn functions<'a>(
        &self,
        sleds: &'a [Sled],
        recorder: &Recorder,
        wanted: Wanted,
    ) -> impl Iterator<Item = (&'a [Sled], FunctionPatch)> + use<'a> {
        let (
            Patchable {
                first_id,
                events,
                targets,
                ..
            },
            flags,
        ) = (self.module, recorder.ring.flags());
        let is_on = move |id| match wanted {
            Wanted::Nothing | Wanted::Llvms => false,
            Wanted::Present => !flags.is_some_and(|flags| flags.is_off(id)),
            Wanted::All => !flags
                .and_then(|flags| flags.get(id))
                .is_some_and(|it| it.has(FunctionFlags::EXCLUDED)),
        };
        let within = self.llvm.within.clone().unwrap_or(0..u64::MAX);
        (Sled::by_function(sleds).zip(first_id..))
            .filter(move |(sleds, _)| sleds.iter().any(|sled| within.contains(&sled.address)))
            .map(move |(sleds, id)| {
                (
                    sleds,
                    FunctionPatch {
                        id,
                        is_on: is_on(id),
                        events,
                        targets,
                    },
                )
            })
    }

    fn apply(
        &mut self,
        image: &Image,
        sleds: &[Sled],
        recorder: &Recorder,
        wanted: Wanted,
    ) -> Result<(), Problem> {
        let count = self
            .functions(sleds, recorder, wanted)
            .filter(|(_, wish)| wish.is_on)
            .count();
        let (functions, cpu) = (self.functions(sleds, recorder, wanted), self.cpu);
        let mut stubs = self.llvm.open(cpu, image.extent(), sleds)?;
        let adjust = |sled: &Sled, ours: Option<Call>| {
            (wanted != Wanted::Nothing).then(|| stubs.combine(sled, ours))?
        };
        let outcome = fdr_patch::apply(cpu, &mut Code::of(image, count), functions, adjust);
        match outcome.map_err(Problem::Protected)? {
            Outcome {
                unknown_functions: count @ 1..,
                ..
            } => Err(Problem::UnknownSleds(count)),
            Outcome {
                unsafe_events: count @ 1..,
                ..
            } => Err(Problem::UnsafeEvents(count)),
            _ if stubs.has_combined => Err(Problem::SharedWithLlvm),
            _ => Ok(()),
        }
    }
}
