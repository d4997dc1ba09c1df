//! `fdr_options` of `fdr.h`, in which one copy of the recorder also passes its settings to another.

use std::ffi::{CStr, CString, OsStr, c_char};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;
use std::{mem, ptr, slice};

use fdr_ring::Settings;
use fdr_ring::settings::SnapshotSettings;

use super::sampling::RawSampling;
use crate::Error;
use crate::types::sampling::Sampling;

const XRAY_EVENTS: u64 = 1;
const START_PAUSED: u64 = 2;
const NO_CONTROL: u64 = 4;
const OFF_CPU: u64 = 8;
const WAITS: u64 = 16;
const NO_WAITS: u64 = 32;
const NO_OFF_CPU: u64 = 64;
const NO_SAMPLE: u64 = 128;
/// A larger `struct_size` can only come from memory that was never initialised.
const MAX_STRUCT_SIZE: usize = 4096;
/// The size in the first release, whose last field is `choice_file`.
const MIN_STRUCT_SIZE: usize = mem::offset_of!(Options, choice_file) + size_of::<*const c_char>();

/// How to record. It grows only at its end, and zero stands for a field's default.
#[repr(C)]
pub struct Options {
    struct_size: usize,
    size: usize,
    buffer_size: usize,
    names_size: usize,
    ring_file: *const c_char,
    snapshot_at_exit: *const c_char,
    only: *const c_char,
    skip: *const c_char,
    when: *const c_char,
    snapshot_path: *const c_char,
    max_snapshots: u64,
    max_snapshot_bytes: u64,
    min_duration_ns: u64,
    flags: u64,
    samples_size: usize,
    stack_depth: usize,
    sampling: RawSampling,
    disk_budget: u64,
    overhead_percent: f64,
    keep: *const c_char,
    choice_file: *const c_char,
}

impl Options {
    fn zeroed() -> Self {
        // SAFETY: it holds only numbers and pointers.
        unsafe { mem::zeroed() }
    }

    /// Calls `work` with `settings` as options, whose strings last only for the call.
    pub(crate) fn with<T>(settings: &Settings, work: impl FnOnce(&Self) -> T) -> Result<T, Error> {
        let terminated = |bytes: &[u8]| {
            CString::new(bytes).map_err(|cause| refuse(ErrorKind::InvalidInput, cause.to_string()))
        };
        let path = |path: &PathBuf| terminated(path.as_os_str().as_bytes());

        let ring_file = settings.ring_file.as_ref().map(path).transpose()?;

        let (only, skip, when) = (
            lines(&settings.only),
            lines(&settings.skip),
            lines(&settings.rules),
        );
        let [only, skip, when, keep] =
            [only, skip, when, lines(&settings.keep)].map(|text| terminated(text.as_bytes()));
        let (only, skip, when, keep) = (only?, skip?, when?, keep?);

        let choice_file = settings.choice_file.as_ref().map(path).transpose()?;
        let snapshots = &settings.snapshots;
        let snapshot_path = path(&snapshots.path)?;
        Ok(work(&Self {
            struct_size: size_of::<Self>(),
            // Zero would stand for the default.
            size: settings.size.max(1),
            buffer_size: settings.buffer_size.map_or(0, |bytes| bytes.max(1)),
            names_size: settings.names_size.max(1),
            ring_file: ring_file.as_deref().map_or(ptr::null(), CStr::as_ptr),
            only: only.as_ptr(),
            skip: skip.as_ptr(),
            when: when.as_ptr(),
            snapshot_path: snapshot_path.as_ptr(),
            max_snapshots: snapshots.max_count.unwrap_or(0),
            max_snapshot_bytes: if snapshots.max_count == Some(0) {
                1
            } else {
                snapshots.max_bytes.map_or(0, |bytes| bytes.max(1))
            },
            min_duration_ns: settings
                .min_duration
                .as_nanos()
                .try_into()
                .unwrap_or(u64::MAX),

            flags: (u64::from(settings.is_paused) * START_PAUSED)
                | (u64::from(settings.refuses_control) * NO_CONTROL)
                | (u64::from(settings.waits) * WAITS)
                | (u64::from(settings.no_waits) * NO_WAITS)
                | (u64::from(settings.no_off_cpu) * NO_OFF_CPU)
                | (u64::from(settings.no_sample) * NO_SAMPLE)
                | (u64::from(settings.off_cpu) * OFF_CPU),
            samples_size: settings.samples_size.max(1),
            stack_depth: settings
                .stack_depth
                .map_or(0, |frames| unless_zero(frames).unwrap_or(usize::MAX)),
            sampling: settings
                .sampling
                .map(|it| Sampling::from(it).into())
                .unwrap_or_default(),
            disk_budget: snapshots.disk_budget.map_or(0, |bytes| bytes.max(1)),
            overhead_percent: (settings.overhead_percent)
                .map_or(0.0, |it| unless_zero(it).unwrap_or(f64::NAN)),
            keep: keep.as_ptr(),
            choice_file: choice_file.as_deref().map_or(ptr::null(), CStr::as_ptr),
            ..Self::zeroed()
        }))
    }

    /// The settings, and the path for a snapshot at exit.
    ///
    /// # Safety
    /// `options` must be null, or as `fdr.h` describes them.
    pub(crate) unsafe fn read(options: *const Self) -> Result<(Settings, Option<PathBuf>), Error> {
        // SAFETY: a valid `fdr_options` has as many bytes as its first field says.
        let options = unsafe { Self::copy(options) }?;
        let bytes = |text: *const c_char| {
            // SAFETY: each string of `fdr_options` is null or terminated, and this one is not null.
            (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }.to_bytes())
        };
        let path = |text| bytes(text).map(|bytes| PathBuf::from(OsStr::from_bytes(bytes)));

        let defaults = Settings::default();
        let settings = Settings {
            size: unless_zero(options.size).unwrap_or(defaults.size),
            buffer_size: unless_zero(options.buffer_size),
            names_size: unless_zero(options.names_size).unwrap_or(defaults.names_size),
            samples_size: unless_zero(options.samples_size).unwrap_or(defaults.samples_size),
            ring_file: path(options.ring_file),
            snapshots: SnapshotSettings {
                path: path(options.snapshot_path).unwrap_or(defaults.snapshots.path),
                max_count: unless_zero(options.max_snapshots),
                max_bytes: unless_zero(options.max_snapshot_bytes),
                disk_budget: unless_zero(options.disk_budget),
            },
            only: parse_lines(bytes(options.only))?,
            skip: parse_lines(bytes(options.skip))?,
            rules: parse_lines(bytes(options.when))?,
            min_duration: Duration::from_nanos(options.min_duration_ns),
            events: options.flags & XRAY_EVENTS != 0,
            is_paused: options.flags & START_PAUSED != 0,
            refuses_control: options.flags & NO_CONTROL != 0,
            off_cpu: options.flags & OFF_CPU != 0,
            waits: options.flags & WAITS != 0,
            no_waits: options.flags & NO_WAITS != 0,
            no_off_cpu: options.flags & NO_OFF_CPU != 0,
            no_sample: options.flags & NO_SAMPLE != 0,
            overhead_percent: unless_zero(options.overhead_percent),
            keep: parse_lines(bytes(options.keep))?,
            choice_file: path(options.choice_file),
            stack_depth: unless_zero(options.stack_depth),
            sampling: options.sampling.to_option()?.map(Into::into),
            ..defaults
        };
        Ok((settings, path(options.snapshot_at_exit)))
    }

    /// Takes what this release knows of a struct that may be from an earlier or a later one.
    ///
    /// # Safety
    /// `options` must be null, or point to as many bytes as its first field says.
    unsafe fn copy(options: *const Self) -> Result<Self, Error> {
        if options.is_null() {
            return Ok(Self::zeroed());
        }
        // SAFETY: every release's struct starts with its size.
        let size = unsafe { options.cast::<usize>().read() };
        if !(MIN_STRUCT_SIZE..=MAX_STRUCT_SIZE).contains(&size) {
            let why = format!("struct_size is {size}; begin with FDR_OPTIONS_INIT");
            return Err(refuse(ErrorKind::InvalidInput, why));
        }
        let mut known = Self::zeroed();
        // SAFETY: there are `size` bytes, and ours come first.
        let later = unsafe {
            let (ours, later) = slice::from_raw_parts(options.cast::<u8>(), size)
                .split_at(size.min(size_of::<Self>()));
            ptr::copy_nonoverlapping(ours.as_ptr(), (&raw mut known).cast(), ours.len());
            later
        };
        if known.flags
            & !(XRAY_EVENTS
                | START_PAUSED
                | NO_CONTROL
                | WAITS
                | NO_WAITS
                | NO_OFF_CPU
                | NO_SAMPLE
                | OFF_CPU)
            != 0
            || later.iter().any(|&byte| byte != 0)
        {
            let why = "one of them needs a later release of libfdr_runtime";
            return Err(refuse(ErrorKind::ArgumentListTooLong, why.into()));
        }
        Ok(known)
    }
}

fn lines(items: &[impl ToString]) -> String {
    items.iter().map(|item| item.to_string() + "\n").collect()
}

fn unless_zero<T: Default + PartialEq>(value: T) -> Option<T> {
    (value != T::default()).then_some(value)
}

fn parse_lines<T: FromStr<Err = &'static str>>(text: Option<&[u8]>) -> Result<Vec<T>, Error> {
    String::from_utf8_lossy(text.unwrap_or_default())
        .lines()
        .filter(|line| !line.trim().is_empty())
        .map(|line| {
            line.parse()
                .map_err(|why| refuse(ErrorKind::InvalidInput, format!("{line:?}: {why}")))
        })
        .collect()
}

fn refuse(kind: ErrorKind, why: String) -> Error {
    Error::Io {
        action: "use the options",
        cause: io::Error::new(kind, why),
    }
}
