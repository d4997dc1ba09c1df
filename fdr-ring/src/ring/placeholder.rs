//! Frames for CPU time whose stack is unknown. They are the addresses of a made-up module.

use fdr_format::extension::Frame;

use super::{Labels, Ring};

/// The numbers are the addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placeholder {
    /// What a thread used between its last sample and its end.
    AfterLastSample = 1,
    /// Time in the kernel, where samples take privilege.
    Kernel = 2,
    /// Time whose samples the kernel dropped or throttled.
    LostSamples = 3,
}

impl Placeholder {
    /// The path of their module.
    pub const MODULE: &[u8] = b"[fdr]";

    /// It is async-signal-safe.
    pub fn frame(self, ring: &Ring) -> Frame {
        let label = ring.label(Labels::Code, &[Self::MODULE, b"", b""]);
        Frame::new(label.unwrap_or(0), self as u64)
    }

    /// The name of the placeholder at an address of [`Self::MODULE`].
    pub fn name_at(address: u64) -> Option<&'static str> {
        let names = [
            (Self::AfterLastSample, "time_after_last_sample"),
            (Self::Kernel, "time_in_kernel"),
            (Self::LostSamples, "time_of_lost_samples"),
        ];
        let found = names.into_iter().find(|&(it, _)| it as u64 == address);
        found.map(|(_, name)| name)
    }
}
