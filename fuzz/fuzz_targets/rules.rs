//! The recorder's texts: rules, patterns and durations, a ring's settings, and the budget's choice.

#![no_main]

use fdr_fuzz::Choices;
use fdr_ring::Settings;
use fdr_ring::pattern::{Pattern, Rule};
use fdr_supervisor::budget::choice;

libfuzzer_sys::fuzz_target!(|input: &[u8]| fdr_fuzz::run(input, check));

fn check(input: &[u8], _: &mut Choices) {
    let text = String::from_utf8_lossy(input);
    let (first, name) = text.split_once('\n').unwrap_or((&text, "app::parse"));
    if let Ok(rule) = first.parse::<Rule>() {
        let again: Rule = rule.to_string().parse().unwrap();
        assert_eq!(again.pattern.as_str(), rule.pattern.as_str());
        assert_eq!(again.limit, rule.limit);
    }
    if let Ok(pattern) = first.parse::<Pattern>() {
        assert!(pattern.matches(pattern.as_str()));
        assert!(!pattern.matches(name) || pattern.matches(&format!("outer.::{name}")));
    }

    let settings = Settings::from_text(&text);
    let again = Settings::from_text(&settings.to_text());
    assert_eq!(again.to_text(), settings.to_text());

    assert_eq!(again.min_duration, settings.min_duration);
    assert_eq!(again.sampling, settings.sampling);

    if let Ok(functions) = choice::parse(&text) {
        let again = choice::parse(&choice::to_text(&functions)).unwrap();
        assert!(again.keys().eq(functions.keys()));
    }
}
