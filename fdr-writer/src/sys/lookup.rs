//! Finds the symbols that loaded modules export, in their hash tables.
//!
//! `dlsym` will not do: it clears a pending `dlerror`, may call the program's `malloc`, and before glibc 2.34 is
//! missing from a program without libdl. Unlike it, this also sees the modules that were loaded with `RTLD_LOCAL`.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ops::Range;
use std::{iter, mem, slice};

use object::{NativeEndian as NE, elf};

#[cfg(target_pointer_width = "32")]
use {elf::Sym32 as Symbol, libc::Elf32_Ehdr as FileHeader, libc::Elf32_Phdr as Segment};
#[cfg(target_pointer_width = "64")]
use {elf::Sym64 as Symbol, libc::Elf64_Ehdr as FileHeader, libc::Elf64_Phdr as Segment};

/// An entry of a dynamic section: a tag and a value.
pub type Dynamic = [usize; 2];

const DT_PLTRELSZ: usize = 2;
const DT_HASH: usize = 4;
const DT_STRTAB: usize = 5;
const DT_SYMTAB: usize = 6;
const DT_RELA: usize = 7;
const DT_RELASZ: usize = 8;
const DT_STRSZ: usize = 10;
const DT_JMPREL: usize = 23;
const DT_GNU_HASH: usize = 0x6fff_fef5;
const DT_VERSYM: usize = 0x6fff_fff0;
const DT_RELACOUNT: usize = 0x6fff_fff9;
const DT_FLAGS_1: usize = 0x6fff_fffb;
const DT_VERDEF: usize = 0x6fff_fffc;
const DT_VERNEED: usize = 0x6fff_fffe;
const DF_1_NODELETE: usize = 8;
/// Marks every version of a symbol but the default one.
const VERSYM_HIDDEN: u16 = 0x8000;

/// The first definition of `name`, in the order in which the modules were loaded.
///
/// It takes the loader's lock, except for the kernel's own names: `__vdso_*`, or `__kernel_*` on AArch64.
pub fn find(name: &CStr) -> Option<usize> {
    let is_kernels = |prefix: &[u8]| name.to_bytes().starts_with(prefix);
    if is_kernels(b"__vdso_") || is_kernels(b"__kernel_") {
        return vdso()?.symbols()?.find(name);
    }
    find_map(|module| module.symbols()?.find(name))
}

/// The first definition of `name` after the module that holds this code. It takes the loader's lock.
pub fn find_next(name: &CStr) -> Option<usize> {
    let mut is_past = false;
    find_map(|module| {
        if is_past {
            return module.symbols()?.find(name);
        }
        is_past = module.contains(find_next as *const () as usize);
        None
    })
}

/// A module, while the loader's lock keeps it loaded.
#[derive(Clone, Copy)]
pub struct Module<'a> {
    /// Its path, as the loader found it.
    pub name: &'a CStr,
    /// What the loader adds to each address in its file.
    pub bias: usize,
    /// Its program headers.
    pub segments: &'a [Segment],
}

impl<'a> Module<'a> {
    /// The addresses of its segments of one kind.
    pub fn spans_of(&self, kind: u32) -> impl Iterator<Item = Range<usize>> {
        (self.segments.iter().filter(move |it| it.p_type == kind)).map(|it| self.span(it))
    }

    fn span(&self, segment: &Segment) -> Range<usize> {
        let start = self.bias.wrapping_add(segment.p_vaddr as usize);
        start..start.saturating_add(segment.p_memsz as usize)
    }

    /// Whether `address` is in its data.
    pub fn is_writable(&self, address: usize) -> bool {
        self.segments.iter().any(|it| {
            it.p_type == libc::PT_LOAD
                && it.p_flags & libc::PF_W != 0
                && self.span(it).contains(&address)
        })
    }

    /// Whether one of its segments holds `address`.
    pub fn contains(&self, address: usize) -> bool {
        self.spans_of(libc::PT_LOAD)
            .any(|span| span.contains(&address))
    }

    /// A static executable has none.
    pub fn symbols(&self) -> Option<Symbols<'a>> {
        let dynamic = (self.segments.iter()).find(|segment| segment.p_type == libc::PT_DYNAMIC)?;
        let dynamic = self.bias.wrapping_add(dynamic.p_vaddr as usize) as *const Dynamic;
        // SAFETY: this is the dynamic section of a module that stays loaded for `'a`.
        Some(unsafe { Symbols::new(self.bias, &*dynamic) })
    }
}

/// Shows each module but the vDSO to `visit`, under the loader's lock, until that has an answer.
pub fn find_map<T>(mut visit: impl FnMut(&Module) -> Option<T>) -> Option<T> {
    type Visit<'a> = &'a mut dyn FnMut(&Module) -> bool;
    unsafe extern "C" fn call(
        info: *mut libc::dl_phdr_info,
        _: usize,
        visit: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader passes a valid description, and the pointer that it was given below.
        unsafe {
            let module = Module {
                name: (*info)
                    .dlpi_name
                    .as_ref()
                    .map_or(c"", |name| CStr::from_ptr(name)),
                bias: (*info).dlpi_addr as usize,
                segments: slice::from_raw_parts((*info).dlpi_phdr, (*info).dlpi_phnum.into()),
            };
            (*visit.cast::<Visit>())(&module).into()
        }
    }
    // Its `clock_gettime` and the like set no `errno`, and must not be taken for the C library's.
    let vdso = vdso_address();
    let mut answer = None;
    let mut visit: Visit = &mut |module| {
        if !module.contains(vdso) {
            answer = visit(module);
        }
        answer.is_some()
    };
    // SAFETY: `visit` outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(call), (&raw mut visit).cast()) };
    answer
}

/// How many modules have ever been loaded, and how many unloaded. It takes the loader's lock.
pub fn changes() -> (u64, u64) {
    unsafe extern "C" fn call(
        info: *mut libc::dl_phdr_info,
        _: usize,
        counts: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader passes a valid description, and the pointer that it was given below.
        unsafe { *counts.cast() = ((*info).dlpi_adds, (*info).dlpi_subs) };
        1
    }
    let mut counts = (0u64, 0u64);
    // SAFETY: `counts` outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(call), (&raw mut counts).cast()) };
    counts
}

fn vdso_address() -> usize {
    // SAFETY: getauxval only reads the auxiliary vector. It sets `errno` if the entry is missing.
    unsafe {
        let errno = *libc::__errno_location();
        let address = libc::getauxval(libc::AT_SYSINFO_EHDR) as usize;
        *libc::__errno_location() = errno;
        address
    }
}

fn vdso() -> Option<Module<'static>> {
    let start = vdso_address();
    // SAFETY: the kernel maps a whole ELF file there for the life of the process.
    let segments = unsafe {
        let header = (start as *const FileHeader).as_ref()?;
        let first = (start + header.e_phoff as usize) as *const Segment;
        slice::from_raw_parts(first, header.e_phnum.into())
    };
    let loaded = segments.iter().find(|it| it.p_type == libc::PT_LOAD)?;
    Some(Module {
        name: c"",
        bias: start.wrapping_sub(loaded.p_vaddr as usize),
        segments,
    })
}

/// The dynamic symbols of a loaded module. Its methods neither lock nor allocate.
///
/// It trusts the tables as far as the loader does, which has searched them all.
#[derive(Clone, Copy)]
pub struct Symbols<'a> {
    bias: usize,
    first: &'a Dynamic,
}

impl<'a> Symbols<'a> {
    /// # Safety
    /// `first` must begin the dynamic section of a module that is loaded with this `bias`, and stays so for `'a`.
    pub unsafe fn new(bias: usize, first: &'a Dynamic) -> Self {
        Self { bias, first }
    }

    /// The address of the default version of `name`.
    pub fn find(self, name: &CStr) -> Option<usize> {
        self.definition(name, 0)
    }

    /// The address of a version of `name` that is kept for old programs.
    pub fn find_superseded(self, name: &CStr) -> Option<usize> {
        self.definition(name, VERSYM_HIDDEN)
    }

    /// Where the table of symbols holds the value of the default version of `name`.
    pub fn place_of_value(self, name: &CStr) -> Option<usize> {
        Some((&raw const self.defining_symbol(name, 0)?.st_value).expose_provenance())
    }

    /// Whether the module asks another for this `version` of `name`.
    pub fn imports(self, name: &CStr, version: &CStr) -> bool {
        // SAFETY: the second word of either table is a count of symbols. GNU's counts those that it leaves out,
        // which are the undefined ones.
        let search = || unsafe {
            let hash = (self.table::<u32>(DT_HASH)).or_else(|| self.table(DT_GNU_HASH))?;
            let index = (1..*hash.add(1)).find(|&index| self.named(index, name).is_some())?;
            Some(self.needed_version(self.version(index))? == version)
        };
        search() == Some(true)
    }

    /// The name of the default version of `name`.
    pub fn default_version(self, name: &CStr) -> Option<&'a CStr> {
        let symbol = std::ptr::from_ref(self.defining_symbol(name, 0)?);
        // SAFETY: the symbol is in the table. The loader has followed the same links, and read the same names.
        unsafe {
            let version = self.version(symbol.offset_from(self.table(DT_SYMTAB)?) as u32);
            let mut all = chain::<elf::Verdef<NE>>(self.table(DT_VERDEF)?, |it| it.vd_next.get(NE));
            let found = all.find(|&it| (*it).vd_ndx.get(NE).0 == version)?;
            let first = found
                .byte_add((*found).vd_aux.get(NE) as usize)
                .cast::<elf::Verdaux<NE>>();
            self.string((*first).vda_name.get(NE))
        }
    }

    /// The offset, the kind with the symbol, and the addend of each relocation that may name a symbol. The CPU must be
    /// one of 64 bits whose relocations have addends.
    pub(super) fn relocations(self) -> impl Iterator<Item = &'a [u64; 3]> {
        let table = |start, bytes, skipped| {
            let count = self.value(bytes)? / size_of::<[u64; 3]>();
            let first = self.table::<[u64; 3]>(start).filter(|_| count > 0)?;
            // SAFETY: the table is loaded, and has that size.
            unsafe { slice::from_raw_parts(first, count) }.get(skipped..)
        };
        let relative = self.value(DT_RELACOUNT).unwrap_or(0);
        let tables = [
            table(DT_RELA, DT_RELASZ, relative),
            table(DT_JMPREL, DT_PLTRELSZ, 0),
        ];
        tables.into_iter().flatten().flatten()
    }

    /// # Safety
    /// The module must have a symbol with this index.
    pub(super) unsafe fn name(self, index: u32) -> Option<&'a CStr> {
        // SAFETY: the symbol exists, and so does its name.
        unsafe {
            self.string(
                (*self.table::<Symbol<NE>>(DT_SYMTAB)?.add(index as usize))
                    .st_name
                    .get(NE),
            )
        }
    }

    /// # Safety
    /// A name must begin at `offset` in the table of names.
    unsafe fn string(self, offset: u32) -> Option<&'a CStr> {
        // SAFETY: each name is terminated.
        Some(unsafe { CStr::from_ptr(self.table::<c_char>(DT_STRTAB)?.add(offset as usize)) })
    }

    /// The table of the names of all that it imports and exports.
    pub fn names(self) -> Option<&'a [u8]> {
        // SAFETY: the table is loaded, and has that size.
        Some(unsafe { slice::from_raw_parts(self.table(DT_STRTAB)?, self.value(DT_STRSZ)?) })
    }

    /// Whether the module was linked with `-z nodelete`.
    pub fn is_never_unloaded(self) -> bool {
        (self.value(DT_FLAGS_1)).is_some_and(|flags| flags & DF_1_NODELETE != 0)
    }

    fn value(self, wanted: usize) -> Option<usize> {
        let mut entry = std::ptr::from_ref(self.first);
        // SAFETY: a dynamic section ends with the tag 0.
        unsafe {
            while (*entry)[0] != wanted {
                if (*entry)[0] == 0 {
                    return None;
                }
                entry = entry.add(1);
            }
            Some((*entry)[1])
        }
    }

    fn table<T>(self, tag: usize) -> Option<*const T> {
        // glibc adds the bias to some entries in place, and musl to none.
        let value = self.value(tag)?;
        let bias = if value < self.bias { self.bias } else { 0 };
        Some(value.wrapping_add(bias) as *const T)
    }

    /// # Safety
    /// The module must have a symbol with this index.
    unsafe fn named(self, index: u32, name: &CStr) -> Option<&'a Symbol<NE>> {
        // SAFETY: the symbol exists, and the comparison stops at the end of its name.
        unsafe {
            let symbol = &*self.table::<Symbol<NE>>(DT_SYMTAB)?.add(index as usize);
            let own = (self.table::<u8>(DT_STRTAB)?).add(symbol.st_name.get(NE) as usize);
            let mut bytes = name.to_bytes_with_nul().iter().enumerate();
            (bytes.all(|(at, &byte)| *own.add(at) == byte)).then_some(symbol)
        }
    }

    /// # Safety
    /// The module must have a symbol with this index.
    pub(super) unsafe fn version(self, index: u32) -> u16 {
        // SAFETY: the table has an entry for each symbol.
        (self.table::<u16>(DT_VERSYM)).map_or(1, |table| unsafe { *table.add(index as usize) })
    }

    pub(super) fn needed_version(self, version: u16) -> Option<&'a CStr> {
        // SAFETY: the loader has followed the same links, and read the same names.
        unsafe {
            let files = chain::<elf::Verneed<NE>>(self.table(DT_VERNEED)?, |it| it.vn_next.get(NE));
            let mut versions = files.flat_map(|file| {
                let first = file.byte_add((*file).vn_aux.get(NE) as usize);
                chain::<elf::Vernaux<NE>>(first.cast(), |it| it.vna_next.get(NE))
            });
            let found = versions.find(|&it| (*it).vna_other.get(NE).0 == version)?;
            self.string((*found).vna_name.get(NE))
        }
    }

    fn defining_symbol(self, name: &CStr, hidden: u16) -> Option<&'a Symbol<NE>> {
        // SAFETY: the indices come from the module's own hash table.
        let defined = |index| unsafe {
            self.named(index, name).filter(|symbol| {
                symbol.st_shndx.get(NE) != elf::SHN_UNDEF
                    && self.version(index) & VERSYM_HIDDEN == hidden
            })
        };
        // SAFETY: each tag leads to a table of its kind.
        unsafe {
            match self.table(DT_GNU_HASH) {
                Some(table) => search_gnu(table, name, defined),
                None => search_sysv(self.table(DT_HASH)?, name, defined),
            }
        }
    }

    fn definition(self, name: &CStr, hidden: u16) -> Option<usize> {
        let symbol = self.defining_symbol(name, hidden)?;
        let address = self.bias.wrapping_add(symbol.st_value.get(NE) as usize);
        if symbol.st_type() != elf::STT_GNU_IFUNC {
            return Some(address);
        }
        // SAFETY: such a symbol is a function that gives the address, and may take the CPU's capabilities.
        Some(unsafe {
            let resolve = mem::transmute::<usize, extern "C" fn(libc::c_ulong) -> usize>(address);
            resolve(libc::getauxval(libc::AT_HWCAP))
        })
    }
}

/// # Safety
/// `distance` must lead from each record to the next, or be 0 in the last.
unsafe fn chain<'a, T: 'a>(
    first: *const T,
    distance: fn(&T) -> u32,
) -> impl Iterator<Item = *const T> {
    // SAFETY: every link leads to a record.
    iter::successors(Some(first), move |&at| unsafe {
        (distance(&*at) != 0).then(|| at.byte_add(distance(&*at) as usize))
    })
}

/// # Safety
/// `table` must be a whole `DT_GNU_HASH` table.
unsafe fn search_gnu<T>(
    table: *const u32,
    name: &CStr,
    accept: impl Fn(u32) -> Option<T>,
) -> Option<T> {
    let hash = elf::gnu_hash(name.to_bytes());
    // SAFETY: four words and a Bloom filter come before the buckets. Then each symbol from `first` on has its hash,
    // whose lowest bit ends a bucket.
    unsafe {
        let [count, first, filter_words, _] = *table.cast::<[u32; 4]>();
        let buckets = (table.add(4).cast::<usize>().add(filter_words as usize)).cast::<u32>();
        let mut index = *buckets.add(hash.checked_rem(count)? as usize);
        while index != 0 {
            let own = *buckets.add(count as usize + index.checked_sub(first)? as usize);
            if own | 1 == hash | 1
                && let Some(found) = accept(index)
            {
                return Some(found);
            }
            index = if own & 1 == 0 { index + 1 } else { 0 };
        }
        None
    }
}

/// # Safety
/// `table` must be a whole `DT_HASH` table.
unsafe fn search_sysv<T>(
    table: *const u32,
    name: &CStr,
    accept: impl Fn(u32) -> Option<T>,
) -> Option<T> {
    // SAFETY: two counts come before the buckets. Then each symbol has a link to the next in its bucket.
    unsafe {
        let (count, buckets) = (*table, table.add(2));
        let first = *buckets.add(elf::hash(name.to_bytes()).checked_rem(count)? as usize);
        let next = |&index: &u32| Some(*buckets.add(count as usize + index as usize));
        let chain = iter::successors(Some(first), next);
        chain.take_while(|&index| index != 0).find_map(accept)
    }
}

#[cfg(all(test, target_env = "gnu"))]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_the_loader() {
        // Plain, with several versions, chosen by a resolver, data, also in the vDSO, and missing.
        for name in [
            c"getpid",
            c"realpath",
            c"memchr",
            c"optind",
            c"clock_gettime",
            c"no_such_name",
        ] {
            // SAFETY: the name is terminated.
            let expected = unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) }.addr();
            // On AArch64, the loader tells a resolver more.
            if name != c"memchr" || cfg!(target_arch = "x86_64") {
                assert_eq!(find(name).unwrap_or(0), expected, "{name:?}");
                assert_eq!(find_next(name).unwrap_or(0), expected, "{name:?}");
            }
        }
    }

    #[test]
    #[cfg(target_arch = "x86_64")]
    fn it_finds_the_kernels_clock() {
        let address = find(c"__vdso_clock_gettime").unwrap();
        assert!(vdso().unwrap().contains(address));
    }

    #[test]
    #[cfg(target_arch = "x86_64")]
    fn both_kinds_of_hash_table_give_the_same() {
        let symbols = vdso().unwrap().symbols().unwrap();
        for (name, exists) in [(c"__vdso_time", true), (c"__vdso_tim", false)] {
            // SAFETY: the kernel builds its module with both tables, and the indices come from them.
            let (gnu, sysv) = unsafe {
                let accept = |index| symbols.named(index, name).map(|_| index);
                (
                    search_gnu(symbols.table(DT_GNU_HASH).unwrap(), name, accept),
                    search_sysv(symbols.table(DT_HASH).unwrap(), name, accept),
                )
            };
            assert_eq!((gnu, gnu.is_some()), (sysv, exists));
        }
    }
}
