"""The flame graphs of `fdr convert` and `fdr diff`, in a browser."""

import json

from conftest import CASES


def titles(page, path):
    page.goto(path.as_uri())
    assert page.locator("parsererror").count() == 0
    return page.locator("#frames > g > title").all_text_contents()


def test_frames_have_the_trees_times_and_zoom(fdr, case, page, tmp_path):
    fdr("convert", case("sqlite-tail"), "-o", tmp_path / "flames.svg")
    tree = fdr.json("tree", case("sqlite-tail"))
    shown = titles(page, tmp_path / "flames.svg")
    assert f"all ({tree['total']:,} ns, 100%)" in shown
    node = tree["roots"][0]
    while node["count"] > tree["total"] / 2:
        node = node["children"][0]
    (title,) = (title for title in shown if title.startswith(f"{node['name']} ({node['count']:,} ns, "))

    frame = page.locator("#frames > g").nth(shown.index(title))
    narrow = frame.locator("rect").bounding_box()["width"]
    frame.click()
    assert frame.locator("rect").bounding_box()["width"] > 1.9 * narrow


def test_names_stay_text(fdr, page, tmp_path):
    names = ['</title><script>throw "run"</script>]]>&amp;', 'operator"" <[u8; 4]>\x01\n 7']
    sleds = (
        f"- {{ id: {id}, address: {id}, function: {id}, kind: function-enter, always-instrument: true, "
        f"function-name: {json.dumps(name)} }}\n"
        for id, name in enumerate(names, 1)
    )
    (tmp_path / "map.yaml").write_text("".join(sleds))
    log = tmp_path / "<b>&\x02.xray"
    log.write_bytes((CASES / "quoted-names/log.xray").read_bytes())
    for command in (["convert", log], ["diff", log, log]):
        fdr(*command, "-m", tmp_path / "map.yaml", "-o", tmp_path / "flames.svg")
        shown = {title.rsplit(" (", 1)[0] for title in titles(page, tmp_path / "flames.svg")}
        assert shown == {"all", names[0], r'operator"" <[u8; 4]>\u{1}\n 7'}
        assert page.locator("#title").text_content().endswith(r"<b>&\u{2}.xray")


def test_samples_have_their_inlined_frames(fdr, everything, page, tmp_path):
    fdr("convert", everything, "--of", "samples", "--per-thread", "-o", tmp_path / "flames.svg")
    shown = titles(page, tmp_path / "flames.svg")
    assert any(title.startswith("spin (") for title in shown)
    assert any('(worker "one")' in title for title in shown)
