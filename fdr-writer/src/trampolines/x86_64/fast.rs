//! The fast paths of entries and exits, which do what [`crate::thread`]'s do.

use std::arch::naked_asm;

use fdr_ring::flags::layout as flags;

use super::slow::{monotonic, slow_path};
use crate::thread::layout;
use crate::thread::sleds::Sled;

/// Reads the flags of the function whose entry word is in `r10d` into `edx`, and leaves their region in `$region`.
/// It jumps to `$none` if the id is too high to have any.
macro_rules! load_flags {
    ($region:literal, $none:literal) => {
        concat!(
            "mov edx, r10d; shr edx, 3; and edx, ~1\n",
            "sub edx, 2 * {ALLOCATED} - 1; jae 99f; add edx, 2 * {ALLOCATED} - 1; 99:\n",
            concat!("mov ", $region, ", [rip + {table}]\n"),
            concat!("cmp rdx, [", $region, " + 8]; jae ", $none, "\n"),
            concat!("mov ", $region, ", [", $region, "]\n"),
            concat!("movzx edx, word ptr [", $region, " + rdx * 2 + {TABLE}]"),
        )
    };
}

/// Wraps a fast path's body, which starts with the thread marked busy, the thread at `fs:r11`, the tick in `rax`, the top frame
/// in `rcx`, and the low half of the function's entry record in `r10d`. The function's return address is at `rsp + 8`.
/// The body falls through or jumps to `7` when done, or gives up by jumping to `8` before it has changed anything.
/// `rare` is placed out of line.
macro_rules! fast_path {
    ($name:ident, $sled:expr, body: [$($body:expr,)*], rare: [$($rare:expr,)*], $($operands:tt)*) => {
        #[unsafe(naked)]
        pub(super) unsafe extern "C" fn $name() {
            naked_asm!(
                ".p2align 6",
                ".cfi_startproc",
                // These may be exported from a Rust dylib, but not replaced.
                ".protected {thread_offset}, {epoch}, {header}, {table}",
                park!(),
                "mov r10, [rsp]",
                // The id, above a byte of 9.
                "mov r10d, [r10 - 9]",
                "shr r10d, 4",
                "mov rax, [rip + {header}]",
                "cmp qword ptr [rax + {SUMMARY}], 0",
                "jne 72f",
                "73:",
                "mov r11, [rip + {thread_offset}]",
                "mov eax, [rip + {epoch} + {EPOCH_AT}]",
                "cmp rax, fs:[r11 + {STATUS}]",
                "jne 74f",
                "mov fs:[r11 + {STATUS}], rsp",
                "mov rcx, fs:[r11 + {TOP}]",
                "rdtsc",
                "shl rdx, 32",
                "or rax, rdx",
                "75:",
                $($body,)*
                "7:",
                "mov rax, fs:[r11 + {ENABLED_EPOCH}]",
                "mov fs:[r11 + {STATUS}], rax",
                "cmp qword ptr fs:[r11 + {QUEUED}], 0",
                "jne 6f",
                "76:",
                "mov rax, [rsp - 8]",
                "mov rdx, [rsp - 16]",
                "mov rcx, [rsp - 24]",
                "mov r11, [rsp - 32]",
                "mov r10, [rsp - 40]",
                "ret",
                $($rare,)*
                // `flags::is_off`, for a sled that has not been unpatched.
                "72:",
                "test byte ptr [rax + {SUMMARY}], {PAUSED}",
                "jnz 76b",
                load_flags!("rax", "73b"),
                "test edx, {OFF}",
                "jz 73b",
                "jmp 76b",
                // The fast path may be enabled for the other clock.
                "74:",
                "bts rax, {MONOTONIC_BIT}",
                "cmp rax, fs:[r11 + {STATUS}]",
                "jne 77f",
                "mov fs:[r11 + {STATUS}], rsp",
                "mov rcx, fs:[r11 + {TOP}]",
                "sub rsp, 40",
                ".cfi_adjust_cfa_offset 40",
                "call {monotonic}",
                "add rsp, 40",
                ".cfi_adjust_cfa_offset -40",
                "jmp 75b",
                // `Queue::shed`
                "77:",
                ".if {STEP} < 0",
                "cmp qword ptr fs:[r11 + {REFUSED_CALLS}], 0",
                "je 9f",
                ".endif",
                "dec qword ptr fs:[r11 + {ALLOWANCE}]",
                "js 9f",
                "add qword ptr fs:[r11 + {REFUSED_CALLS}], {STEP}",
                "jmp 76b",
                "6:",
                "mov r10, {CATCH_UP}",
                "jmp {slow_path}",
                "8:",
                "mov qword ptr fs:[r11 + {STATUS}], -1",
                "9:",
                "mov rax, {SLED}",
                "or r10, rax",
                "jmp {slow_path}",
                ".cfi_endproc",
                header = sym crate::state::flags::HEADER,
                table = sym crate::state::flags::TABLE,
                monotonic = sym monotonic,
                SUMMARY = const flags::SUMMARY,
                PAUSED = const flags::PAUSED,
                ALLOCATED = const flags::ALLOCATED,
                TABLE = const flags::TABLE,
                OFF = const flags::OFF,
                MONOTONIC_BIT = const layout::MONOTONIC_BIT,
                ENABLED_EPOCH = const layout::ENABLED_EPOCH,
                thread_offset = sym layout::THREAD_OFFSET,
                epoch = sym crate::state::epoch_page::PAGE,
                EPOCH_AT = const crate::state::epoch_page::MARGIN,
                slow_path = sym slow_path,
                SLED = const ($sled as u64) << 32,
                CATCH_UP = const (Sled::RecordQueued as u64) << 32,
                STEP = const if matches!($sled, Sled::Exit | Sled::TailExit) { -1 } else { 1 },
                ALLOWANCE = const layout::ALLOWANCE,
                REFUSED_CALLS = const layout::REFUSED_CALLS,
                STATUS = const layout::STATUS,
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
                WITH_ARGUMENT = const fdr_ring::entry_word(0, true),
                ON_MACHINE_STACK = const layout::ON_MACHINE_STACK,
                $($operands)*
            )
        }
    };
}

/// The new frame is filled in above the top, where there is always room, and counts only once the top has moved.
macro_rules! entry {
    ($name:ident, $sled:expr, arguments: $arguments:literal) => {
        fast_path!(
            $name,
            $sled,
            body: [
                "mov [rcx + {FRAME} + {START}], rax",
                "lea rax, [rsp + 8]",
                "mov [rcx + {FRAME} + {STACK_POINTER}], rax",
                "sub rax, [rcx + {STACK_POINTER}]",
                "cmp rax, {FAR}",
                "jbe 8f",
                // `edges::is_known`
                "mov edx, [rsp + 8]",
                "mov [rcx + {FRAME} + 4], edx",
                "imul eax, eax, {MIX}",
                "add eax, [rcx]",
                "imul eax, eax, {MIX_CALLER}",
                "xor eax, edx",
                "mov edx, eax",
                "shr eax, {EDGE_BITS} - 3",
                "and edx, (1 << ({EDGE_BITS} - 3)) - 4",
                "add rdx, [rip + {edges}@GOTPCREL]",
                "mov edx, [rdx]",
                "bt edx, eax",
                "jnc 8f",
                "cmp rcx, fs:[r11 + {LAST_FRAME}]",
                "jae 8f",

                "mov rdx, fs:[r11 + {CURSOR}]",
                "add rdx, 1 + {ARGUMENTS}",
                "cmp rdx, fs:[r11 + {LIMIT}]",
                "ja 8f",
                "mov rax, [rcx + {FRAME} + {START}]",
                "sub rax, fs:[r11 + {LAST_TICK}]",
                "cmp rax, 0x7fffffff",
                "ja 8f",
                "add fs:[r11 + {LAST_TICK}], rax",

                ".if {ARGUMENTS}",
                "or r10d, {WITH_ARGUMENT}",
                "mov [rcx + {FRAME} + {ARGUMENT}], rdi",
                ".endif",
                "add rcx, {FRAME}",
                "or r10d, {ON_MACHINE_STACK}",
                "mov [rcx], r10d",
                "xor r10d, {ON_MACHINE_STACK}",
                "mov fs:[r11 + {TOP}], rcx",
                "mov rcx, fs:[r11 + {BASE}]",
                "mov [rcx + rdx * 8 - 8 - 8 * {ARGUMENTS}], r10d",
                "mov [rcx + rdx * 8 - 4 - 8 * {ARGUMENTS}], eax",
                ".if {ARGUMENTS}",
                "mov [rcx + rdx * 8 - 8], rdi",
                "inc qword ptr fs:[r11 + {OTHER_WORDS}]",
                ".endif",
                "mov [rcx + {PUBLISHED_CURSOR}], rdx",
                "mov fs:[r11 + {CURSOR}], rdx",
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
                "lea rdx, [rsp + 8]",
                "cmp rdx, [rcx + {STACK_POINTER}]",
                "jne 8f",
                "mov edx, [rcx]",
                "and edx, ~{WITH_ARGUMENT}",
                "sub edx, r10d",
                "cmp edx, {ON_MACHINE_STACK}",
                "jne 8f",
                "sub rax, [rcx + {START}]",
                "mov rdx, rax",
                "mov rax, [rip + {header}]",
                ".if {IS_TAIL}",
                "cmp qword ptr [rax + {SAFE_TICKS}], -1",
                "jne 4f",
                ".else",
                "cmp rdx, [rax + {SAFE_TICKS}]",
                "ja 4f",
                ".endif",
                "2:",
                "mov rax, [rcx + {START}]",
                "add rax, rdx",
                "cmp rdx, fs:[r11 + {MIN_TICKS}]",
                "jb 5f",
                "3:",
                "mov rdx, fs:[r11 + {CURSOR}]",
                "inc rdx",
                "cmp rdx, fs:[r11 + {LIMIT}]",
                "ja 8f",
                "sub rax, fs:[r11 + {LAST_TICK}]",
                "cmp rax, 0x7fffffff",
                "ja 8f",
                "add fs:[r11 + {LAST_TICK}], rax",
                "sub rcx, {FRAME}",
                "mov fs:[r11 + {TOP}], rcx",
                "or r10d, {WORD}",
                "mov rcx, fs:[r11 + {BASE}]",
                "mov [rcx + rdx * 8 - 8], r10d",
                "mov [rcx + rdx * 8 - 4], eax",
                "mov [rcx + {PUBLISHED_CURSOR}], rdx",
                "mov fs:[r11 + {CURSOR}], rdx",
                "mov fs:[r11 + {SETTLED}], rdx",
            ],
            rare: [
                // `flags::broken_rule`
                "4:",
                "mov [rsp - 48], rdx",
                load_flags!("rax", "42f"),
                "shr edx, {RULE_SHIFT}",
                "mov rax, [rax + rdx * 8 + {LIMITS}]",
                "cmp rax, [rsp - 48]",
                "jb 8f",
                // `Thread::depart`
                ".if {IS_TAIL}",
                "test edx, edx",
                "jz 42f",
                "mov rdx, [rcx + {START}]",
                "cmp rdx, fs:[r11 + {FOLLOW_TAILS_FROM}]",
                "jae 8f",
                ".endif",
                "42:",
                "mov rdx, [rsp - 48]",
                "jmp 2b",
                // `Writer::rewind`, for a short call.
                "5:",
                "mov rdx, fs:[r11 + {CURSOR}]",
                "cmp rdx, fs:[r11 + {SETTLED}]",
                "jbe 3b",
                "cmp rdx, fs:[r11 + {LIMIT}]",
                "ja 8f",
                "dec rdx",
                "test byte ptr [rcx], {WITH_ARGUMENT}",
                "jz 52f",
                "dec rdx",
                "dec qword ptr fs:[r11 + {OTHER_WORDS}]",
                "52:",
                "sub rcx, {FRAME}",
                "mov fs:[r11 + {TOP}], rcx",
                "sub rax, [rcx + {START}]",
                "cmp rax, fs:[r11 + {MIN_TICKS}]",
                "mov rax, fs:[r11 + {SETTLED}]",
                "cmovae rax, rdx",
                "mov fs:[r11 + {SETTLED}], rax",
                "mov rcx, fs:[r11 + {BASE}]",
                "mov [rcx + {PUBLISHED_CURSOR}], rdx",
                "mov [rcx + {PUBLISHED_SETTLED}], rax",
                "inc qword ptr [rcx + {REWINDS}]",
                "mov fs:[r11 + {CURSOR}], rdx",
                "mov eax, [rcx + rdx * 8 + 4]",
                "sub fs:[r11 + {LAST_TICK}], rax",
                "jmp 7b",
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
