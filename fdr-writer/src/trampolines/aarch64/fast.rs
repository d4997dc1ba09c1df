//! The fast paths of entries and exits, which do what [`crate::thread`]'s do.

use std::arch::naked_asm;

use fdr_ring::flags::layout as flags;

use super::slow::slow_path;
use crate::thread::layout;
use crate::thread::sleds::Sled;

/// Reads the flags of the function whose entry word is in `w17` into `w5`, and leaves their region in `x6`.
/// It branches to `$none` if the id is too high to have any.
macro_rules! load_flags {
    ($none:literal) => {
        concat!(
            "lsr w5, w17, 4; subs w6, w5, {ALLOCATED}; csel w5, w6, w5, hs; adc w5, w5, w5\n",
            address_of!("x6", "{table}"),
            "\nldr x6, [x6]; str x4, [sp, 48]; ldp x6, x4, [x6]; cmp x5, x4; ldr x4, [sp, 48]\n",
            concat!("b.hs ", $none, "\n"),
            "add x5, x6, x5, lsl 1; add x5, x5, {TABLE} & ~0xfff; ldrh w5, [x5, {TABLE} & 0xfff]",
        )
    };
}

/// Wraps a fast path's body, which starts with the thread marked busy, the thread in `x1`, the top frame in
/// `x2`, the tick in `x3`, the call's place in `x4` and the low half of the function's entry record in `w17`, and may use `x5` and `x6`.
/// It falls through or jumps to `7` when done, or gives up by jumping to `8` before it has changed
/// anything. `rare` is placed out of line.
macro_rules! fast_path {
    ($name:ident, $sled:expr, body: [$($body:expr,)*], rare: [$($rare:expr,)*], $($operands:tt)*) => {
        #[unsafe(naked)]
        pub(super) unsafe extern "C" fn $name() {
            naked_asm!(
                called_by_sled!(),
                "bti c",
                "stp x1, x2, [sp, -64]!",
                ".cfi_def_cfa_offset 64",
                "stp x3, x4, [sp, 16]",
                "stp x5, x6, [sp, 32]",
                "ldur w17, [x30, -16]",
                "lsl w17, w17, 4",
                address_of!("x5", "{header}"),
                "ldr x5, [x5]",
                "ldr x5, [x5, {SUMMARY}]",
                "cbnz x5, 72f",
                "73:",
                address_of!("x2", "{thread_offset}"),
                address_of!("x3", "{epoch}"),
                "mrs x1, tpidr_el0",
                "ldr x2, [x2]",
                "add x1, x1, x2",
                "add x3, x3, {EPOCH_AT}",
                "ldr w3, [x3]",
                "ldr x2, [x1, {STATUS}]",
                "cmp x2, x3",
                "b.ne 9f",
                "add x4, sp, 64 - 8",
                "str x4, [x1, {STATUS}]",
                "ldr x2, [x1, {TOP}]",
                "isb",
                "mrs x3, cntvct_el0",
                $($body,)*
                "7:",
                "ldr x2, [x1, {ENABLED_EPOCH}]",
                "str x2, [x1, {STATUS}]",
                "ldr x2, [x1, {QUEUED}]",
                "cbnz x2, 6f",
                "76:",
                "ldp x5, x6, [sp, 32]",
                "ldp x3, x4, [sp, 16]",
                ".cfi_remember_state",
                "ldp x1, x2, [sp], 64",
                ".cfi_def_cfa_offset 0",
                return_to_sled!(),
                ".cfi_restore_state",
                $($rare,)*
                // `flags::is_off`, for a sled that has not been unpatched.
                "72:",
                "tst x5, {PAUSED}",
                "b.ne 76b",
                load_flags!("73b"),
                "tst w5, {OFF}",
                "b.eq 73b",
                "b 76b",
                "6:",
                "movz x17, {CATCH_UP}, lsl 32",
                "b 92f",
                "8:",
                "mov x2, -1",
                "str x2, [x1, {STATUS}]",
                "9:",
                "movk x17, {SLED}, lsl 32",
                "92:",
                "ldp x5, x6, [sp, 32]",
                "ldp x3, x4, [sp, 16]",
                "ldp x1, x2, [sp], 64",
                ".cfi_def_cfa_offset 0",
                "b {slow_path}",
                ".cfi_endproc",
                thread_offset = sym layout::THREAD_OFFSET,
                epoch = sym crate::state::epoch_page::PAGE,
                EPOCH_AT = const crate::state::epoch_page::MARGIN,
                slow_path = sym slow_path,
                SLED = const $sled as u32,
                CATCH_UP = const Sled::RecordQueued as u32,
                STATUS = const layout::STATUS,
                ENABLED_EPOCH = const layout::ENABLED_EPOCH,
                QUEUED = const layout::QUEUED,
                TOP = const layout::TOP,
                BASE = const layout::BASE,
                CURSOR = const layout::CURSOR,
                LIMIT = const layout::LIMIT,
                LAST_TICK = const layout::LAST_TICK,
                OTHER_WORDS = const layout::OTHER_WORDS,
                FRAME = const layout::FRAME_BYTES,
                START = const layout::FRAME_START,
                STACK_POINTER = const layout::FRAME_STACK_POINTER,
                PUBLISHED_CURSOR = const layout::PUBLISHED_CURSOR,
                header = sym crate::state::flags::HEADER,
                table = sym crate::state::flags::TABLE,
                SUMMARY = const flags::SUMMARY,
                PAUSED = const flags::PAUSED,
                ALLOCATED = const flags::ALLOCATED,
                TABLE = const flags::TABLE,
                OFF = const flags::OFF,
                WITH_ARGUMENT = const fdr_ring::entry_word(0, true),
                ON_MACHINE_STACK = const layout::ON_MACHINE_STACK,
                $($operands)*
            )
        }
    };
}

/// `Writer::room`, for `$words`. It leaves the new cursor in `x4` and the delta in `x5`, and moves the last tick on.
macro_rules! take_room {
    ($words:literal) => {
        concat!(
            "ldr x4, [x1, {CURSOR}]\n",
            concat!("add x4, x4, ", $words, "\n"),
            "ldr x5, [x1, {LIMIT}]\n",
            "cmp x4, x5\n",
            "b.hi 8f\n",
            "ldr x5, [x1, {LAST_TICK}]\n",
            "sub x5, x3, x5\n",
            "lsr x6, x5, 31\n",
            "cbnz x6, 8f\n",
            "str x3, [x1, {LAST_TICK}]",
        )
    };
}

/// The new frame is filled in above the top, where there is always room, and counts only once the top has moved.
macro_rules! entry {
    ($name:ident, $sled:expr, arguments: $arguments:literal) => {
        fast_path!(
            $name,
            $sled,
            body: [
                "str x3, [x2, {FRAME} + {START}]",
                "str x4, [x2, {FRAME} + {STACK_POINTER}]",
                "str w16, [x2, {FRAME} + 4]",
                "ldr x5, [x2, {STACK_POINTER}]",
                "sub x4, x4, x5",
                "cmp x4, {FAR}",
                "b.ls 8f",
                // `edges::is_known`
                "movz w5, {MIX} & 0xffff",
                "movk w5, {MIX} >> 16, lsl 16",
                "ldr w6, [x2]",
                "madd w4, w4, w5, w6",
                "movz w5, {MIX_CALLER} & 0xffff",
                "movk w5, {MIX_CALLER} >> 16, lsl 16",
                "mul w4, w4, w5",
                "eor w4, w4, w16",
                "and w5, w4, (1 << ({EDGE_BITS} - 3)) - 4",
                address_of!("x6", "{edges}"),
                "ldr w5, [x6, x5]",
                "lsr w4, w4, {EDGE_BITS} - 3",
                "lsr w5, w5, w4",
                "tbz w5, 0, 8f",
                "ldr x5, [x1, {LAST_FRAME}]",
                "cmp x2, x5",
                "b.hs 8f",

                take_room!("1 + {ARGUMENTS}"),
                "orr w17, w17, {ON_MACHINE_STACK}",
                ".if {ARGUMENTS}",
                "orr w17, w17, {WITH_ARGUMENT}",
                "str x0, [x2, {FRAME} + {ARGUMENT}]",
                ".endif",
                "str w17, [x2, {FRAME}]!",
                "str x2, [x1, {TOP}]",
                "eor w17, w17, {ON_MACHINE_STACK}",
                "orr x5, x17, x5, lsl 32",
                "ldr x2, [x1, {BASE}]",
                "add x6, x2, x4, lsl 3",
                "stur x5, [x6, -8 - 8 * {ARGUMENTS}]",
                ".if {ARGUMENTS}",
                "stur x0, [x6, -8]",
                "ldr x5, [x1, {OTHER_WORDS}]",
                "add x5, x5, 1",
                "str x5, [x1, {OTHER_WORDS}]",
                ".endif",
                "add x2, x2, {PUBLISHED_CURSOR}",
                "stlr x4, [x2]",
                "str x4, [x1, {CURSOR}]",
            ],
            rare: [],
            edges = sym layout::EDGES,
            EDGE_BITS = const layout::EDGE_BITS,
            MIX = const layout::MIX,
            MIX_CALLER = const layout::MIX_CALLER,
            FAR = const layout::FAR,
            LAST_FRAME = const layout::LAST_FRAME,
            ARGUMENT = const layout::FRAME_ARGUMENT,
            ARGUMENTS = const $arguments,
        );
    };
}

macro_rules! exit {
    ($name:ident, $sled:expr, word: $word:expr) => {
        fast_path!(
            $name,
            $sled,
            body: [
                "ldr x5, [x2, {STACK_POINTER}]",
                "cmp x4, x5",
                "b.ne 8f",
                "ldr x4, [x2, {START}]",
                "sub x4, x3, x4",
                "ldr w5, [x2]",
                "and w5, w5, ~{WITH_ARGUMENT}",
                "sub w5, w5, w17",
                "cmp w5, {ON_MACHINE_STACK}",
                "b.ne 8f",
                address_of!("x5", "{header}"),
                "ldr x5, [x5]",
                "ldr x5, [x5, {SAFE_TICKS}]",
                ".if {IS_TAIL}",
                "cmn x5, 1",
                "b.ne 4f",
                ".else",
                "cmp x4, x5",
                "b.hi 4f",
                ".endif",
                "2:",
                "ldr x6, [x1, {MIN_TICKS}]",
                "cmp x4, x6",
                "b.lo 5f",
                "3:",
                take_room!("1"),
                "sub x2, x2, {FRAME}",
                "str x2, [x1, {TOP}]",
                "orr w17, w17, {WORD}",
                "orr x5, x17, x5, lsl 32",
                "ldr x2, [x1, {BASE}]",
                "add x6, x2, x4, lsl 3",
                "stur x5, [x6, -8]",
                "add x2, x2, {PUBLISHED_CURSOR}",
                "stlr x4, [x2]",
                "str x4, [x1, {CURSOR}]",
                "str x4, [x1, {SETTLED}]",
            ],
            rare: [
                // `flags::broken_rule`
                "4:",
                load_flags!("2b"),
                "lsr w5, w5, {RULE_SHIFT}",
                "add x6, x6, x5, lsl 3",
                "ldr x5, [x6, {LIMITS}]",
                "cmp x4, x5",
                "b.hi 8f",
                // `Thread::depart`
                ".if {IS_TAIL}",
                "cmn x5, 1",
                "b.eq 2b",
                "ldr x5, [x2, {START}]",
                "ldr x6, [x1, {FOLLOW_TAILS_FROM}]",
                "cmp x5, x6",
                "b.hs 8f",
                ".endif",
                "b 2b",
                // `Writer::rewind`, for a short call.
                "5:",
                "ldr x4, [x1, {CURSOR}]",
                "ldr x5, [x1, {SETTLED}]",
                "cmp x4, x5",
                "b.ls 3b",
                "ldr x5, [x1, {LIMIT}]",
                "cmp x4, x5",
                "b.hi 8f",
                "sub x4, x4, 1",
                "ldr w5, [x2], -{FRAME}",
                "tst w5, {WITH_ARGUMENT}",
                "b.eq 52f",
                "sub x4, x4, 1",
                "ldr x5, [x1, {OTHER_WORDS}]",
                "sub x5, x5, 1",
                "str x5, [x1, {OTHER_WORDS}]",
                "52:",
                "str x2, [x1, {TOP}]",
                "ldr x5, [x2, {START}]",
                "sub x3, x3, x5",
                "cmp x3, x6",
                "ldr x5, [x1, {SETTLED}]",
                "csel x5, x4, x5, hs",
                "str x5, [x1, {SETTLED}]",
                "ldr x2, [x1, {BASE}]",
                "add x6, x2, {PUBLISHED_CURSOR}",
                "stlr x4, [x6]",
                "add x6, x2, {PUBLISHED_SETTLED}",
                "stlr x5, [x6]",
                "add x6, x2, {REWINDS}",
                "ldr x5, [x6]",
                "add x5, x5, 1",
                "stlr x5, [x6]",
                "dmb ishst",
                "str x4, [x1, {CURSOR}]",
                "ldr x5, [x2, x4, lsl 3]",
                "ldr x6, [x1, {LAST_TICK}]",
                "sub x6, x6, x5, lsr 32",
                "str x6, [x1, {LAST_TICK}]",
                "b 7b",
            ],
            WORD = const $word,
            FOLLOW_TAILS_FROM = const layout::FOLLOW_TAILS_FROM,
            IS_TAIL = const matches!($sled, Sled::TailExit) as u8,
            MIN_TICKS = const layout::MIN_TICKS,
            SAFE_TICKS = const flags::SAFE_TICKS,
            LIMITS = const flags::LIMITS,
            RULE_SHIFT = const flags::RULE_SHIFT,
            SETTLED = const layout::SETTLED,
            PUBLISHED_SETTLED = const layout::PUBLISHED_SETTLED,
            REWINDS = const layout::REWINDS,
        );
    };
}

entry!(entry, Sled::Entry, arguments: 0);
entry!(entry_with_argument, Sled::EntryWithArgument, arguments: 1);
exit!(exit, Sled::Exit, word: fdr_ring::exit_word(0));
exit!(tail_exit, Sled::TailExit, word: fdr_ring::tail_exit_word(0));
