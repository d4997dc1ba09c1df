//! Reads the GNU build id from a file's notes.

use object::read::elf::{NoteIterator, ProgramHeader, SectionHeader};
use object::{NativeEndian as NE, ReadRef, elf};

use crate::file::{Elf, FileHeader, Segment};

/// The build id in the note segments of a file or of a loaded module. It allocates nothing.
pub fn build_id<'a>(
    segments: &[Segment],
    contents: impl Fn(&Segment) -> Option<&'a [u8]>,
) -> Option<&'a [u8]> {
    let mut lists = segments.iter().filter(|it| it.p_type(NE) == elf::PT_NOTE);
    lists.find_map(|list| find(NoteIterator::new(NE, list.p_align(NE), contents(list)?).ok()?))
}

fn find(notes: NoteIterator<'_, FileHeader>) -> Option<&[u8]> {
    (notes.map_while(Result::ok))
        .find(|note| note.n_type(NE) == elf::NT_GNU_BUILD_ID && note.name() == elf::ELF_NOTE_GNU)
        .map(|note| note.desc())
}

/// A build id as tools print it.
pub fn hex(build_id: &[u8]) -> String {
    build_id.iter().map(|byte| format!("{byte:02x}")).collect()
}

impl<'d, R: ReadRef<'d>> Elf<'d, R> {
    /// The build id that the file has once it is loaded. Empty if it has none.
    pub fn build_id(&self) -> &'d [u8] {
        build_id(self.segments, |segment| segment.data(NE, self.data).ok()).unwrap_or_default()
    }

    /// The build id of a binary or of a debug file. Empty if it has none.
    ///
    /// Sections come first, because a debug file may keep its binary's program headers without their contents.
    pub fn debug_build_id(&self) -> &'d [u8] {
        if self.sections.is_empty() {
            return self.build_id();
        }
        (self.sections.iter())
            .find_map(|section| find(section.notes(NE, self.data).ok()??))
            .unwrap_or_default()
    }
}
