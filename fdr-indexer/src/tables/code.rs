//! What a log says about the code in its stacks: modules, and the names of addresses.

use std::collections::BTreeMap;

use fdr_format::Extension;
use fdr_format::extension::Frame;

/// An executable or a shared library that stacks refer to.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Module {
    /// What [`Frame::module`] gives.
    pub id: u16,
    /// Empty if it has none.
    pub build_id: Vec<u8>,
    /// Where it was on the machine that recorded it.
    pub path: std::path::PathBuf,
}

/// A symbol that covers an address of some stack.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CodeName {
    /// Its first address.
    pub start: Frame,
    /// How many bytes it covers.
    pub size: u64,
    /// Perhaps mangled.
    pub name: String,
}

#[derive(Clone, Default)]
pub(crate) struct CodeTable {
    modules: BTreeMap<u16, Module>,
    names: BTreeMap<Frame, CodeName>,
}

impl CodeTable {
    pub(crate) fn add(&mut self, extension: Extension<'_>) {
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        match extension {
            Extension::Module { id, build_id, path } => {
                let (build_id, path) = (build_id.to_vec(), text(path).into());
                self.modules.insert(id, Module { id, build_id, path });
            }
            Extension::CodeName { start, size, name } => {
                let name = text(name);
                self.names.insert(start, CodeName { start, size, name });
            }
            _ => {}
        }
    }

    pub(crate) fn modules(&self) -> impl ExactSizeIterator<Item = &Module> {
        self.modules.values()
    }

    pub(crate) fn name(&self, frame: Frame) -> Option<&CodeName> {
        let (start, name) = self.names.range(..=frame).next_back()?;
        let covers = start.module() == frame.module()
            && frame.address() - start.address() < name.size.max(1);
        covers.then_some(name)
    }

    pub(crate) fn extensions(&self) -> impl Iterator<Item = Extension<'_>> {
        let modules = self.modules.values().map(|module| Extension::Module {
            id: module.id,
            build_id: &module.build_id,
            path: module.path.as_os_str().as_encoded_bytes(),
        });
        modules.chain(self.names.values().map(|name| Extension::CodeName {
            start: name.start,
            size: name.size,
            name: name.name.as_bytes(),
        }))
    }
}
