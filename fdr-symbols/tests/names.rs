//! Demangling, and finding functions by name.

use fdr_symbols::{LookupError, Symbol, Symbols};
use pretty_assertions::assert_eq;

fn numbered(names: &[&str]) -> Symbols {
    (1..).zip(names.iter().copied().map(Symbol::new)).collect()
}

#[test]
fn cpp_names_are_spelt_as_llvm_spells_them() {
    for (raw, name) in [
        (
            "_Z1fSt6vectorIiSaIiEE",
            "f(std::vector<int, std::allocator<int>>)",
        ),
        (
            "_ZNKSt5arrayIiLm3EE4sizeEv",
            "std::array<int, 3ul>::size() const",
        ),
        ("_ZN1SI3RowEC2IS0_EET_PS0_", "S<Row>::S<Row>(Row, Row*)"),
        ("_ZN1A3C1EEi", "A::C1E(int)"),
        ("_ZN1AC1IiEEv", "A::A<int>()"),
        ("_ZN2C11fIiEEcT_", "char C1::f<int>(int)"),
        ("_ZN1AIiJEE1fEv", "A<int>::f()"),
        (
            "_ZZ1fvENKUliE_clEi",
            "f()::'lambda'(int)::operator()(int) const",
        ),
        (
            "_ZZ1fvENKUlvE0_clEv",
            "f()::'lambda0'()::operator()() const",
        ),
        ("_Z1fSt8functionIFicEE", "f(std::function<int (char)>)"),
        ("_ZThn16_N1A1fEv", "non-virtual thunk to A::f()"),
        ("_Z1fOA3_i", "f(int (&&) [3])"),
        ("_ZNSi5ungetEv", "std::istream::unget()"),
        ("_Z1fv.cold.1", "f() (.cold.1)"),
    ] {
        assert_eq!(Symbol::new(raw).name(), name);
    }
}

#[test]
fn constraints_are_left_out_and_back_references_still_count_them() {
    for (raw, name) in [
        (
            "_ZN3app1aITkSt8integraliEEvT_NS_3RowES2_",
            "void app::a<int>(int, app::Row, app::Row)",
        ),
        (
            "_ZN3app1cITkNS_4LikeINS_3RowEEEiEEvT_S2_PS2_",
            "void app::c<int>(int, app::Row, app::Row*)",
        ),
        (
            "_ZN3app1fITtTpTyENS_3BoxEEEvNS_3RowE",
            "void app::f<app::Box>(app::Row)",
        ),
        (
            "_ZN1AIiEFeqES0_S0_Q1CIT_E",
            "A<int>::operator==(A<int>, A<int>)",
        ),
        ("_Z1fITnDaLi3EEvv", "void f<3>()"),
        ("_Z1fIiEvT_QrqXltfp_fp_E", "void f<int>(int)"),
        ("_ZN1AIiE1fIcQ1CITL0__EEEvT_", "void A<int>::f<char>(char)"),
        (
            "_Z1fPZ1fvE11_Z1fv.Frame.actor",
            "f(f()::_Z1fv.Frame*) (.actor)",
        ),
    ] {
        assert_eq!(Symbol::new(raw).name(), name);
    }
}

#[test]
fn back_references_count_what_is_in_a_requires_expression() {
    for (raw, start, end) in [
        (
            "_Z1aI3RowEv1BIXrQT__Xdtfp_1xEEES0_PS0_",
            "void a<Row>(B<",
            ">, Row, Row*)",
        ),
        (
            "_Z1bI3RowEv1BIXrqTNT_1tEQgtstS2_Li1EEEES2_PS0_",
            "void b<Row>(B<",
            ">, Row, Row*)",
        ),
        (
            "_Z1cI3RowEv1BIXrQT_Pi_Xcldtfp_1fENRSt7same_asIvEXdefp0_RSt8integralXpldtfp_1xLi1EEEEPS2_S3_S6_",
            "void c<Row>(B<",
            ">, Row*, int*, Row*)",
        ),
        (
            "_Z1dI3RowQrQT__XdtfL0p_1xEEvS1_PS0_PS1_",
            "void d<Row>",
            "(Row, Row*, Row*)",
        ),
        (
            "_Z1gI3RowTnP1BIXrQT__XdtfL0p_1xEEELPS1_ILb1EE0EEvS2_PS0_PS2_",
            "void g<Row, ",
            ">(Row, Row*, Row*)",
        ),
        (
            "_Z1hI3RowQaarqTNT_1tEEgtstS1_Li1EEDaPS1_S3_",
            "auto h<Row>",
            "(Row*, Row*)",
        ),
        (
            "_ZN1SI3RowEC2IS0_QrQTL0__T__XpldtfL0p_1xdtfL0p0_1xEEES4_PS0_",
            "S<Row>::S<Row>",
            "(Row, Row*)",
        ),
        ("_Z3irqIiQrqQrqTT_EEEvPS0_", "void irq<int>", "(int*)"),
    ] {
        let symbol = Symbol::new(raw);
        let name = symbol.name();
        assert!(
            name.starts_with(start) && name.ends_with(end),
            "{raw} is {name}"
        );
    }
}

#[test]
fn rust_names_lose_their_hashes() {
    for raw in [
        "_ZN3app5parse17h0123456789abcdefE",
        "_ZN3app5parse17h0123456789abcdefE.llvm.123",
        "_RNvCs1234_3app5parse",
    ] {
        assert_eq!(Symbol::new(raw).name(), "app::parse");
    }
}

#[test]
fn other_names_stay_as_they_are() {
    let nested = format!("_Z1f{}i", "P".repeat(100_000));
    for raw in [
        "f",
        "i",
        "main",
        "",
        "_Z",
        "_Rust",
        "app::parse(int)",
        &nested,
    ] {
        assert_eq!(Symbol::new(raw).name(), raw);
    }
}

#[test]
fn symbols_are_kept_by_id() {
    let mut symbols = Symbols::default();
    symbols.insert(u32::MAX, Symbol::new("_Z1fv"));
    symbols.insert(0, Symbol::new("g").with_location("/src/g.c", 3, 1));
    assert_eq!(
        symbols.iter().map(|(id, _)| id).collect::<Vec<_>>(),
        [0, u32::MAX]
    );
    assert_eq!(
        symbols.get(0).unwrap().location().unwrap().to_string(),
        "g.c:3:1"
    );
    assert_eq!([symbols.name(u32::MAX), symbols.name(5)], ["f()", "#5"]);
    symbols.set_demangle(false);
    assert_eq!(symbols.name(u32::MAX), "_Z1fv");
}

#[test]
fn a_function_is_found_by_any_name_that_singles_it_out() {
    let symbols = numbered(&[
        "_ZN3app5parseEi",
        "app::reparse(int)",
        "std::pair<int, int> Box<int>::put<char>(char) const",
        "(anonymous namespace)::helper()",
        "<app::Lexer as core::iter::Iterator>::next",
        "Box<int>::operator<(Box<int> const&) const",
        "run",
        "Task::run()",
        "load(int)",
        "load(char const*)",
        "Task::run()::'lambda'(int)::operator()(int) const",
        "non-virtual thunk to Task::run()",
        "app::sort::<u8>",
        "label[abi:cxx11]()",
    ]);
    for (id, queries) in [
        (
            1,
            &[
                "1",
                "#1",
                "parse",
                "app::parse",
                "parse(int)",
                "_ZN3app5parseEi",
            ][..],
        ),
        (3, &["put", "Box::put", "Box<int>::put<char>", "put(char)"]),
        (4, &["helper"]),
        (5, &["next", "Lexer::next"]),
        (6, &["operator<", "Box::operator<"]),
        (7, &["run"]),
        (8, &["Task::run"]),
        (10, &["load(char const*)"]),
        (11, &["operator()"]),
        (13, &["sort", "sort::<u8>"]),
        (14, &["label"]),
        (99, &["99"]),
        (u32::MAX, &["#-1"]),
    ] {
        for query in queries {
            assert_eq!(symbols.find(query), Ok(id), "{query}");
        }
    }
}

#[test]
fn no_match_or_several_lists_candidates() {
    let symbols = numbered(&["main", "load(int)", "load(char)", "app::parse(int)"]);
    let error = |query| symbols.find(query).unwrap_err().to_string();
    assert_eq!(
        error("load"),
        "`load` fits 2 functions; give a full name or an id: #2 `load(int)`, #3 `load(char)`"
    );
    assert!(error("prase").contains("the nearest: #4 `app::parse(int)`"));
    assert!(error("arse").starts_with("no function is named"));
    assert!(matches!(
        Symbols::default().find("f"),
        Err(LookupError::NoNames { .. })
    ));
}

#[test]
fn any_text_finds_the_function_of_that_name_and_no_panic() {
    let pieces = [
        "<", ">", "(", ")", "{", "}", "[", " ", "::", "é", "f", "operator", " as ", "->",
    ];
    let mut random = fastrand::Rng::with_seed(2);
    let mut text = || -> String {
        (0..random.usize(1..8))
            .map(|_| random.choice(pieces).unwrap())
            .collect()
    };
    for _ in 0..5000 {
        let name = text();
        let symbols = numbered(&[name.trim()]);
        assert_eq!(symbols.find(&name), Ok(1));
        assert!(matches!(
            symbols.find(&text()),
            Ok(1) | Err(LookupError::NotFound { .. })
        ));
    }
}

#[test]
fn a_function_that_lto_has_renamed_is_found_by_its_own_name() {
    let symbols = numbered(&[
        "a.lto_priv.0",
        "b.llvm.154",
        "c.3",
        "d",
        "d.part.0",
        "e",
        "e.3",
    ]);
    assert_eq!(
        ["a", "b", "c", "d"].map(|name| symbols.find(name)),
        [1, 2, 3, 4].map(Ok)
    );
    assert!(matches!(
        symbols.find("e"),
        Err(LookupError::Ambiguous { count: 2, .. })
    ));
}

#[test]
fn a_literal_operator_has_its_suffix() {
    let symbols = numbered(&["_ZN3appli3_kmEy", "_Zli2_xIJLc49EEEiv"]);
    assert_eq!(symbols.name(1), "app::operator\"\" _km(unsigned long long)");
    assert_eq!(symbols.name(2), "int operator\"\" _x<(char)49>()");
}
