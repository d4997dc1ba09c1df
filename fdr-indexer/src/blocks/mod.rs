//! Finds the blocks in the bytes of an FDR log, and reads their preambles.
//!
//! [`find_blocks`] gives a [`BlockRef`] for each. It points into a [`BlockStore`], and holds the [`Block`]
//! that the [`BlockIndexer`] made of its preamble.

mod block;
mod block_ref;
mod find;
mod indexer;
mod pread;
mod scan;
mod store;

pub use block::Block;
pub(crate) use block::ThreadKey;
pub(crate) use block_ref::BlockRef;
pub(crate) use find::find_blocks;
pub use indexer::BlockIndexer;
pub(crate) use scan::{Region, Scanner};
pub(crate) use store::{BlockStore, Provenance};
