//! Interposes the changes of user and group, after which the kernel may refuse the supervisor this process.

use std::ffi::c_int;

use crate::loader::next::Next;
use crate::sleds::before_change_of_identity;

macro_rules! interpose {
    ($($name:ident $symbol:literal ($($id:ident),*);)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($id: u32),*) -> c_int {
            // SAFETY: the C library's function takes as many ids, each of 32 bits.
            static NEXT: Next<unsafe extern "C" fn($($id: u32),*) -> c_int> = unsafe { Next::new($symbol) };
            before_change_of_identity();
            // SAFETY: the function takes no pointers.
            NEXT.get().map_or(-1, |next| unsafe { next($($id),*) })
        }
    )*};
}

interpose! {
    setuid c"setuid" (user);
    setgid c"setgid" (group);
    seteuid c"seteuid" (user);
    setegid c"setegid" (group);
    setreuid c"setreuid" (real, effective);
    setregid c"setregid" (real, effective);
    setresuid c"setresuid" (real, effective, saved);
    setresgid c"setresgid" (real, effective, saved);
}
