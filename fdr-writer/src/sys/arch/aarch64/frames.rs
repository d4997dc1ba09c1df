//! Where a call keeps its return address, which arrives in a register and is saved where the compiler likes.

/// LLVM saves the general registers first, so the link register is among a frame's top bytes.
const SAVE_AREA_BYTES: usize = 256;
/// A call further below its caller is not searched for a signal's frame.
const MAX_SEARCH_BYTES: usize = 64 << 10;
/// How far a chain of frame records is followed.
const MAX_RECORDS: usize = 16;
/// The kernel's mark on the vector registers of a signal's frame.
const FPSIMD_MAGIC: u32 = 0x4650_8001;
/// How far below that mark `x0` to `x30` begin.
const REGISTERS_BELOW_MAGIC: usize = 280;

/// Where the function that has just called a hook, with the stack pointer `body`, may keep its return
/// address: in its frame record, whose address the hook has pushed.
#[inline(always)]
pub fn hook_return_slot(
    body: usize,
    caller: usize,
    peek: impl Fn(usize) -> Option<u32>,
) -> Option<usize> {
    let record = peek(body.wrapping_sub(16))?;
    let slot = body.wrapping_add(record.wrapping_sub(body as u32) as usize + 8);
    (slot < caller).then_some(slot)
}

/// Whether the memory from `here` up to `end` may hold a signal's frame that `is_wanted` accepts, given its registers.
fn may_hold_signal_frame(
    (here, end): (usize, usize),
    peek: impl Fn(usize) -> Option<u32>,
    is_wanted: impl Fn(usize) -> bool,
) -> bool {
    let mut places = (here.next_multiple_of(16)..end).step_by(16);
    !(1..=MAX_SEARCH_BYTES).contains(&end.wrapping_sub(here))
        || places.any(|place| match peek(place) {
            Some(FPSIMD_MAGIC) => is_wanted(place - REGISTERS_BELOW_MAGIC),
            found => found.is_none(),
        })
}

/// Whether the call whose sled was at `place` has lost its return address, as seen from a new call at `here`.
///
/// A function that has made a call has saved it. One that has made none can only have been
/// interrupted, and then the kernel has.
pub fn is_sled_frame_dead(
    (place, return_address): (usize, u32),
    here: usize,
    peek: impl Fn(usize) -> Option<u32>,
    _differs: impl FnOnce(usize) -> bool,
) -> bool {
    let may_be_among = |start: usize, bytes: usize| {
        let mut words = (start..start + bytes).step_by(8);
        words.any(|word| peek(word).is_none_or(|found| found == return_address))
    };
    // What is below the new call is its own trampoline's.
    let bytes = SAVE_AREA_BYTES.min(place.saturating_sub(here) & !7);
    !may_be_among(place + 8 - bytes, bytes)
        && !may_hold_signal_frame((here, place), &peek, |registers| {
            may_be_among(registers, 31 * 8)
        })
}

/// Whether the hooked call that kept its return address in `slot` is gone, as seen from a new call at `here`.
///
/// gcc puts the frame record below the locals, where the next call seldom overwrites it. So a call is
/// also gone if a hook's chain of records leads past its own to one that `is_open`. A signal may come
/// between a function's epilogue and its last hook, so under a handler neither proves anything.
pub fn is_hook_frame_dead(
    slot: usize,
    (here, is_hook): (usize, bool),
    is_open: impl Fn(usize) -> bool,
    peek: impl Fn(usize) -> Option<u32>,
    differs: impl FnOnce(usize) -> bool,
) -> bool {
    let above = |body| hook_return_slot(body, usize::MAX, &peek);
    let chain = std::iter::successors(above(here), |&below| above(below + 8));
    let mut rest = chain
        .take(MAX_RECORDS)
        .skip_while(|&below| below < slot)
        .peekable();
    let is_passed = is_hook && rest.peek() != Some(&slot) && rest.any(is_open);
    (is_passed || differs(slot)) && !may_hold_signal_frame((here, slot), &peek, |_| true)
}
