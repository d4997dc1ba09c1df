//! A caller can tell a wrong query from a log that gives no answer.

use std::time::Duration;

use fdr_fixtures::logs::one_call;
use fdr_report::input::{Input, Reads};
use fdr_report::{Diagnostics, Error, Usage, explain};

use crate::support::open;

#[test]
fn a_window_that_ends_before_it_begins_is_wrong_usage() {
    let mut input = Input::default();
    (input.cut.from, input.cut.to) = (Some(Duration::from_secs(2)), Some(Duration::from_secs(1)));
    let opened = open(&[&one_call("parse")], &input, Reads::Calls);
    assert!(matches!(opened, Err(Error::Usage(Usage::FromAfterTo))));
}

#[test]
fn a_missing_function_is_wrong_usage_and_an_unknown_one_is_not() {
    let input = Input::default();
    let logs = open(&[&one_call("parse")], &input, explain::READS).unwrap();
    let explain = |function: Option<&str>| {
        let query = explain::Query {
            function: function.map(String::from),
            ..Default::default()
        };
        query.run(&logs, &input, &mut Diagnostics::default())
    };
    assert!(matches!(
        explain(None),
        Err(Error::Usage(Usage::NoFunction { .. }))
    ));
    assert!(matches!(
        explain(Some("pasre")),
        Err(Error::Function { .. })
    ));
    assert!(explain(Some("parse")).is_ok());
}
