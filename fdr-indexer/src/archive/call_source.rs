//! Lets one analysis read a [`LogSet`] or an [`Archive`].

use std::borrow::Cow;
use std::sync::{Mutex, PoisonError};

use rayon::prelude::*;

use super::{Archive, Member};
use crate::calls::CallVisitor;
use crate::diagnostics::Error;
use crate::log::Log;
use crate::log_set::LogSet;

/// A log of this size is worth splitting among the cores.
const LARGE_BYTES: u64 = 4 << 20;

/// A [`LogSet`] or an [`Archive`], for an analysis that needs only one log's calls at a time.
pub trait CallSource: Sync {
    /// The common names and clock, and each log's name and threads.
    fn outline(&self) -> &LogSet;

    /// Visits all calls on all cores, in any order, and gathers the results in a few states.
    ///
    /// `begin` wraps a state in a visitor for a part of the log with the given index, and `end` unwraps it.
    fn gather<S, V>(
        &self,
        new_state: impl Fn() -> S + Sync,
        begin: impl Fn(usize, S) -> V + Sync,
        end: impl Fn(V) -> S + Sync,
    ) -> Result<Vec<S>, Error>
    where
        S: Send,
        V: for<'a> CallVisitor<'a> + Send;
}

impl CallSource for LogSet {
    fn outline(&self) -> &LogSet {
        self
    }

    fn gather<S, V>(
        &self,
        new_state: impl Fn() -> S + Sync,
        begin: impl Fn(usize, S) -> V + Sync,
        end: impl Fn(V) -> S + Sync,
    ) -> Result<Vec<S>, Error>
    where
        S: Send,
        V: for<'a> CallVisitor<'a> + Send,
    {
        let visitors = self.fold_calls(|log| begin(log, new_state()))?;
        Ok(visitors.into_iter().map(end).collect())
    }
}

impl CallSource for Archive<'_> {
    fn outline(&self) -> &LogSet {
        &self.outline
    }

    fn gather<S, V>(
        &self,
        new_state: impl Fn() -> S + Sync,
        begin: impl Fn(usize, S) -> V + Sync,
        end: impl Fn(V) -> S + Sync,
    ) -> Result<Vec<S>, Error>
    where
        S: Send,
        V: for<'a> CallVisitor<'a> + Send,
    {
        let before = self.remaining();
        let mut failure = None;
        let is_open = |member: &Member| member.path.is_none() && member.partition.is_empty();
        if before == self.members.len() && self.members.iter().all(is_open) {
            match self.outline.gather(&new_state, &begin, &end) {
                // Reading them one by one shows which log it is.
                Err(error) if self.leaves_out => failure = Some(error),
                result => return result,
            }
        }
        let states = Mutex::new(Vec::new());
        let idle = || states.lock().unwrap_or_else(PoisonError::into_inner);
        let visit = |index: usize, log: &Log| {
            let new_visitor = || {
                let state = idle().pop();
                self.outline
                    .translator(index, begin(index, state.unwrap_or_else(&new_state)))
            };
            let visitors = if log.size() >= LARGE_BYTES {
                log.fold_calls(new_visitor)?
            } else {
                let mut visitor = new_visitor();
                log.call_parts(usize::MAX >> 1)
                    .try_for_each(|part| part?.visit(&mut visitor))?;
                vec![visitor]
            };
            let ended = Vec::from_iter(
                visitors
                    .into_iter()
                    .map(|translator| end(translator.visitor)),
            );
            idle().extend(ended);
            Ok::<(), Error>(())
        };
        self.read(|logs| {
            let (large, small): (Vec<_>, Vec<_>) =
                logs.iter().partition(|(_, log)| log.size() >= LARGE_BYTES);
            let visit = |(index, log): &(usize, Cow<'_, Log>)| {
                visit(*index, log).or_else(|error| self.leave_out(*index, error))
            };
            large.into_iter().try_for_each(visit)?;
            small.into_par_iter().try_for_each(visit)
        })?;
        if self.remaining() < before {
            return Err(Error::LeftOut);
        }
        failure.map_or(Ok(()), Err)?;
        Ok(std::mem::take(&mut idle()))
    }
}
