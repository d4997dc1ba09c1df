//! Names the place where a thread stood, in the terms of the program's own source.

use fdr_demangle::shorten;
use fdr_indexer::{Frames, LogSet};
use rustc_hash::{FxHashMap, FxHashSet};

use super::chain::Function;
use super::plumbing;
use crate::frames::{FrameTable, Line};

/// A stack, with the index of its log.
pub(crate) type Stack<'a> = (usize, Frames<'a>);

/// A stack without its plumbing.
#[derive(Clone, Default)]
pub(crate) struct Named {
    /// Ids for [`Names::functions`], outermost first.
    pub path: Vec<u32>,
    /// In the last of them.
    pub line: Option<Line>,
    /// The function of the C library that the last of them called, such as `qsort`.
    pub libc_callee: Option<u32>,
    /// Its innermost frames implement a lock.
    pub is_lock: bool,
    /// They are `parking_lot`'s, where each thread waits on a futex of its own.
    pub is_parked: bool,
    /// They yield the CPU some times before they wait.
    pub yields_first: bool,
}

/// Gives traced functions and those in stacks the same ids.
pub(crate) struct Names<'a> {
    logs: &'a LogSet,
    table: FrameTable,
    system_modules: FxHashSet<(usize, u16)>,
    functions: Vec<Function>,
    /// By qualified name, without parameters.
    ids: FxHashMap<String, u32>,
    stacks: FxHashMap<Stack<'a>, Named>,
    /// Each with whether it is a lambda.
    traced: FxHashMap<u32, Option<(u32, bool)>>,
}

impl<'a> Names<'a> {
    /// `table` must have the frames of all stacks that will be named.
    pub(crate) fn new(logs: &'a LogSet, table: FrameTable) -> Self {
        let system_modules = logs.logs().iter().enumerate().flat_map(|(index, log)| {
            let system = log.modules().filter(|it| plumbing::is_library(&it.path));
            system.map(move |module| (index, module.id))
        });
        Self {
            logs,
            table,
            system_modules: system_modules.collect(),
            functions: Vec::new(),
            ids: FxHashMap::default(),
            stacks: FxHashMap::default(),
            traced: FxHashMap::default(),
        }
    }

    /// By id.
    pub(crate) fn functions(&self) -> &[Function] {
        &self.functions
    }

    pub(crate) fn table(&self) -> &FrameTable {
        &self.table
    }

    fn id(&mut self, qualified: &str, full: &str) -> u32 {
        let qualified = plumbing::without_closure(qualified);
        *self.ids.entry(qualified.into()).or_insert_with(|| {
            self.functions.push(Function::named(full));
            self.functions.len() as u32 - 1
        })
    }

    /// The path of these traced functions, which are outermost first.
    pub(crate) fn traced(&mut self, functions: &[u32]) -> Vec<u32> {
        let (mut path, mut lambda) = (Vec::new(), None);
        for &function in functions {
            if !self.traced.contains_key(&function) {
                let full = self.logs.symbols().name(function);
                let name = shorten(&full, false, false);
                let id = (!plumbing::is_function(&name, &full)).then(|| self.id(&name, &full));
                self.traced
                    .insert(function, id.map(|id| (id, plumbing::is_lambda(&name))));
            }
            // A lambda has the name of the function that it is written in, which may be on another thread. So it is
            // named only if it does the work itself.
            if let Some((id, is_lambda)) = self.traced[&function] {
                lambda = is_lambda.then_some(id);
                path.extend((!is_lambda && !path.contains(&id)).then_some(id));
            }
        }
        path.extend(lambda.filter(|id| !path.contains(id)));
        path
    }

    pub(crate) fn stack(&mut self, stack: Stack<'a>) -> &Named {
        if !self.stacks.contains_key(&stack) {
            let named = self.name(stack);
            self.stacks.insert(stack, named);
        }
        &self.stacks[&stack]
    }

    fn name(&mut self, (log, frames): Stack<'a>) -> Named {
        let sources = frames.iter().flat_map(|frame| {
            let is_system = self.system_modules.contains(&(log, frame.module()));
            let found = self.table.get(log, frame).into_iter();
            let sources = found.flat_map(|found| &found.sources);
            sources.map(move |source| (source, is_system, frame.module()))
        });
        let sources = Vec::from_iter(sources.map(|(source, is_system, module)| {
            let full = self.table.functions().name(source.function).into_owned();
            (full, source.line.clone(), is_system, module)
        }));
        let (mut named, mut is_lock, mut callee) = (Named::default(), None, None);
        let mut awaits_child = None;
        let mut nameless = None;
        for (depth, (full, line, is_system, module)) in sources.into_iter().enumerate() {
            let name = shorten(&full, false, false);
            let file = line.as_ref().map_or("", |line| &line.file);
            let is_plumbing =
                is_system || plumbing::is_function(&name, &full) || plumbing::is_file(file);
            // A lock of the program's own makes its futex call itself, or through one helper.
            if named.path.is_empty() && is_plumbing || depth < 2 {
                is_lock = is_lock.or(plumbing::is_lock(
                    &name,
                    if is_plumbing { file } else { "" },
                ));
                named.yields_first |= plumbing::yields_first(&name, file);
                named.is_parked |= name.contains("parking_lot") || file.contains("/parking_lot");
            }
            if is_plumbing {
                if named.path.is_empty() {
                    if plumbing::awaits_child(&name) {
                        awaits_child = Some(self.id(&name, &full));
                    }
                    callee = is_system.then_some(name);
                }
                continue;
            }
            if named.path.is_empty() {
                named.line = named.line.or(line.filter(|line| line.number > 0));
            }
            // Unrelated threads start in closures of `main`, which would seem to be a function that they share.
            let outer = plumbing::without_closure(&name);
            let is_main = plumbing::without_namespaces(outer) == "main";
            if is_main && outer != name && !named.path.is_empty() {
                continue;
            }
            // The `main` that rustc makes only calls the program's.
            if name == "main" && named.path.last().is_some_and(|&id| self.is_main(id)) {
                continue;
            }
            // Addresses would split one function's time, so they give way to a name in their module.
            let run = nameless.take().filter(|&(other, _)| other == module);
            if plumbing::is_nameless(&full) {
                nameless = run.or(Some((module, named.path.len())));
            } else if let Some((_, length)) = run {
                named.path.truncate(length);
            }
            if plumbing::is_lambda(&name) && !named.path.is_empty() {
                continue;
            }
            // gcc gives an inlined lambda no name but this.
            if name != "operator()" {
                named.path.push(self.id(&name, &full));
            }
        }
        named.path.reverse();
        named.path.extend(awaits_child);
        let mut seen = FxHashSet::default();
        named.path.retain(|&id| seen.insert(id));
        let callee = callee.as_deref().and_then(plumbing::public_name);
        named.libc_callee = callee.map(|name| self.id(name, name));
        named.is_lock = is_lock == Some(true);
        named
    }

    fn is_main(&self, id: u32) -> bool {
        &*self.functions[id as usize].short == "main"
    }

    /// One path from two of the same moment. Traced calls lack untraced functions, and a stack may be cut or lack
    /// inlined ones.
    pub(crate) fn merge(&self, traced: &[u32], stack: &[u32]) -> Vec<u32> {
        let (mut path, mut rest) = (Vec::new(), stack);
        // A traced function that was inlined has no frame, but it did not call `main`.
        if let [main, inner @ ..] = stack
            && self.is_main(*main)
            && !inner.is_empty()
            && !traced.contains(main)
        {
            path.push(*main);
            rest = inner;
        }
        for function in traced {
            if let Some(at) = rest.iter().position(|it| it == function) {
                path.extend(&rest[..=at]);
                rest = &rest[at + 1..];
            } else if !stack.contains(function) {
                path.push(*function);
            }
        }
        path.extend(rest);
        path
    }
}
