//! What `#[trace]` accepts, and the names that it gives.

use std::fmt;
use std::pin::pin;
use std::task::{Context, Poll, Waker};

use pretty_assertions::assert_eq;

use crate::log::Log;
use crate::*;

struct Parser;

#[trace]
impl Parser {
    const fn new() -> Self {
        Self
    }

    fn parse(&self) {}

    #[trace(name = "feeding", arg = text.len())]
    fn feed(&mut self, text: String) -> String {
        text
    }

    #[trace(skip)]
    fn skipped(self) {}
}

#[trace]
impl fmt::Display for Parser {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("parser")
    }
}

struct Stack<T>(Vec<T>);

impl<T> Stack<T> {
    #[trace]
    fn push(&mut self, item: T) -> &mut T {
        self.0.push(item);
        self.0.last_mut().unwrap()
    }
}

trait Greet {
    #[trace(arg = -1)]
    fn greet(&self) {}
}

impl Greet for Parser {}

#[test]
fn names_are_paths() {
    let _turn = record(roomy());
    let mut parser = Parser::new();
    parser.parse();
    parser.feed(parser.to_string());
    parser.greet();
    parser.skipped();
    Stack(vec![]).push(1);
    Stack(vec![]).push("another type, the same function");
    drop(fdr_writer::scope!());

    let log = Log::snapshot();
    let mut names: Vec<_> = log.names.values().collect();
    names.sort();
    assert_eq!(
        names,
        [
            "<recorder::macros::Parser as core::fmt::Display>::fmt",
            "feeding",
            "recorder::macros::Greet::greet",
            "recorder::macros::Parser::parse",
            "recorder::macros::Stack<_>::push",
            "recorder::macros::names_are_paths",
        ]
    );
    assert_eq!(log.arguments(), [6, u64::MAX]);
}

#[trace(arg = text.len())]
async fn fetch(
    text: String,
    mut waits: u32,
) -> Result<Box<dyn fmt::Display + Send>, std::num::ParseIntError> {
    while waits > 0 {
        waits -= 1;
        let mut ready = false;
        std::future::poll_fn(|_| {
            if std::mem::replace(&mut ready, true) {
                Poll::Ready(())
            } else {
                Poll::Pending
            }
        })
        .await;
    }
    if text.is_empty() {
        return Ok(Box::new("nothing"));
    }
    Ok(Box::new(
        text.parse::<u8>()? + digits(&text).await.count() as u8,
    ))
}

#[trace]
async fn digits(text: &str) -> impl Iterator<Item = char> {
    text.chars()
}

#[test]
fn each_poll_is_a_call_and_the_future_is_still_send() {
    let _turn = record(roomy());
    let future: std::pin::Pin<&mut (dyn Future<Output = _> + Send)> = pin!(fetch("40".into(), 1));
    let (mut future, mut context) = (future, Context::from_waker(Waker::noop()));
    assert!(future.as_mut().poll(&mut context).is_pending());
    leaf();
    let Poll::Ready(Ok(answer)) = future.poll(&mut context) else {
        panic!("no answer")
    };
    assert_eq!(answer.to_string(), "42");
    assert_eq!(
        Log::snapshot().story(),
        "+fetch(2) -fetch +leaf -leaf +fetch(2) +digits -digits -fetch"
    );
}
