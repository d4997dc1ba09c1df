//! Deals with plugins that the loader binds to other definitions than ours.
//!
//! With `RTLD_DEEPBIND` it gives them glibc's hooks, which do nothing.

use fdr_writer::internal::got::GotEntry;

use crate::hooks;
use crate::loader::{Image, Loader};
use crate::problem::Problem;

/// Our hook of the name that `import` has.
fn own_hook(import: &GotEntry) -> Option<usize> {
    match import.name().to_bytes() {
        b"__cyg_profile_func_enter" => Some(hooks::__cyg_profile_func_enter as *const () as usize),
        b"__cyg_profile_func_exit" => Some(hooks::__cyg_profile_func_exit as *const () as usize),
        _ => None,
    }
}

/// Whether the loader has given the module other hooks than ours, or has yet to choose.
pub fn may_bind_elsewhere(image: &Image) -> bool {
    let is_other = |import: GotEntry| own_hook(&import).is_some_and(|own| own != import.target());
    !image.is_executable && image.got().entries().any(is_other)
}

fn defines(image: &Image, name: &std::ffi::CStr) -> bool {
    image.symbols().is_some_and(|it| it.find(name).is_some())
}

/// Rebinds the modules that start at these addresses. The loader must have finished with them.
pub fn rebind(loader: &Loader, starts: &[usize]) {
    let images = loader.images();
    let Some(glibc) = images
        .iter()
        .find(|it| defines(it, c"gnu_get_libc_version"))
    else {
        return;
    };
    // Hooks that the program brings itself must still get their calls.
    let has_competitor = images.iter().any(|it| {
        it.bias != glibc.bias
            && defines(it, c"__cyg_profile_func_enter")
            && !defines(it, c"fdr_recorder_v1")
    });
    let rebind = |image: &Image| {
        for import in image.got().entries() {
            if let Some(own) = own_hook(&import)
                && (glibc.extent().contains(&import.target())
                    || !has_competitor && import.is_unresolved())
            {
                // SAFETY: our hooks take the same arguments as glibc's, and have no effect on the program.
                unsafe { import.redirect(own) }.map_err(Problem::Protected)?;
            }
        }
        Ok(())
    };
    for image in images
        .iter()
        .filter(|it| starts.contains(&it.extent().start))
    {
        rebind(image).unwrap_or_else(|problem: Problem| problem.report(image));
    }
}
