//! Futexes through `syscall`, on which Rust's locks and channels, parking_lot and C++'s atomics are built.

use super::object::Object;
use crate::waits::call::{Call, Next};
use crate::waits::context::Context;
use crate::waits::trampoline::wrappers;

wrappers! {
    pub static FUTEXES = [
        syscall: Futex, before_syscall, after_futex;
    ]
}

const FUTEX_LOCK_PI2: i32 = 13;

/// Any other system call is passed on by a jump, since it may return twice or on another stack.
fn before_syscall(call: &mut Call) -> Next {
    let [number, address, operation, value, _, second] = call.args;
    if number as i32 != libc::SYS_futex as i32 {
        return crate::waits::io::before_syscall(number as i32 as _, &call.args[1..]);
    }
    let Some(context) = Context::get() else {
        return Next::Jump;
    };
    call.keep_seventh();
    let is_shared = operation as i32 & libc::FUTEX_PRIVATE_FLAG == 0;
    let futex = |address| Object { address, is_shared };
    match operation as i32 & !(libc::FUTEX_PRIVATE_FLAG | libc::FUTEX_CLOCK_REALTIME) {
        libc::FUTEX_WAIT | libc::FUTEX_WAIT_BITSET | libc::FUTEX_WAIT_REQUEUE_PI => {
            call.wait.number = value as i32;
            return futex(address).begin_wait(call, &context);
        }
        libc::FUTEX_LOCK_PI | FUTEX_LOCK_PI2 => return futex(address).begin_wait(call, &context),
        libc::FUTEX_WAKE
        | libc::FUTEX_WAKE_BITSET
        | libc::FUTEX_REQUEUE
        | libc::FUTEX_CMP_REQUEUE
        | libc::FUTEX_CMP_REQUEUE_PI
        | libc::FUTEX_UNLOCK_PI => futex(address).signal(call, &context),
        libc::FUTEX_WAKE_OP => {
            futex(address).signal(call, &context);
            futex(second).signal(call, &context);
        }
        _ => {}
    }
    Next::Jump
}

fn after_futex(call: &mut Call) {
    call.end(|wait| Object::of(call).describe(wait, call.code() != 0));
}
