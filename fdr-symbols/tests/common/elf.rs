//! Builds small ELF files, field by field.

pub const X86_64: u16 = 62;
pub const AARCH64: u16 = 183;
pub const MAP_ADDRESS: u64 = 0x9000;

const PROGBITS: u32 = 1;
const SYMTAB: u32 = 2;
const STRTAB: u32 = 3;
const RELA: u32 = 4;
const NOTE: u32 = 7;
const DYNSYM: u32 = 11;
const ALLOC: u64 = 2;

#[derive(Default)]
pub struct Binary {
    pub machine: u16,
    pub map: Vec<u8>,
    /// A multiple of four bytes.
    pub build_id: &'static [u8],
    /// Name, address and size.
    pub symbols: Vec<(&'static str, u64, u64)>,
    pub exported: Vec<(&'static str, u64, u64)>,
    /// Place, type, exported symbol (from 1) and addend.
    pub relocations: Vec<[u64; 4]>,
}

impl Binary {
    pub fn new(machine: u16) -> Self {
        Self {
            machine,
            ..Self::default()
        }
    }

    pub fn sled(&mut self, address: u64, function: u64, kind: u8, version: u8) {
        for target in [address, function] {
            let place = MAP_ADDRESS + self.map.len() as u64;
            let base = if version >= 2 { place } else { 0 };
            self.map.extend(target.wrapping_sub(base).to_le_bytes());
        }
        self.map.extend([kind, 1, version]);
        self.map.extend([0; 13]);
    }

    pub fn build(&self) -> Vec<u8> {
        let mut strings = vec![0];
        let mut string = |text: &str| {
            let at = strings.len() as u32;
            strings.extend(text.bytes().chain([0]));
            at
        };
        let [symbols, exported] = [&self.symbols, &self.exported].map(|functions| {
            let mut table = vec![0; 24];
            for &(name, address, size) in functions {
                table.extend(string(name).to_le_bytes());
                // A global function in section 4.
                table.extend([0x12, 0, 4, 0]);
                table.extend([address, size].map(u64::to_le_bytes).concat());
            }
            table
        });
        let relocations = self
            .relocations
            .iter()
            .flat_map(|&[place, kind, symbol, addend]| {
                [place, symbol << 32 | kind, addend]
                    .map(u64::to_le_bytes)
                    .concat()
            });
        // Name, type, linked section and content.
        let mut sections = vec![
            (string(".strtab"), STRTAB, 0u32, Vec::new()),
            (string(".dynsym"), DYNSYM, 1, exported),
            (string(".rela.dyn"), RELA, 2, relocations.collect()),
        ];
        if !self.map.is_empty() {
            sections.push((string("xray_instr_map"), PROGBITS, 0, self.map.clone()));
        }
        if !self.build_id.is_empty() {
            // The sizes of the name and the id, and the type NT_GNU_BUILD_ID.
            let head = [4, self.build_id.len() as u32, 3].map(u32::to_le_bytes);
            let note = [head.as_flattened(), b"GNU\0", self.build_id].concat();
            sections.push((string(".note.gnu.build-id"), NOTE, 0, note));
        }
        if !self.symbols.is_empty() {
            sections.push((string(".symtab"), SYMTAB, 1, symbols));
        }
        sections[0].3 = strings;

        let mut file = b"\x7fELF\x02\x01\x01".to_vec();
        file.resize(16, 0);
        file.extend([3, self.machine, 1, 0].map(u16::to_le_bytes).concat());
        file.extend([0, 0, 64].map(u64::to_le_bytes).concat());
        let count = sections.len() as u16 + 1;
        file.extend(
            [0, 0, 64, 0, 0, 64, count, 1]
                .map(u16::to_le_bytes)
                .concat(),
        );
        file.extend([0; 64]);
        let mut offset = 64 + 64 * u64::from(count);
        for (name, kind, link, content) in &sections {
            let size = content.len() as u64;
            file.extend([*name, *kind].map(u32::to_le_bytes).concat());
            file.extend(
                [ALLOC, MAP_ADDRESS, offset, size]
                    .map(u64::to_le_bytes)
                    .concat(),
            );
            file.extend([u64::from(*link), 1, 24].map(u64::to_le_bytes).concat());
            offset += size.next_multiple_of(8);
        }
        for (.., content) in sections {
            file.extend(content);
            file.resize(file.len().next_multiple_of(8), 0);
        }
        file
    }
}
