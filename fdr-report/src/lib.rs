//! Internal: the questions that `fdr` and its Python package ask of logs, and the answers.
//!
//! An [`input::Input`] opens logs, names their functions and cuts them. Each query has a module, in which a
//! `Query` runs on such logs and gives a result that serializes as the command's JSON. Warnings and notes
//! collect in [`Diagnostics`]. Nothing here parses a flag or prints, but messages do name the flags.
//!
//! ```no_run
//! use fdr_report::input::Input;
//! use fdr_report::{Diagnostics, explain};
//!
//! let (input, mut diagnostics) = (Input::default(), Diagnostics::default());
//! let logs = input.open(&["run.fdr".into()], explain::READS.into(), &(), &mut diagnostics)?;
//! let query = explain::Query {
//!     function: Some("handle_request".into()),
//!     ..Default::default()
//! };
//! let answer = query.run(&logs, &input, &mut diagnostics)?;
//! println!("{}", serde_json::to_string(&diagnostics.appended_to(&answer))?);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![forbid(unsafe_code)]

pub mod account;
pub mod call_list;
mod diagnostics;
pub mod diff;
mod error;
pub mod explain;
pub mod graph;
pub mod index;
pub mod input;
mod json;
pub mod page;
pub mod partial;
pub mod paths;
pub mod phases;
pub mod slowest;
pub mod stack;
pub mod table;
pub mod text;
pub mod tree;

pub use diagnostics::Diagnostics;
pub use error::{Error, Result, Usage};
