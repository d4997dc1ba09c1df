"""`convert -f speedscope` against its schema, and in the viewer. Both come from npm."""

import json
import subprocess
import tarfile
from collections import defaultdict

import jsonschema
import pytest
import timelines
from conftest import CHECKOUT
from timelines import accounted, assert_same_calls, write_log


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    folder = tmp_path_factory.mktemp("speedscope")
    subprocess.run(["npm", "pack", "--silent", "speedscope@1.25.0"], cwd=folder, check=True)
    with tarfile.open(next(folder.glob("*.tgz"))) as package:
        package.extractall(folder)
    return folder / "package/dist/release"


@pytest.fixture
def convert(fdr, release, tmp_path):
    """Writes `out.speedscope.json`, and gives its content once the schema has accepted it."""
    schema = json.loads((release / "file-format-schema.json").read_text())

    def run(*log, validate=True):
        fdr("convert", *log, "-o", tmp_path / "out.speedscope.json")
        document = json.loads((tmp_path / "out.speedscope.json").read_text())
        if validate:
            jsonschema.validate(document, schema)
        return document

    return run


def durations(document):
    """Each call's profile, name and duration. Events must nest, and lie in order within their profile."""
    for profile in document["profiles"]:
        stack, now = [], profile["startValue"]
        for event in profile.get("events", ()):
            assert now <= event["at"] <= profile["endValue"]
            now = event["at"]
            if event["type"] == "O":
                stack.append(event)
            else:
                opened = stack.pop()
                assert opened["frame"] == event["frame"]
                yield (
                    profile["name"],
                    document["shared"]["frames"][event["frame"]]["name"],
                    now - opened["at"],
                )
        assert stack == []


def complete_calls(document):
    by_name = defaultdict(list)
    for _, name, duration in durations(document):
        if not name.endswith("]"):
            by_name[name].append(duration)
    return {name: (len(times), sum(times), min(times), max(times)) for name, times in by_name.items()}


@pytest.mark.parametrize("name", ["exceptions", "fibers", "quoted-names", "tail-calls", "sqlite-tail"])
def test_calls_agree_with_account(fdr, case, convert, name):
    document = convert(case(name), validate=name != "sqlite-tail")
    assert_same_calls(complete_calls(document), accounted(fdr, case(name)), exact=True)


def test_incomplete_calls_gaps_and_steps_back(fdr, convert, tmp_path):
    found = defaultdict(lambda: (0, 0))
    log = write_log(tmp_path, timelines.awkward_blocks())
    for profile, name, duration in durations(convert(*log, validate=False)):
        key = int(profile.split()[-1]), name
        found[key] = found[key][0] + 1, found[key][1] + duration
    assert found == timelines.AWKWARD_CALLS


def test_a_log_without_calls(fdr, convert, tmp_path):
    assert convert(*write_log(tmp_path, [timelines.block(10, 0, 1000, b"")]))["profiles"] == []


def test_backtraces_agree_with_tree(fdr, convert):
    log = CHECKOUT / "testdata/formats/samples-v1.fdr"
    document, tree = convert(log), fdr.json("tree", "--of", "samples", log)
    roots = defaultdict(int)
    for profile in (profile for profile in document["profiles"] if profile["type"] == "sampled"):
        for stack, weight in zip(profile["samples"], profile["weights"], strict=True):
            roots[document["shared"]["frames"][stack[0]]["name"]] += weight
    assert roots and roots == {root["name"]: root["count"] for root in tree["roots"]}


def test_the_viewer_shows_each_thread(fdr, everything, convert, release, browser, tmp_path):
    document = convert(everything)
    assert_same_calls(complete_calls(document), accounted(fdr, everything), exact=False)
    names = [profile["name"] for profile in document["profiles"]]
    (worker,) = (name for name in names if name.startswith('worker "one"') and ":" not in name)
    assert {f"{worker}: CPU samples", f"{worker}: allocations"} <= set(names)

    with timelines.viewer(browser, release) as page:
        page.set_input_files("#file", tmp_path / "out.speedscope.json")
        page.get_by_text(f"(1/{len(names)})").wait_for()
        page.keyboard.press("3")
        shown = 0
        for name, function in ((worker, "handle_request"), (f"{worker}: CPU samples", "spin")):
            while shown < names.index(name):
                page.keyboard.press("n")
                shown += 1
                page.get_by_text(f"({shown + 1}/{len(names)})").wait_for()
            assert name in page.inner_text("body")
            page.get_by_role("cell", name=function, exact=True).wait_for()


@pytest.mark.parametrize("format", ["speedscope", "perfetto"])
def test_a_missing_binary_and_an_unknown_class_are_told(fdr, everything, tmp_path, format):
    def remarks(*flags):
        return fdr("convert", everything, "-f", format, "-o", tmp_path / "out", *flags).stderr

    assert "note:" not in remarks()
    assert 'no sample has the class "nosuch"' in remarks("--class", "nosuch")
    program = everything.with_name("program")
    moved = program.rename(everything.with_name("moved"))
    try:
        assert "program is not there, so there are no lines or inlined frames" in remarks()
        assert "is not there" not in remarks("-m", moved)
    finally:
        moved.rename(program)
