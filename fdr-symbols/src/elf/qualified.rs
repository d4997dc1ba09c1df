//! Full names for the C++ functions that DWARF names only by their last part.
//!
//! gcc gives no mangled name to a lambda, or to an inlined function that is local to its file. By their
//! own names, all lambdas would be one function, `operator()`.

use addr2line::gimli::{self, AttributeValue, DwAt, EndianSlice, LittleEndian, UnitOffset};
use rustc_hash::FxHashMap;

use crate::Symbol;

type Bytes<'a> = EndianSlice<'a, LittleEndian>;
pub(super) type Unit<'u, 'a> = gimli::UnitRef<'u, Bytes<'a>>;
type Entry<'a> = gimli::DebuggingInformationEntry<Bytes<'a>>;

/// The references of a damaged file may form a cycle.
pub(super) const MAX_STEPS: usize = 64;

#[derive(Clone, Copy, Default)]
struct Node {
    parent: Option<UnitOffset>,
    /// For a type without a name, its number among those of its parent.
    number: u32,
}

/// How the namespaces, types and functions of a unit are nested.
type ScopeTree = FxHashMap<UnitOffset, Node>;

/// The scope trees of the units seen so far, by where each begins.
#[derive(Default)]
pub(super) struct ScopeTrees(FxHashMap<gimli::UnitSectionOffset, ScopeTree>);

impl ScopeTrees {
    /// The name of the function at `offset` with the scopes around it, if it is declared in this unit.
    pub(super) fn name(&mut self, unit: Unit<'_, '_>, mut offset: UnitOffset) -> Option<String> {
        let scope_tree = self
            .0
            .entry(unit.header.offset())
            .or_insert_with(|| scope_tree(unit));
        let mut parts = Vec::new();
        for _ in 0..MAX_STEPS {
            let entry = unit.entry(offset).ok()?;
            if let Some(mangled) = text(unit, &entry, gimli::DW_AT_linkage_name) {
                parts.push(Symbol::new(mangled).name().to_owned());
                break;
            }
            let origin = entry.attr_value(gimli::DW_AT_abstract_origin);
            match origin.or_else(|| entry.attr_value(gimli::DW_AT_specification)) {
                Some(AttributeValue::UnitRef(origin)) => offset = origin,
                Some(_) => return None,
                None => {
                    let node = scope_tree.get(&offset)?;
                    parts.push(match text(unit, &entry, gimli::DW_AT_name) {
                        Some(name) => name,
                        None if node.number == 0 => "(anonymous namespace)".into(),
                        None => format!("{{unnamed#{}}}", node.number),
                    });
                    let Some(parent) = node.parent else { break };
                    offset = parent;
                }
            }
        }
        parts.reverse();
        (!parts.is_empty()).then(|| parts.join("::"))
    }
}

/// Whether a function of this language has scopes that its plain name lacks.
pub(super) fn is_cpp(language: gimli::DwLang) -> bool {
    let name = language.static_string();
    name.is_some_and(|name| name.starts_with("DW_LANG_C_plus_plus"))
}

fn text<'a>(unit: Unit<'_, 'a>, entry: &Entry<'a>, attribute: DwAt) -> Option<String> {
    let bytes = unit.attr_string(entry.attr_value(attribute)?).ok()?;
    Some(bytes.to_string_lossy().into_owned())
}

fn scope_tree(unit: Unit<'_, '_>) -> ScopeTree {
    let (mut scope_tree, mut entries) = (ScopeTree::default(), unit.entries());
    let mut around: Vec<(isize, UnitOffset)> = Vec::new();
    let mut unnamed = FxHashMap::<Option<UnitOffset>, u32>::default();
    while let Ok(Some(entry)) = entries.next_dfs() {
        while around
            .pop_if(|(depth, _)| *depth >= entry.depth())
            .is_some()
        {}
        let is_type = match entry.tag() {
            gimli::DW_TAG_structure_type | gimli::DW_TAG_class_type | gimli::DW_TAG_union_type => {
                true
            }
            gimli::DW_TAG_namespace | gimli::DW_TAG_subprogram => false,
            _ => continue,
        };
        let parent = around.last().map(|&(_, offset)| offset);
        let mut node = Node { parent, number: 0 };
        if is_type && entry.attr(gimli::DW_AT_name).is_none() {
            let so_far = unnamed.entry(parent).or_default();
            *so_far += 1;
            node.number = *so_far;
        }
        scope_tree.insert(entry.offset(), node);
        around.push((entry.depth(), entry.offset()));
    }
    scope_tree
}
