//! A flight recorder for function calls, to embed in a program.
