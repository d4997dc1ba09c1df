//! The reader, against logs whose right answers come from elsewhere.

mod block_indexer;
#[cfg(target_os = "linux")]
mod changing_files;
mod damage;
mod extensions;
mod filters;
mod format_samples;
mod generated;
mod llvm_logs;
mod random_records;
mod side_blocks;
mod support;
mod switched_off;
