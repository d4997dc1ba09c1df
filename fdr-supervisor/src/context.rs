//! What every part of a supervisor works with.

use fdr_ring::Ring;
use fdr_ring::clock::Clock;

use crate::load::Load;
use crate::names::Names;
use crate::namespaces::Namespaces;
use crate::threads::Host;

/// A ring, and what every part of its supervisor needs with it.
#[derive(Clone, Copy)]
pub struct Context {
    pub ring: Ring<'static>,
    pub clock: Clock,
    pub names: &'static Names<'static>,
    pub host: Host,
    pub load: &'static Load,
}

impl Context {
    pub(crate) fn namespaces(self) -> Namespaces<'static> {
        Namespaces::new(self.ring, self.names.identity())
    }
}
