//! The backend of [`crate::snapshot`] and [`crate::snapshot_to`].

use std::io::Write;
use std::path::Path;

use crate::allocation_sampler::unsampled;
use crate::{Error, abi, control};

pub fn snapshot(path: &Path, reason: &str) -> Result<(), Error> {
    unsampled(|| match abi::primary() {
        Some(primary) => primary
            .forward_snapshot(path, reason)?
            .map_err(|cause| Error::File {
                action: "write the log",
                path: path.into(),
                cause,
            }),
        None => control::snapshot(path, reason),
    })
}

pub fn snapshot_to(out: &mut dyn Write, reason: &str) -> Result<(), Error> {
    unsampled(|| match abi::primary() {
        Some(primary) => primary
            .forward_snapshot_to(out, reason)?
            .map_err(|cause| Error::Io {
                action: "write the log",
                cause,
            }),
        None => control::snapshot_to(out, reason),
    })
}
