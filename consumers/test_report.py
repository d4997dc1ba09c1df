"""`fdr report` in Chromium."""

import json
import re
import struct
import subprocess

import pytest
import waits
from conftest import CASES, CHECKOUT
from playwright.sync_api import expect

LIMIT = 10_000_000
NAMES = [
    "</script>",
    'operator""',
    "<!--<script>",
    "<img src=x onerror=alert(1)>",
    "/* data */ $& \\u003c é\u2028",
]


def enter(function, after=1):
    return struct.pack("<II", function << 4, after)


def leave(function, after=1):
    return struct.pack("<II", function << 4 | 2, after)


def call(function, nanoseconds, inside=b""):
    return enter(function) + inside + leave(function, nanoseconds)


def build(folder, records, names):
    """An FDR log of one block, and its map, as arguments. Function 1 has the first name."""

    def metadata(kind, layout, *fields):
        return struct.pack(f"<B{layout}", kind << 1 | 1, *fields).ljust(16, b"\0")

    body = (
        metadata(0, "i", 7)
        + metadata(4, "QI", 1, 0)
        + metadata(9, "i", 1)
        + metadata(2, "HQ", 0, 1000)
        + records
    )
    header = struct.pack("<HHIQQQ", 5, 1, 3, 10**9, len(body) + 16, 0)
    (folder / "log.xray").write_bytes(header + metadata(7, "Q", len(body)) + body)
    sled = "- {{ id: {}, address: 0x10, function: 0x10, kind: function-enter, function-name: {} }}\n"
    (folder / "map.yaml").write_text(
        "".join(sled.format(id, json.dumps(name)) for id, name in enumerate(names, 1))
    )
    return folder / "log.xray", "-m", folder / "map.yaml"


@pytest.fixture
def report(fdr, page, tmp_path):
    """Opens a log's report. It must be small, ask for nothing else, and log no error."""
    path, requests, complaints = tmp_path / "report.html", set(), []
    page.on("request", lambda request: requests.add(request.url))
    page.on("console", lambda message: complaints.append(message.text))
    page.on("dialog", lambda dialog: complaints.append(dialog.message))

    def open_report(*arguments):
        fdr("report", *arguments, "-o", path)
        assert path.stat().st_size < LIMIT
        page.goto(path.as_uri())
        expect(page.locator("#lost")).to_be_visible()
        assert not re.search(r"\b(undefined|NaN|null|false|Infinity)\b", page.inner_text("body"))
        return page

    yield open_report
    assert requests == {path.as_uri()}
    assert complaints == []


def column(page, index):
    return page.locator(f"#functions .row td:nth-child({index})").all_inner_texts()


def bar(page, section, label):
    return page.locator(f"{section} .bar").get_by_text(label, exact=True).first


def share_of_width(locator):
    return locator.evaluate("bar => bar.offsetWidth / bar.parentNode.offsetWidth")


def words(text):
    return " ".join(text.split())


def service(folder, names=("serve", "parse", "query", "lock", "reply")):
    """50 requests of 3 us, and one that waits 9 us in the fourth function."""

    def request(wait):
        return call(1, 1, call(2, 999) + call(3, 1, wait + call(5, 1995)))

    return build(folder, request(b"") * 25 + request(call(4, 9000)) + request(b"") * 25, names)


def test_the_timeline_has_the_threads_of_the_critical_path(report, contended):
    page = report(contended, "--explain", "handle")
    chart = page.locator("#timeline .chart").first
    assert chart.locator(".bar.thread").all_inner_texts() == ["thread compactor (11)"]
    expect(chart.locator(".bar.path").filter(has_text="compactor").first).to_be_visible()
    lock, sync = (
        bar(page, "#timeline", name) for name in ["pthread_mutex_lock", f"fdatasync on {waits.TARGET}"]
    )
    assert [share_of_width(lock), share_of_width(sync)] == pytest.approx([79 / 85, 60 / 85], abs=0.01)
    lock.hover()
    expect(page.locator("#timeline .readout").first).to_contain_text("on thread compactor (11)")

    whole, arrow, lock, sync = (it.bounding_box() for it in [chart, chart.locator(".arrow.up"), lock, sync])
    assert (arrow["x"] - whole["x"]) / whole["width"] == pytest.approx(78 / 85, abs=0.01)
    assert [arrow["y"], arrow["y"] + arrow["height"]] == pytest.approx(
        [lock["y"] + 11, sync["y"] + 11], abs=2
    )


def test_it_opens_on_the_outliers_in_the_words_of_explain(fdr, report, everything):
    page = report(everything)
    expect(page.locator("h1")).to_contain_text("handle_request took up to")
    assert words(fdr("explain", everything, "handle_request").stdout) in words(page.inner_text("#finding"))

    expect(page.locator("#timeline h3").first).to_contain_text("(argument 60)")
    slow, typical = page.locator("#timeline .chart").all()
    expect(slow).to_contain_text("collect")
    expect(slow).to_contain_text("pause: remark")
    expect(typical).not_to_contain_text("collect")
    slow.locator(".event").hover()
    expect(page.locator("#timeline .readout").first).to_contain_text("heap is full")

    expect(page.locator("#phases")).to_contain_text("2 cycles, 2 pauses")
    expect(bar(page, "#phases", "remark")).to_be_visible()
    page.get_by_role("button", name="samples", exact=True).click()
    expect(bar(page, "#flame", "spin")).to_be_visible()
    page.get_by_role("button", name="allocations", exact=True).click()
    expect(page.locator("#flame .readout")).to_contain_text("kB")

    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_a_snapshot_opens_on_its_trigger(fdr, report):
    log = CHECKOUT / "testdata/formats/trigger-v1.fdr.zst"
    text = words(report(log).inner_text("#finding"))
    assert "This snapshot was taken because" in text
    assert words(fdr("explain", log).stdout) in text


def test_by_mouse(report, tmp_path):
    page = report(*service(tmp_path))
    assert column(page, 1) == ["serve", "query", "reply", "parse", "lock"]
    assert column(page, 2) == ["51", "51", "51", "51", "1"]
    assert column(page, 3) == ["3.00 us", "2.00 us", "2.00 us", "999 ns", "9.00 us"]
    page.get_by_role("button", name="function").click()
    assert column(page, 1) == ["lock", "parse", "query", "reply", "serve"]
    page.get_by_role("button", name="max").click()
    assert column(page, 1) == ["serve", "query", "lock", "reply", "parse"]
    page.get_by_role("button", name="max").click()
    assert column(page, 1)[0] == "parse"
    page.get_by_label("Filter functions").fill("SERV")
    page.locator("#functions .row").click()
    wanted = "2.00 us to 5.00 us 50 5.00 us to 10.0 us 0 10.0 us to 20.0 us 1"
    assert words(page.inner_text(".histogram")) == wanted

    parse = bar(page, "#flame", "parse")
    assert share_of_width(parse) == pytest.approx(51 * 999 / (51 * 2999 + 9001), abs=0.002)
    parse.click()
    assert share_of_width(parse) == 1
    expect(bar(page, "#flame", "query")).to_have_count(0)
    bar(page, "#flame", "all").click()
    page.get_by_label("Highlight frames").fill("lock")
    expect(page.locator("#flame .bar:not(.unmatched)")).to_have_text("lock")
    expect(page.locator("#flame .tools")).to_contain_text("5.6% of all")

    typical = page.locator("#timeline .chart").nth(1).locator(".bar").first
    assert share_of_width(typical) == pytest.approx(0.25, abs=0.002)
    page.get_by_label("Same scale").uncheck()
    assert share_of_width(typical) == 1


def test_by_keyboard_alone(report, tmp_path):
    page = report(*service(tmp_path))

    def press(*keys):
        for key in keys:
            page.keyboard.press(key)

    def tab_to(selector):
        for _ in range(40):
            press("Tab")
            if page.evaluate("selector => document.activeElement.matches(selector)", selector):
                return
        pytest.fail(f"Tab never reaches {selector}")

    tab_to("nav a[href='#functions']")
    press("Enter")
    tab_to("[data-key=calls] button")
    press("Enter", "Space")
    assert column(page, 1)[0] == "lock"
    tab_to(".row button")
    press("Enter")
    expect(page.locator(".more")).to_contain_text("The slowest: 9.00 us")

    tab_to("#flame .chart")
    press("ArrowDown", "ArrowDown", "ArrowRight")
    expect(page.locator("#flame .readout")).to_contain_text("parse · 50.9 us")
    press("Enter")
    assert share_of_width(bar(page, "#flame", "parse")) == 1
    press("Escape")
    assert share_of_width(bar(page, "#flame", "parse")) < 0.5

    tab_to("#timeline .chart")
    press("ArrowDown", "ArrowDown")
    expect(page.locator("#timeline .readout").first).to_contain_text(
        "lock · 9.00 us, from 1.00 us into the call"
    )


def test_the_theme_follows_the_system_and_the_button(report, page, tmp_path):
    def brightness():
        return int(re.search(r"\d+", page.evaluate("getComputedStyle(document.body).backgroundColor"))[0])

    page.emulate_media(color_scheme="dark")
    report(*service(tmp_path))
    assert brightness() < 50
    page.get_by_role("button", name="Light theme").press("Enter")
    assert brightness() > 200


def test_names_stay_text(report, tmp_path):
    page = report(*service(tmp_path, NAMES))
    assert sorted(page.locator("#functions .row button").all_text_contents()) == sorted(NAMES)
    assert sorted(page.locator("#flame .bar").all_text_contents()) == sorted([*NAMES, "all"])
    expect(page.locator("h1")).to_contain_text("</script> took up to 12.0 us")
    expect(page.locator(".verdict")).to_contain_text(f"{NAMES[3]} is called once")
    bar(page, "#timeline", NAMES[1]).click()
    expect(page.locator("#timeline .readout").first).to_contain_text(NAMES[1])
    expect(page.locator("img")).to_have_count(0)


def test_very_many_functions_with_very_long_names(report, tmp_path):
    names = [f"f{id}{'<' * 1100}{id}" for id in range(1, 6001)]
    page = report(*build(tmp_path, b"".join(call(id, id) for id in range(1, 6001)), names))
    lost = page.inner_text("#lost")
    assert "Of 6,000 functions, the table and the search for outliers have the 2,000" in lost
    assert "has its 5,000 largest frames, and none left out has more than 1.00 us" in lost
    assert "Names of more than 256 bytes" in lost
    assert re.fullmatch("f6000<+…<+6000", column(page, 1)[0])
    bar(page, "#flame", "(left out)").hover()
    expect(page.locator("#flame .readout")).to_contain_text("501 us")
    page.get_by_role("button", name="Show more").click()
    assert len(column(page, 1)) == 220


def test_a_very_deep_stack(report, tmp_path):
    deep = enter(2) * 50_000 + leave(2) * 50_000
    page = report(*build(tmp_path, call(1, 10) * 20 + call(1, 10, deep), ["serve", "descend"]))
    expect(page.locator("#lost")).to_contain_text("ends at a depth of 200")
    expect(page.locator("#lost")).to_contain_text("lacks 49,937 calls below level 64")


def test_a_slow_call_with_millions_of_callees(report, tmp_path):
    steps = call(2, 1) * 1_000_000
    slow = call(1, 1, steps + enter(2, 500_000) + leave(2) + steps + call(3, 900_000))
    page = report(*build(tmp_path, call(1, 10, call(2, 1)) * 20 + slow, ["serve", "step", "flush"]))
    labels = page.locator("#timeline .chart").first.locator(".bar").all_inner_texts()
    assert labels == ["serve", "1,000,000 × step", "1,000,001 × step", "flush"]
    steps_drawn = page.locator("#timeline .bar").filter(has_text="step")
    hues = steps_drawn.evaluate_all("bars => bars.map((bar) => bar.style.getPropertyValue('--hue'))")
    assert len(hues) == 3 and len(set(hues)) == 1
    expect(page.locator("#lost")).to_contain_text("has 2,000,003 calls, so those under 2.70 us are joined")


def test_no_calls_damage_and_a_cut(report, case):
    page = report(CASES / "nothing-recorded/log.xray")
    expect(page.locator("#finding")).to_contain_text("the log holds no calls")
    assert page.locator("nav a").all_inner_texts() == ["Finding", "What was lost"]
    report(CASES / "truncated/log.xray")
    page.get_by_role("link", name="what was lost", exact=True).click()
    expect(page.locator("#lost .alarm")).to_contain_text("at byte")
    report(case("ring-wrapped"), "--from", "1us")
    expect(page.locator("#lost")).to_contain_text("All that lies outside --from 1us")
    report(case("quoted-names"), "--explain", "put")
    expect(page.locator("h1")).to_contain_text("Box<int>::put(int) took")


def test_calls_that_an_exception_left(report, case):
    page = report(case("exceptions"))
    expect(page.locator("h1")).to_have_text("request(int) took 510 us, as did the median call")
    expect(page.locator("#flame")).to_contain_text("not whole in the log (7 unwound")
    expect(page.locator("#timeline h3").nth(1)).to_contain_text("Typical: 10.0 us")
    report(case("ring-wrapped"))
    expect(page.locator("#timeline")).to_contain_text("The median call takes as long")


def test_only_samples(fdr, report, tmp_path):
    (tmp_path / "busy.c").write_text("int main(void) { for (volatile long i = 0; i < 100000000; i++); }")
    subprocess.run(["clang-22", "-g", "busy.c", "-o", "busy"], cwd=tmp_path, check=True)
    fdr("record", "--sample", "1000", "-o", "run.fdr", "--", "./busy", cwd=tmp_path)
    page = report(tmp_path / "run.fdr")
    expect(page.locator("h1")).to_contain_text("of the samples are in main")
    expect(bar(page, "#flame", "main")).to_be_visible()


def test_a_crash_opens_on_its_reason_and_the_open_calls(fdr, report, tmp_path):
    flags = ["-O1", "-pthread", "-fxray-instrument", "-fxray-instruction-threshold=1", "-fno-xray-link-deps"]
    subprocess.run(
        ["clang-22", *flags, CHECKOUT / "testdata/programs/crash.c", "-o", tmp_path / "crash"], check=True
    )
    fdr("record", "-o", "run.fdr", "--", "./crash", "segv", cwd=tmp_path, status=-11)
    page = report(tmp_path / "run.fdr")
    expect(page.locator("h1")).to_contain_text("./crash was killed by SIGSEGV")
    stacks = [stack.locator(".name").all_inner_texts() for stack in page.locator(".stack").all()]
    assert stacks == [["die", "serve", "main"], ["wait_for_work", "worker"]]


def test_very_many_phases(fdr, report, tmp_path):
    (tmp_path / "phases.c").write_text("""#include <fdr.h>
        int main(void) {
          for (int cycle = 0; cycle < 55; cycle++) {
            fdr_phase_begin(FDR_CYCLE, "</script>");
            for (int pause = 0; pause < 62; pause++) fdr_phase_begin(FDR_PAUSE, "sweep"), fdr_phase_end(FDR_PAUSE);
            fdr_phase_end(FDR_CYCLE);
          }
        }""")
    include, library = CHECKOUT / "fdr-runtime/include", fdr.path.parent / "deps/libfdr_runtime.so"
    subprocess.run(
        ["clang-22", f"-I{include}", "phases.c", library, "-o", "phases"], cwd=tmp_path, check=True
    )
    fdr("record", "-o", "run.fdr", "--", "./phases", cwd=tmp_path)
    page = report(tmp_path / "run.fdr")
    expect(page.locator("h1")).to_contain_text("The longest pause took")
    expect(page.locator("#phases")).to_contain_text("55 cycles, 3,410 pauses")
    expect(page.locator("#lost")).to_contain_text("its 60 longest phases, which leaves out 100 phases")
    page.get_by_text("47 more cycles").click()
    expect(page.locator("#phases summary", has_text="</script>")).to_have_count(50)


def test_it_explains_a_spans_lifetime(fdr, report):
    log = CHECKOUT / "testdata/formats/spans-v1.fdr"
    page = report(log, "--explain", "handle")
    expect(page.locator("h1")).to_have_text(re.compile(r"service::handle lived 3\d\d ms against a typical "))
    expect(page.locator(".verdict").first).to_contain_text(fdr.json("explain", log, "handle")["summary"])
    expect(page.get_by_text("counts each poll of a span as a call")).to_be_visible()


def test_functions_that_the_budget_switched_off_are_marked(report, budgeted, tmp_path):
    page = report(budgeted.log)
    page.get_by_role("button", name="Show more").click()
    calls = zip(column(page, 1), column(page, 2), strict=True)
    marked = {f"{name} partial" for name in budgeted.partial}
    assert {words(name) for name, count in calls if count != "0"} == marked | budgeted.whole
    expect(page.locator("#functions")).to_contain_text("Those marked partial lack calls")
    expect(page.locator("#lost")).to_contain_text("their counts are partial")

    # Here such a frame is wide enough to be drawn.
    page = report(budgeted.log.with_name("switched-v1.fdr"))
    expect(bar(page, "#flame", "hash [partial]")).to_be_visible()
    expect(bar(page, "#flame", "request")).to_be_visible()
    expect(page.locator("#flame")).to_contain_text("[partial] frames lack calls")

    assert "partial" not in report(*service(tmp_path)).inner_text("body")
