//! Limits how much text the YAML parser may read for one event.
//!
//! The parser holds a whole scalar, and every token of a bracket that might turn out to be a key, at about
//! 100 bytes each. To bound its memory, the input reports its end once the budget is spent.

use std::cell::Cell;
use std::rc::Rc;

use saphyr_parser::{Input, StrInput};

/// The most characters in one value, or in one record in brackets.
pub(super) const MAX_CHARS: usize = 1 << 20;

/// How many characters the parser may still take.
#[derive(Clone, Default)]
pub(super) struct Budget(Rc<Cell<usize>>);

impl Budget {
    pub(super) fn renew(&self) {
        self.0.set(MAX_CHARS);
    }

    pub(super) fn is_spent(&self) -> bool {
        self.0.get() == 0
    }

    /// Spends `count` characters, and returns whether any are left.
    #[inline]
    pub(super) fn take(&self, count: usize) -> bool {
        self.0.update(|left| left.saturating_sub(count));
        !self.is_spent()
    }
}

/// Text that ends early when its budget is spent.
pub(super) struct LimitedInput<'a>(pub StrInput<'a>, pub Budget);

impl LimitedInput<'_> {
    #[inline]
    fn charge<T>(&mut self, count: usize, read: T) -> T {
        if !self.1.take(count) {
            let lookahead = self.0.buflen();
            self.0 = StrInput::new("");
            self.0.lookahead(lookahead);
        }
        read
    }
}

/// The methods that consume no text.
macro_rules! delegate {
    ($($name:ident($($argument:ident: $kind:ty),*) -> $result:ty;)*) => {$(
        #[inline]
        fn $name(&self, $($argument: $kind),*) -> $result {
            self.0.$name($($argument),*)
        }
    )*};
}

impl Input for LimitedInput<'_> {
    delegate! {
        buflen() -> usize;
        bufmaxlen() -> usize;
        peek() -> char;
        peek_nth(n: usize) -> char;
        peek_opt() -> Option<char>;
        next_can_be_plain_scalar(in_flow: bool) -> bool;
        next_is_document_indicator() -> bool;
        next_is_blank_or_break() -> bool;
        next_is_blank_or_breakz() -> bool;
        next_is_blank() -> bool;
        next_is_break() -> bool;
    }

    #[inline]
    fn lookahead(&mut self, count: usize) {
        self.0.lookahead(count);
    }

    fn raw_read_ch(&mut self) -> char {
        let read = self.0.raw_read_ch();
        self.charge(1, read)
    }

    fn raw_read_non_breakz_ch(&mut self) -> Option<char> {
        let read = self.0.raw_read_non_breakz_ch();
        self.charge(1, read)
    }

    #[inline]
    fn skip(&mut self) {
        self.0.skip();
        self.charge(1, ());
    }

    #[inline]
    fn skip_n(&mut self, count: usize) {
        self.0.skip_n(count);
        self.charge(count, ());
    }

    /// A comment takes no memory.
    fn skip_while_non_breakz(&mut self) -> usize {
        self.0.skip_while_non_breakz()
    }
}
