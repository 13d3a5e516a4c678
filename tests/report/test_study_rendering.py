"""A study's report as HTML and LaTeX."""

import shutil

import pytest
from reports import AWKWARD, Page, assert_compiles
from studies import whole_study


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return whole_study(tmp_path_factory.getbasetemp())


def test_the_page_has_the_papers_tables_and_figures_and_names_stay_text(whole):
    page = Page((whole / "report" / "report.html").read_text(encoding="utf-8"))
    for protocol in ("full ranking", "99 sampled negatives"):
        for title in (
            "Main results",
            "Cold and regular users",
            "Ablation of PGPRec",
            "over 2 splits",
            "tuned parameters",
            "by hard prompts and soft prompts",
        ):
            assert f"{title}, {protocol}" in page.text
    for words in (
        "Dataset statistics",
        "Seconds an epoch",
        "Learning curves on",
        "Did the source help on",
        "a target-only model could have learned",
        "PGPRec [COP,PT]",
        "SGL-SD †",
        "PGPRec †",
    ):
        assert words in page.text
    assert AWKWARD in page.text and not page.tags & {"b", "script", "link"}
    images = [address for address in page.addresses if not address.startswith("#")]
    assert all(image.startswith("data:image/svg+xml") for image in images)
    assert len(images) == len(list(whole.glob("report/figures/*.pdf"))) == 10


def test_each_table_is_a_bare_tabular_too(whole):
    document = (whole / "report/report.tex").read_text(encoding="utf-8")
    main = min(whole.glob("report/tables/*-main-results-full-ranking*.tex")).read_text(encoding="utf-8")
    assert main.startswith(r"\begin{tabular}") and main.strip().endswith(r"\end{tabular}%") and r"\textbf" in main
    assert main in document


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_latex_compiles(whole):
    assert_compiles(whole / "report")
