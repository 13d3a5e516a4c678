"""A comparison as HTML, Markdown and LaTeX."""

import json
import re
import shutil

import pytest
from markdown_it import MarkdownIt
from reports import AWKWARD, Page, assert_compiles, compare

from cdrec.report.escaping import latex


@pytest.fixture(scope="module")
def awkward_report(run_of, tmp_path_factory):
    folder = tmp_path_factory.mktemp("awkward")
    for name in ("popularity", "cmf"):
        shutil.copytree(run_of(name).path, folder / name)
        config = json.loads((folder / name / "config.json").read_text())
        config["model"] = AWKWARD + name
        config["dataset"]["name"] = AWKWARD
        (folder / name / "config.json").write_text(json.dumps(config))
    assert AWKWARD + "cmf" in compare(folder / "report", folder / "popularity", folder / "cmf")[1]
    return folder / "report"


def test_the_page_is_self_contained_and_names_stay_text(awkward_report):
    page = Page((awkward_report / "report.html").read_text(encoding="utf-8"))
    assert AWKWARD + "cmf" in page.text and not page.tags & {"b", "script", "link"}
    assert page.addresses and all(address.startswith("data:image/svg+xml") for address in page.addresses)


def test_names_stay_text_in_markdown(awkward_report):
    html = MarkdownIt().enable("table").render((awkward_report / "report.md").read_text(encoding="utf-8"))
    assert re.search(r"<td>&lt;b&gt;a\|b.*cmf</td>", html)
    assert AWKWARD + "cmf" in Page(html).text and not Page(html).tags & {"b", "a"}


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_latex_compiles(awkward_report):
    assert_compiles(awkward_report)


def test_signs_that_latex_can_set_are_set():
    assert latex("CMF† λ≤2 Łódź") == r"CMF\dag{} \(\lambda\)\(\leq\)2 Łódź"
