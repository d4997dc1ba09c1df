//! The part of YAML that XRay's logs and maps use.

mod kind;
mod limit;
mod reader;
mod scalar;

pub use kind::{MAP_KEYS, YamlKind};
pub use reader::YamlReader;
pub use scalar::{Scalar, YamlError};
