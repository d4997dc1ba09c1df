//! Finds where DWARF says that a function is defined.

use std::path::{Component, PathBuf};

use addr2line::gimli::{self, AttributeValue, UnitOffset};

use super::qualified::{MAX_STEPS, Unit};

/// The file and line of the function at `offset`, which may be an inlined or out-of-line copy.
/// An entry inherits what it leaves out from the one that it refers to.
pub(super) fn find(unit: Unit<'_, '_>, mut offset: UnitOffset) -> Option<(String, u32)> {
    let mut line = None;
    for _ in 0..MAX_STEPS {
        let entry = unit.entry(offset).ok()?;
        line = line.or_else(|| entry.attr_value(gimli::DW_AT_decl_line)?.udata_value());
        if let Some(AttributeValue::FileIndex(file)) = entry.attr_value(gimli::DW_AT_decl_file) {
            let line = line.and_then(|line| u32::try_from(line).ok());
            return Some((path(unit, file)?, line.unwrap_or(0)));
        }
        let origin = entry.attr_value(gimli::DW_AT_abstract_origin);
        match origin.or_else(|| entry.attr_value(gimli::DW_AT_specification))? {
            AttributeValue::UnitRef(origin) => offset = origin,
            _ => return None,
        }
    }
    None
}

/// Without `..`, since units reach one header by different paths.
fn path(unit: Unit<'_, '_>, index: u64) -> Option<String> {
    let header = unit.line_program.as_ref()?.header();
    let file = header.file(index)?;
    let mut whole = PathBuf::from_iter(unit.comp_dir.map(|it| it.to_string_lossy().into_owned()));
    // Folder 0 is that of the compilation.
    let folder = file
        .directory(header)
        .filter(|_| file.directory_index() != 0);
    for part in folder.into_iter().chain([file.path_name()]) {
        whole.push(&*unit.attr_string(part).ok()?.to_string_lossy());
    }
    let mut path = PathBuf::new();
    for part in whole.components() {
        if part == Component::ParentDir && path.file_name().is_some() {
            path.pop();
        } else {
            path.push(part);
        }
    }
    path.into_os_string().into_string().ok()
}
