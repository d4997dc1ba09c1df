//! Finds the module at an address, with no lock.
//!
//! glibc has `_dl_find_object` for that since 2.35, so only modules that are never unloaded are listed
//! here. Without it all are, and each is checked before use.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicUsize};
use std::{mem, ptr, slice};

use fdr_elf::{FileHeader, Segment};
use fdr_ring::os;
use fdr_supervisor::VDSO;
use object::NativeEndian as NE;
use object::read::elf::FileHeader as _;

use super::files;
use super::module::Module;

/// The smallest page size.
const PAGE: usize = 4096;

/// `struct dl_find_object`, with room to spare.
#[repr(C)]
struct Found {
    flags: u64,
    start: *const u8,
    end: *const u8,
    link_map: *const LinkMap,
    rest: [u64; 16],
}

/// The public start of `struct link_map`.
#[repr(C)]
struct LinkMap {
    bias: usize,
    name: *const c_char,
}

type FindObject = unsafe extern "C" fn(usize, *mut Found) -> c_int;

#[derive(Clone, Copy)]
struct Listed {
    image: Module,
    is_permanent: bool,
}

static FIND_OBJECT: OnceLock<Option<FindObject>> = OnceLock::new();
/// Lists are never freed: a signal handler may be reading one.
static LIST: AtomicPtr<Vec<Listed>> = AtomicPtr::new(ptr::null_mut());

/// Pages that hold nothing but jumps, or 0. Each serves all modules that reach it.
static JUMP_PAGES: [AtomicUsize; 16] = [const { AtomicUsize::new(0) }; _];

/// Registers a page that holds nothing but jumps, and is never unmapped.
pub fn notice_jump_page(page: usize) {
    let take = |place: &AtomicUsize| place.compare_exchange(0, page, Release, Relaxed).is_ok();
    let _ = JUMP_PAGES.iter().any(take);
}

pub fn is_jump(address: usize) -> bool {
    let page = address & !(PAGE - 1);
    page != 0 && JUMP_PAGES.iter().any(|known| known.load(Relaxed) == page)
}

fn list() -> &'static [Listed] {
    // SAFETY: the pointer is null or comes from a leaked box.
    unsafe { LIST.load(Acquire).as_ref() }.map_or(&[], Vec::as_slice)
}

pub fn prepare() {
    // SAFETY: the symbol has this signature.
    FIND_OBJECT.get_or_init(|| unsafe {
        crate::sys::lookup::find(c"_dl_find_object")
            .map(|it| mem::transmute::<usize, FindObject>(it))
    });
    notice_modules();
}

/// Lists the modules again, and learns where their files are. It locks and allocates.
pub fn notice_modules() {
    let Some(is_loader_asked) = FIND_OBJECT.get().map(Option::is_some) else {
        return;
    };
    // SAFETY: getauxval only reads the auxiliary vector.
    let [program, loader, vdso] = [libc::AT_PHDR, libc::AT_BASE, libc::AT_SYSINFO_EHDR]
        .map(|entry| unsafe { libc::getauxval(entry) } as usize);
    let (own, libc) = (prepare as *const (), libc::getauxval as *const ());
    let permanent = [program, loader, vdso, own.addr(), libc.addr()];
    let mut new = Vec::new();
    each_module(&mut |bias, segments, name| {
        let mut known = list().iter().copied();
        // SAFETY: the module is loaded, and the references do not outlive this call.
        let named =
            |name| unsafe { Module::new(bias, &*ptr::from_ref(segments), &*ptr::from_ref(name)) };
        let name = if named(name).contains(vdso) {
            VDSO
        } else {
            name
        };
        let image = named(name);

        let is_permanent = permanent.iter().any(|&address| image.contains(address));
        if !image.contains(vdso) {
            files::learn(&image);
        }
        if let Some(same) = known.find(|it| it.image.fingerprint == image.fingerprint) {
            new.push(same);
        } else if is_permanent || !is_loader_asked {
            // SAFETY: `image_at` checks that it is still loaded.
            let image =
                unsafe { Module::new(bias, segments.to_vec().leak(), Box::leak(name.into())) };
            new.push(Listed {
                image,
                is_permanent,
            });
        }
    });
    let fingerprint = |listed: &Listed| listed.image.fingerprint;
    if !new
        .iter()
        .map(fingerprint)
        .eq(list().iter().map(fingerprint))
    {
        LIST.store(Box::into_raw(Box::new(new)), Release);
    }
}

type Visit<'a> = &'a mut dyn FnMut(usize, &[Segment], &CStr);

/// Gives each module's bias, segments and name, under the loader's lock.
pub fn each_module(mut visit: Visit) {
    unsafe extern "C" fn call(
        info: *mut libc::dl_phdr_info,
        _: usize,
        visit: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader passes a valid description, and the pointer that it was given below.
        unsafe {
            let info = &*info;
            let segments = slice::from_raw_parts(info.dlpi_phdr.cast(), info.dlpi_phnum.into());
            let name = info
                .dlpi_name
                .as_ref()
                .map_or(c"", |name| CStr::from_ptr(ptr::from_ref(name)));
            (*visit.cast::<Visit>())(info.dlpi_addr as usize, segments, name);
        }
        0
    }
    // SAFETY: `visit` outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(call), (&raw mut visit).cast()) };
}

/// It is async-signal-safe.
#[inline]
pub fn image_at(address: usize) -> Option<Module> {
    match list().iter().find(|listed| listed.image.contains(address)) {
        Some(listed) if listed.is_permanent => Some(listed.image),
        Some(listed) => Some(listed.image).filter(is_still_loaded),
        None => ask_loader(address),
    }
}

fn is_still_loaded(image: &Module) -> bool {
    let mut parts = image.identifying_addresses();
    parts.all(|address| os::compare_memory(address & !(PAGE - 1), 0).is_some())
        && image.present_fingerprint() == image.fingerprint
}

fn ask_loader(address: usize) -> Option<Module> {
    let find = (*FIND_OBJECT.get()?)?;
    // SAFETY: zeros are a valid result. A module's first page is mapped, and its link map is valid, for as
    // long as it is loaded.
    unsafe {
        let mut found: Found = mem::zeroed();
        if find(address, &mut found) != 0 {
            return None;
        }
        let page = slice::from_raw_parts(found.start, PAGE - found.start.addr() % PAGE);
        let segments = FileHeader::parse(page)
            .ok()?
            .program_headers(NE, page)
            .ok()?;
        let map = found.link_map.as_ref()?;
        Some(Module::new(map.bias, segments, CStr::from_ptr(map.name)))
    }
}
