import html
import json
import os
import re
import shutil
import subprocess

import pytest

import seqmill
from tests.small_tasks import numbered, text_task, write_lines

HOSTILE = "</dd><script>document.title='run'</script><img src=x>{{ 7*7 }}&amp;" + "w" * 120

# Shows the report at a phone's width, and writes what the browser made of it into its own title.
FRAME = """<iframe style="width:360px" srcdoc="%s" onload="
const page = this.contentDocument, all = (query) => [...page.querySelectorAll(query)];
document.title = JSON.stringify({
  title: page.title,
  active: all('script, img, link, iframe').length,
  overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
  samples: all('.sample dd').map((each) => each.textContent),
  drawn: all('svg path').map((each) => each.getBoundingClientRect().height > 50),
  targets: all('a').map((each) => !!page.getElementById(decodeURIComponent(each.hash.slice(1)))),
})"></iframe>"""


@pytest.fixture
def cache(build, tmp_path):
    return build(
        text_task("a#1", write_lines(tmp_path / "a.txt", [HOSTILE, ""]), count_by="text"),
        text_task("b", write_lines(tmp_path / "b.txt", numbered(3)), shuffle=False),
        seqmill.Mixture("all", ["a#1", "b"], {"by": "examples"}),
    )


def test_the_page_has_shares_charts_drops_and_escaped_samples(cli, cache, tmp_path):
    assert cli("report", cache, "--out", tmp_path / "page.html").exit_code == 0
    page = (tmp_path / "page.html").read_text("utf-8")
    assert re.findall(r'class="share ">([\d.]+%)', page) == ["75.0%", "25.0%", "50.0%", "100.0%"]
    assert page.count("<svg") == 2
    assert "<td>blank line</td><td>1</td>" in page
    assert html.unescape(page).count(HOSTILE) == 2
    assert not re.search(r"<(script|img|link)|https?:|url\(", page)


def test_a_broken_task_is_marked_and_samples_can_be_left_out(cli, cache, tmp_path):
    for path in [cache / "a#1/COMPLETED", *cache.glob("a#1/*.index-*")]:
        path.unlink()
    cli("report", cache, "--out", tmp_path / "page.html", "--samples", 0)
    page = (tmp_path / "page.html").read_text("utf-8")
    assert "is not complete" in page
    assert (page.count("<svg"), "line 0" in page) == (1, False)


@pytest.mark.full
@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
def test_in_a_browser_data_stays_text_and_the_page_fits_a_phone(cli, cache, tmp_path):
    cli("report", cache, "--out", tmp_path / "page.html")
    frame = tmp_path / "frame.html"
    frame.write_text(FRAME % html.escape((tmp_path / "page.html").read_text("utf-8")), "utf-8-sig")
    command = [
        *("chromium", "--headless", "--disable-gpu", "--disable-quic", "--no-first-run"),
        *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
        *("--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={tmp_path / 'profile'}"),
        *["--no-sandbox"] * (os.geteuid() == 0),
        *("--dump-dom", frame.as_uri()),
    ]
    dom = subprocess.run(command, capture_output=True, text=True, check=True, timeout=90).stdout
    assert json.loads(html.unescape(re.search("<title>(.*?)</title>", dom)[1])) == {
        "title": "cache · seqmill",
        "active": 0,
        "overflow": 0,
        "samples": [HOSTILE, "line 0", "line 1"],
        "drawn": [True, True],
        "targets": [True, True],
    }


def test_the_page_does_not_replace_a_file_of_another_kind(cli, cache, tmp_path):
    before = (tmp_path / "b.txt").read_bytes()
    result = cli("report", cache, "--out", tmp_path / "b.txt")
    assert (result.exit_code, "must end in .html" in result.stderr) == (2, True)
    assert (tmp_path / "b.txt").read_bytes() == before
