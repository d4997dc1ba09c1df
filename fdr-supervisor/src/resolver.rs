//! What a snapshot asks of its supervisor.

use fdr_format::extension::Frame;
use fdr_ring::snapshot::{CodeName, Resolver, UnfinishedWait};

use crate::names::Names;
use crate::open_waits;

impl Resolver for Names<'_> {
    fn function(&self, id: u32) -> Option<String> {
        self.function_name(id)
    }

    fn code(&self, frame: Frame) -> Option<CodeName> {
        self.code_name(frame)
    }

    fn inspect(&self, waits: &mut [UnfinishedWait], pause: &dyn Fn()) {
        open_waits::inspect(self.ring, self, waits, pause);
    }
}
