import html
import os
import re
import shutil
import subprocess

import numpy as np
import pytest
from matplotlib.image import imread

from tests.test_cli import invoke

ATTACK = "<script>document.title = 'ran'</script><img src=x onerror=\"document.title = 'ran'\">"
OFFLINE = "--disable-background-networking", "--disable-component-update", "--host-resolver-rules=MAP * ~NOTFOUND"


@pytest.fixture(scope="module")
def report(model_file, tickets, tmp_path_factory):
    """Of 77 labels, most unknown to the model, with markup in every text and in a label."""
    folder = tmp_path_factory.mktemp("report")
    labels = [*tickets.label[:200], *(f"{ATTACK if n == 0 else 'a_long_label_' * 3}{n}" for n in np.arange(160) % 71)]
    tickets.assign(text=tickets.text + ATTACK, label=labels, channel=["mail", ATTACK] * 180).to_csv(folder / "in.csv")
    options = "--by", "channel", "--min-confidence", 0.25
    invoke("evaluate", model_file, folder / "in.csv", "--report", folder / "report.html", *options)
    return folder / "report.html"


def test_the_page_is_self_contained(report):
    page = report.read_text()
    assert [source[:10] for source in re.findall(r'(?:src|href)="([^"]*)', page)] == ["data:image"] * 4
    assert page.partition('id="classes"')[2].count("<tr>") == 1 + 77
    assert page.partition('id="errors"')[2].partition("</table>")[0].count("<tr>") == 1 + 25


def test_the_page_names_its_subject_threshold_groups_and_rows(report, tickets):
    def cells(table):
        rows = report.read_text().partition(f'id="{table}"')[2].partition("</table>")[0].split("<tr")[2:]
        return [
            [html.unescape(re.sub("<.*?>", "", cell)) for cell in re.findall("(?s)<td.*?</td>", row)] for row in rows
        ]

    assert re.search(r"<b>tickets.keras</b> on <b>\S+in.csv</b>", report.read_text())
    assert [row[:2] for row in cells("groups")] == [[ATTACK, "180"], ["mail", "180"]]
    assert [row[0] for row in cells("thresholds")[:3]] == ["0.000", "0.250 (this run's threshold)", "0.300"]
    assert [tickets.text[int(row[0]) - 2] + ATTACK for row in cells("errors")] == [row[1] for row in cells("errors")]


@pytest.mark.skipif(not shutil.which("chromium"), reason="Needs chromium.")
def test_a_browser_shows_markup_as_text_and_draws_the_charts(report, tmp_path):
    def browse(*options):
        as_root = ["--no-sandbox"] * (os.geteuid() == 0)
        command = "chromium", "--headless", *as_root, *OFFLINE, f"--user-data-dir={tmp_path}", *options, report.as_uri()
        return subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout

    document = browse("--dump-dom")
    assert "<title>Evaluation</title>" in document
    assert ("<script" in document, document.count("<img"), "&lt;script&gt;" in document) == (False, 4, True)
    browse(f"--screenshot={tmp_path / 'page.png'}", "--window-size=1200,600")
    line_colour = np.array([31, 119, 180]) / 255
    assert (np.abs(imread(tmp_path / "page.png")[..., :3] - line_colour).max(axis=2) < 0.05).sum() > 300
