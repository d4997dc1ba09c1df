//! `fdr account`.

use std::collections::BTreeMap;
use std::fs;

use fdr_format::{Header, LogBuilder};
use pretty_assertions::assert_eq;
use serde_json::{Value, json};

use crate::logs::{self, HOSTILE_TEXT, SQLITE};
use crate::run::{fdr, fdr_on, items};

const EXCEPTIONS: &str = "account exceptions/log.xray -m exceptions/map.yaml";

/// Thread 1 calls 3 (10 us), in which 1 (2 us) calls itself (1 us). Thread 2 calls 2 (5 us) twice, then 1 (20 us).
fn small() -> Vec<u8> {
    let mut log = LogBuilder::new(Header::fdr(5, 1_000_000, 0));
    log.begin_block(9, 1, 100)
        .enter(3, 0)
        .enter(1, 4)
        .enter(1, 1)
        .exit(1, 1)
        .exit(1, 0)
        .exit(3, 4);
    log.begin_block(9, 2, 100)
        .enter(2, 0)
        .exit(2, 5)
        .enter(2, 1)
        .exit(2, 5)
        .enter(1, 1)
        .exit(1, 20);
    log.finish()
}

fn column(report: &Value, field: &str) -> Vec<u64> {
    items(&report["functions"])
        .iter()
        .map(|row| row[field].as_u64().unwrap())
        .collect()
}

fn small_column(flags: &str, field: &str) -> Vec<u64> {
    column(
        &fdr_on(&small(), &format!("account -f json {flags}")).json(),
        field,
    )
}

#[test]
fn every_case_gives_its_expected_answer() {
    let mut checked = 0;
    for folder in fs::read_dir(logs::cases())
        .unwrap()
        .map(|entry| entry.unwrap())
    {
        let Ok(expected) = fs::read(folder.path().join("expected.json")) else {
            continue;
        };
        let case = folder.file_name().into_string().unwrap();
        for (log, expected) in serde_json::from_slice::<BTreeMap<String, Value>>(&expected).unwrap()
        {
            // The answers are in ticks.
            let line =
                format!("account {case}/{log} -m {case}/map.yaml -f json --tick-rate 1000000000");
            let report = fdr(&line).json();
            let measured = items(&report["functions"])
                .iter()
                .filter(|row| row["count"] != 0);
            let found = measured.map(|row| {
                let name = row["name"]
                    .as_str()
                    .filter(|name| *name != format!("#{}", row["id"]));
                json!({
                    "id": row["id"], "name": name, "count": row["count"], "min": row["min_ns"],
                    "median": row["median_ns"], "p90": row["p90_ns"], "p99": row["p99_ns"],
                    "max": row["max_ns"], "sum": row["sum_ns"],
                })
            });
            assert_eq!(found.collect::<Value>(), expected, "{line}");
            checked += 1;
        }
    }
    assert_eq!(checked, 24);
}

#[test]
fn a_wrapped_log_gives_the_requests_of_its_note() {
    let line = format!("account {SQLITE} -m sqlite-tail/map.yaml --name handle_request -f json");
    let report = fdr(&line).json();
    let figures = ["count", "median_ns", "max_ns"].map(|field| column(&report, field));
    assert_eq!(figures, [[2950], [25_588], [1_730_847]]);
    assert_eq!(report["incomplete"]["entry_lost"], 3);
}

#[test]
fn a_profile_is_refused() {
    fdr("account profiling-mode/log.xray")
        .exits(1)
        .says("profil");
}

#[test]
fn text_and_csv_are_llvm_xrays_layouts() {
    let text = "Functions with latencies: 3\n   \
        funcid      count [      min,       med,       90p,       99p,       max]       sum  function    \n        \
        1          3 [ 0.000001,  0.000002,  0.000020,  0.000020,  0.000020]  0.000023  (unknown): #1\n";
    assert_eq!(fdr_on(&small(), "account -k -top=1").text(), text);
    let csv = "funcid,count,min,median,90%ile,99%ile,max,sum,debug,function\n\
        1,3,1.000000e+00,2.000000e+00,2.000000e+01,2.000000e+01,2.000000e+01,2.300000e+01,\"(unknown)\",\"#1\"\n";
    assert_eq!(
        fdr_on(&small(), "account -format=csv -p 1 --tick-rate 1").text(),
        csv
    );
}

#[test]
fn the_table_has_self_time_and_incomplete_calls() {
    let table = "\
id  calls      min   median      p90      p99      max      sum     self  incomplete  function
 1      3  10.0 us  10.0 us  10.0 us  10.0 us  10.0 us  30.0 us  30.0 us           3  parse(int)
 2      3  10.0 us  10.0 us  10.0 us  10.0 us  10.0 us  30.0 us     0 ns           3  load(int)
 3      3   500 us   500 us   500 us   500 us   500 us  1.50 ms  1.50 ms              recover()
 4      6  10.0 us   510 us   510 us   510 us   510 us  1.56 ms     0 ns              request(int)
 5      0                                                                          1  bail()
 6      1  10.0 us  10.0 us  10.0 us  10.0 us  10.0 us  10.0 us     0 ns              guarded()

7 incomplete calls left out: 7 unwound (-d adds them)
";
    assert_eq!(fdr(&format!("{EXCEPTIONS} -f table")).text(), table);
}

#[test]
fn rows_sort_by_any_field_and_ties_stay_in_the_order_of_ids() {
    for (flags, ids) in [
        ("", &[1, 2, 3][..]),
        ("-r dsc", &[3, 2, 1]),
        ("-s count", &[3, 2, 1]),
        ("-s min", &[1, 2, 3]),
        ("-s med -r dsc", &[3, 2, 1]),
        ("-s 90p", &[2, 3, 1]),
        ("-s 99p", &[2, 3, 1]),
        ("-s max -sortorder=dsc -top 2", &[1, 3]),
        ("-s sum", &[2, 3, 1]),
        ("-s sum -r dsc", &[1, 2, 3]),
        ("-s self", &[3, 2, 1]),
        ("-top -1", &[1, 2, 3]),
        ("-top=0", &[1, 2, 3]),
        ("-top=9", &[1, 2, 3]),
    ] {
        assert_eq!(small_column(flags, "id"), ids, "{flags}");
    }
    let by_name = fdr(&format!("{EXCEPTIONS} -sort=func -f json")).json();
    let names: Vec<_> = items(&by_name["functions"])
        .iter()
        .map(|row| row["name"].as_str().unwrap())
        .collect();
    assert!(
        names.is_sorted() && !column(&by_name, "id").is_sorted(),
        "{names:?}"
    );
}

#[test]
fn flags_choose_the_calls_and_their_times() {
    assert_eq!(small_column("", "self_ns"), [22_000, 10_000, 8000]);
    assert_eq!(small_column("--self-time", "median_ns"), [1000, 5000, 8000]);
    assert_eq!(small_column("-recursive-calls-only", "sum_ns"), [3000]);
    assert_eq!(small_column("--name 3 --name #2", "id"), [2, 3]);
    fdr_on(&small(), "account --name parse")
        .exits(0)
        .says("contains `parse`; give the names with -m");
}

#[test]
fn rows_per_thread_name_their_thread_in_every_format() {
    assert_eq!(small_column("--per-thread", "tid"), [1, 2, 2, 1]);
    assert_eq!(
        small_column("--per-thread", "sum_ns"),
        [3000, 20_000, 10_000, 10_000]
    );
    for (format, header, start) in [
        ("csv", 0, "9,2,1,1,"),
        ("text", 1, "9 2 1 1 ["),
        ("table", 0, "1 9 2 1 20.0 us"),
    ] {
        let text = fdr_on(&small(), &format!("account --per-thread -f {format}")).text();
        let lines: Vec<_> = text
            .lines()
            .map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "))
            .collect();
        assert!(
            lines[header].contains("tid") && lines[header + 2].starts_with(start),
            "{text}"
        );
    }
}

#[test]
fn every_cut_narrows_the_account() {
    for (cut, ids, counts) in [
        ("--thread 2", &[1, 2][..], &[1, 2][..]),
        ("--to 7us", &[1, 2, 3], &[2, 1, 0]),
        ("--from 8us", &[1, 2, 3], &[1, 1, 1]),
        ("--function 3", &[1, 3], &[2, 1]),
        ("--min-duration 6us", &[1, 3], &[1, 1]),
    ] {
        assert_eq!(
            (
                &small_column(cut, "id")[..],
                &small_column(cut, "count")[..]
            ),
            (ids, counts),
            "{cut}"
        );
    }
}

#[test]
fn several_logs_add_up() {
    let report = fdr("account -f json truncated/log.xray truncated/whole.xray").json();
    assert_eq!(
        (column(&report, "count"), column(&report, "sum_ns")),
        (vec![399], vec![399_000])
    );
    assert_eq!(report["warnings"][0]["file"], "truncated/log.xray");
}

#[test]
fn the_number_of_cores_changes_nothing() {
    let on = |jobs| {
        fdr(&format!(
            "account {SQLITE} -f json --recursive-calls-only --per-thread -j {jobs}"
        ))
        .json()
    };
    let one = on(1);
    assert!(items(&one["functions"]).len() > 3);
    assert_eq!(on(5), one);
}

#[test]
fn incomplete_calls_are_counted_and_are_no_fault() {
    fdr(&format!("{EXCEPTIONS} --strict"))
        .exits(0)
        .says("note: exceptions/log.xray: 7 incomplete calls left out: 7 unwound");
    let (plain, deduced) = (
        fdr(&format!("{EXCEPTIONS} -f json")).json(),
        fdr(&format!("{EXCEPTIONS} -f json -d")).json(),
    );
    let total = |report| column(report, "count").iter().sum::<u64>();
    assert_eq!((total(&plain), total(&deduced)), (16, 23));
    assert_eq!(
        plain["incomplete"],
        json!({"unwound": 7, "entry_lost": 0, "unfinished": 0, "untrusted": 0})
    );
    assert_eq!(deduced["incomplete"]["unwound"], 0);
    assert_eq!(
        fdr("account -f json long-gap/log.xray").json()["incomplete"]["untrusted"],
        1
    );
}

#[test]
fn names_stay_text() {
    for (name, in_csv) in [
        (HOSTILE_TEXT, HOSTILE_TEXT),
        ("=1+1", "'=1+1"),
        ("@(2a9d0)", "@(2a9d0)"),
    ] {
        let log = logs::one_call(name);
        assert_eq!(
            fdr_on(&log, "account -f json").json()["functions"][0]["name"],
            name
        );
        let csv = fdr_on(&log, "account -f csv").bytes();
        let row = csv::Reader::from_reader(&csv[..])
            .records()
            .next()
            .unwrap()
            .unwrap();
        assert_eq!(&row[9], in_csv);
        for (format, lines) in [("text", 3), ("table", 2)] {
            let text = fdr_on(&log, &format!("account --per-thread -f {format}")).text();
            assert!(
                text.lines().count() == lines && !text.contains('\x1b'),
                "{text}"
            );
        }
    }
}

#[test]
fn a_sum_may_exceed_64_bits() {
    let mut log = LogBuilder::new(Header::fdr(5, 1_000_000_000, 0));
    log.begin_block(1, 1, 0).enter(1, 0).enter(1, 0);
    log.add(fdr_format::Record::TscWrap {
        tick: 10_000_000_000_000_000_000,
    })
    .exit(1, 0)
    .exit(1, 0);
    let log = log.finish();
    assert!(
        fdr_on(&log, "account -f json")
            .text()
            .contains("\"sum_ns\": 20000000000000000000,")
    );
    assert!(
        fdr_on(&log, "account")
            .text()
            .contains("] 20000000000.000000 ")
    );
}

#[test]
#[cfg(target_os = "linux")]
fn a_terminal_gets_the_table() {
    use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
    use std::io::BufRead;

    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let controller = openpt(flags).unwrap();
    unlockpt(&controller).unwrap();
    let terminal = ioctl_tiocgptpeer(&controller, flags).unwrap();
    crate::run::run(crate::run::fdr_command(EXCEPTIONS).stdout(terminal)).exits(0);
    let first = std::io::BufReader::new(fs::File::from(controller))
        .lines()
        .next()
        .unwrap()
        .unwrap();
    assert!(first.starts_with("id  calls"), "{first}");
}
