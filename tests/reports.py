"""Helpers for reading reports."""

import json
import subprocess
from html.parser import HTMLParser

from helpers import cli

AWKWARD = r"<b>a|b&c_$x^%#{}\input~[z](y)*推"


def compare(out, *runs, options=()):
    """Compare runs against the first, and return report.json and what was printed."""
    paths = [getattr(run, "path", run) for run in runs]
    terminal = cli("compare", *paths, "--reference", paths[0], "--out", out, *options)
    return json.loads((out / "report.json").read_text()), terminal


def row_of(report, **place):
    place = {"domain": "target", "group": "all", "metric": "recall@10"} | place
    (row,) = [row for row in report["comparisons"] if place.items() <= row.items()]
    return row


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags = set()
        self.text = ""
        self.addresses = []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def assert_compiles(folder):
    command = ["pdflatex", "-halt-on-error", "-no-shell-escape", "report.tex"]
    result = subprocess.run(command, cwd=folder, capture_output=True, stdin=subprocess.DEVNULL)
    assert result.returncode == 0, result.stdout[-2000:]
