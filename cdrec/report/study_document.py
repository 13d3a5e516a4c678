"""Lay out a study's report, and say in words what it found."""

from dataclasses import asdict
from pathlib import Path

from cdrec.comparison.records import distinct, where
from cdrec.evaluation.results import protocol_key, protocol_name
from cdrec.report import prose, tables
from cdrec.report.document import Document, Plot, Section, Table
from cdrec.report.intervals import interval_plots
from cdrec.report.render import write_document
from cdrec.report.study import StudyReport
from cdrec.report.study_background import cost_table, dataset_table, failure_table, tuning_table
from cdrec.report.study_plots import curve_plots, parameter_plot, sweep_plot
from cdrec.report.study_tables import ANSWERS, UNCONTROLLED, pair_tables, score_tables, split_tables


def brief_study(study: StudyReport) -> tuple[list[Table], list[str]]:
    """The tables and notes for a terminal."""
    failures = [failure_table(study)] if study.failures else []
    return [*_main_tables(study, None), *failures], [*_transfer_answers(study, None), *_caveats(study)]


def write_study(study: StudyReport, folder: Path) -> None:
    """Write a study's report into a folder, as JSON, HTML, Markdown and LaTeX."""
    scored = distinct(row["dataset"] for row in study.models)
    sections = [Section("Failures", [failure_table(study)])] if study.failures else []
    sections.append(Section("Datasets", [dataset_table(study)]))
    for negatives in distinct(row["negatives"] for row in study.protocols) if scored else ():
        sections += _accuracy_sections(study, negatives)
    sections += [
        Section("Parameters and time", [cost_table(study, dataset) for dataset in scored]),
        Section("Learning curves", [plot for dataset in scored for plot in curve_plots(study, dataset)]),
        Section("Tuning", [tuning_table(study, dataset) for dataset in scored if study.trials], folded=True),
    ]
    tuning = f"{study.trials} tuning trials a model" if study.trials else "no tuning"
    subtitle = f"Test results with {tuning} and seeds {', '.join(map(str, study.seeds))}."
    margins = "; ".join(f"{row['margin']} under {protocol_name(row['negatives'])}" for row in study.protocols)
    method = prose.method("Each dataset has its own tuning, which reads validation data only.", margins)
    sections = [section for section in sections if section.blocks]
    write_document(
        Document(study.title, subtitle, _findings(study), _caveats(study), sections, method), asdict(study), folder
    )


def _main_tables(study: StudyReport, negatives: int | None) -> list[Table]:
    return score_tables(study, "Main results", negatives, "main", study.names("main"), study.reference)


def _accuracy_sections(study: StudyReport, negatives: int | None) -> list[Section]:
    protocol = protocol_name(negatives)
    main = study.names("main")
    views = [study.view(dataset, negatives) for dataset in study.dataset_names]
    groups = score_tables(
        study, "Cold and regular users", negatives, "main", main, study.reference, ("cold", "regular")
    )
    accuracy = [
        *_main_tables(study, negatives),
        *split_tables(study, negatives),
        *groups,
        *pair_tables(study, negatives, "rival"),
    ]
    parts: list[Table | Plot] = []
    for parent in main:
        if variants := distinct(row["model"] for row in where(study.lineup, role="variant", parent=parent)):
            parts += score_tables(study, f"Ablation of {parent}", negatives, "ablation", [parent, *variants], parent)
    swept = distinct(row["parent"] for row in where(study.lineup, role="sweep") if row["parent"] is not None)
    parts += [sweep_plot(study, parent, negatives) for parent in swept]
    details: list[Table | Plot] = []
    for view in views:
        on = f" on {view.dataset['name']}"
        details += [*interval_plots(view, "target", on), *tables.difference_tables(view, "target", brief=True, on=on)]
    warnings = _per_dataset(study, {view.dataset["name"]: prose.protocol_caveats(view) for view in views})
    left_out = _per_dataset(study, {dataset["name"]: prose.data_caveats(dataset) for dataset in study.datasets})
    return [
        Section(f"Accuracy, {protocol}", [*accuracy, parameter_plot(study, negatives)], caveats=warnings),
        Section(f"Ablations and sweeps, {protocol}", parts),
        Section(
            f"Did the source domain help? {protocol.capitalize()}",
            [*pair_tables(study, negatives, "transfer")],
            _transfer_answers(study, negatives),
            left_out,
        ),
        Section(f"Tests against {study.reference}, {protocol}", details, folded=True),
    ]


def _per_dataset(study: StudyReport, lines: dict[str, list[str]]) -> list[str]:
    """Merge the datasets' caveats: each once, with the datasets that it is about unless that is all of them."""
    about: dict[str, list[str]] = {}
    for dataset, own in lines.items():
        for line in own:
            about.setdefault(line, []).append(dataset)
    return [
        line if len(names) == len(study.datasets) else f"{'; '.join(names)}: {line}" for line, names in about.items()
    ]


def _findings(study: StudyReport) -> list[str]:
    lines = []
    metric = study.metrics[0]
    for dataset in study.dataset_names:
        view = study.view(dataset, None)
        if scores := where(view.scores, domain="target", group="all", metric=metric):
            best = max(scores, key=lambda score: score["mean"])
            verdicts = prose.verdicts(view, "all", metric)
            highest = f"Highest {prose.metric_title(metric)}: {best['model']}, {best['mean']:.4f}."
            lines.append(f"{dataset}, full ranking. {highest} {verdicts}".strip())
    return lines + _transfer_answers(study, None)


def _transfer_answers(study: StudyReport, negatives: int | None) -> list[str]:
    """A line for each dataset on whether the source domain helped, by the first metric."""
    lines = []
    metric = study.metrics[0]
    transfers = where(study.comparisons, family="transfer", protocol=protocol_key(negatives), metric=metric)
    for dataset in study.dataset_names:
        pairs = where(transfers, dataset=dataset, domain="target", group="all")
        answers = [
            f"{answer.capitalize()}: {', '.join(models)}."
            for verdict, answer in ANSWERS.items()
            if (models := [row["model"] + " †" * (not row["controlled"]) for row in where(pairs, verdict=verdict)])
        ]
        answers += [UNCONTROLLED] * bool(where(pairs, controlled=False))
        if answers:
            lines.append(f"Did the source help on {dataset}, by {prose.metric_title(metric)}? {' '.join(answers)}")
    return lines


def _caveats(study: StudyReport) -> list[str]:
    names = [row["model"] for row in study.lineup if row["role"] != "sweep"]
    views = [study.view(dataset, None, names=names) for dataset in study.dataset_names]
    lines = _per_dataset(
        study, {view.dataset["name"]: prose.data_caveats(view.dataset) + prose.model_caveats(view) for view in views}
    )
    failed = ", ".join(distinct(row["model"] for row in study.failures))
    return [f"Some runs failed, so these models lack seeds or results: {failed}."] * bool(failed) + lines
