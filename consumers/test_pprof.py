"""`fdr convert -f pprof`, read by `go tool pprof`."""

import gzip
import re
import subprocess
from collections import Counter

import pytest


@pytest.fixture
def pprof(fdr, tmp_path):
    """Converts a log, and gives what pprof prints of it."""

    def report(log, our_flags, *its_flags):
        path = tmp_path / "profile.pprof"
        fdr("convert", log, *our_flags.split(), "-o", path)
        assert gzip.decompress(path.read_bytes())
        command = ["go", "tool", "pprof", "-symbolize=none", "-nodefraction=0", *its_flags, path]
        done = subprocess.run(command, capture_output=True, text=True, check=True)
        assert done.stderr == ""
        return done.stdout

    return report


def top(text):
    """The flat and the cumulative value of each function."""
    rows = re.findall(
        r"^ *(\d+)\D* +\S+% +\S+% +(\d+)\D* +\S+% +(.*?)(?: \((?:partial-)?inline\))?$", text, re.MULTILINE
    )
    return {name: (int(flat), int(cumulative)) for flat, cumulative, name in rows}


def totals(tree, exclusive, inclusive):
    """The same of `fdr tree`."""
    found, nodes = {}, list(tree["roots"])
    while nodes:
        node = nodes.pop()
        if node[inclusive]:
            found[node["name"]] = (node[exclusive], node[inclusive])
        nodes += node["children"]
    assert found
    return found


def totals_by_name(tree, field):
    """Like `totals`, but functions of one name are one, as they are to pprof."""
    flat, cumulative, nodes = Counter(), Counter(), [(root, set()) for root in tree["roots"]]
    while nodes:
        node, callers = nodes.pop()
        name = node["name"]
        flat[name] += node[field] - sum(child[field] for child in node["children"])
        cumulative[name] += 0 if name in callers else node[field]
        nodes += [(child, callers | {name}) for child in node["children"]]
    assert +cumulative
    return {name: (flat[name], total) for name, total in (+cumulative).items()}


@pytest.mark.parametrize("name", ["sqlite-tail", "quoted-names", "exceptions", "tail-calls"])
def test_calls_are_those_of_account_and_times_those_of_tree(fdr, case, pprof, name):
    wanted = Counter()
    for function in fdr.json("account", case(name))["functions"]:
        wanted[function["name"]] += function["count"]
    counts = top(pprof(case(name), "", "-top", "-sample_index=calls"))
    assert {name: flat for name, (flat, _) in counts.items() if flat} == +wanted != {}

    times = top(pprof(case(name), "", "-top", "-unit=ns"))
    assert times == totals(fdr.json("tree", case(name)), "exclusive", "inclusive")


@pytest.mark.parametrize(
    ("flags", "its_flags", "field"),
    [
        ("--of samples", "-sample_index=samples", "count"),
        ("--of samples --no-inline", "-sample_index=samples", "count"),
        ("--of cpu", "-unit=ns", "cpu_ns"),
        ("--of allocs", "-unit=B", "bytes"),
        ("--of allocs --per-thread", "-sample_index=alloc_objects", "count"),
    ],
)
def test_samples_and_allocations_are_those_of_tree(fdr, everything, pprof, flags, its_flags, field):
    tree = fdr.json("tree", everything, *flags.replace("--per-thread", "").split())
    assert top(pprof(everything, flags, "-top", its_flags)) == totals_by_name(tree, field)


def test_waits_are_those_of_tree(fdr, contended, pprof):
    tree = fdr.json("tree", contended, "--of", "waits")
    assert top(pprof(contended, "--of waits", "-top", "-unit=ns")) == totals_by_name(tree, "wait_ns")


def test_inlined_frames_share_their_callers_location_and_have_lines(everything, pprof):
    assert " spin (inline)\n" in pprof(everything, "--of samples", "-top")
    folded_in = top(pprof(everything, "--of samples", "-top", "-noinlines"))
    assert "spin" not in folded_in and folded_in["collect"][0] > 0
    assert re.search(r"spin \S*everything\.c:14", pprof(everything, "--of samples", "-top", "-lines"))


def test_threads_are_labels(everything, pprof):
    one = pprof(everything, "--per-thread", "-top", "-sample_index=calls", "-tagfocus=thread=worker two")
    assert top(one)["handle_request"][0] == 100


def test_a_profile_of_nothing_loads(case, pprof):
    assert "time/nanoseconds" in pprof(case("nothing-recorded"), "", "-raw")


def test_functions_that_the_budget_switched_off_are_marked(budgeted, case, pprof):
    counts = top(pprof(budgeted.log, "", "-top", "-sample_index=calls"))
    marked = {f"{name} [partial]" for name in budgeted.partial}
    assert {name for name, (flat, _) in counts.items() if flat} == marked | budgeted.whole
    assert "[partial] frames lack calls" in pprof(budgeted.log, "", "-comments")
    assert "partial" not in pprof(case("tail-calls"), "", "-raw")
