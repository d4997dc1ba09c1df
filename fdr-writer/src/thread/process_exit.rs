//! Tells the ring that the process exits normally, so that the supervisor can tell which ones were killed.

use super::with_thread;
use crate::state::recorder;
use crate::sys::process;

#[used]
#[unsafe(link_section = ".fini_array")]
static AT_EXIT: extern "C" fn() = {
    extern "C" fn at_exit() {
        set_exiting(true);
    }
    at_exit
};

/// For just before an exit or an `exec`, and after one that failed. It is async-signal-safe.
pub fn set_exiting(is_exiting: bool) {
    let Some(recorder) = recorder::active().filter(|it| it.is_under_fdr_record()) else {
        return;
    };
    let (ring, pid) = (&recorder.ring, std::process::id());
    let own = with_thread(|thread| thread.lifecycle.claimed_slot());
    let slot = own.filter(|it| it.owner.pid == pid && !it.has_ended());
    // Most children record nothing before their `exec`, and are spared the search.
    let search = || ring.live_slot_of(pid, process::namespace_if_joined(pid)?);
    if let Some(slot) = slot.or_else(search) {
        slot.set_exiting(ring, is_exiting);
    }
}
