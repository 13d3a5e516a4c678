"""A study's tables that no protocol changes: data, cost, tuning and failures."""

from cdrec.comparison.records import where
from cdrec.data.history import COLD_BELOW, DOMAINS
from cdrec.report.document import Cell, Table
from cdrec.report.study import StudyModel, StudyReport, TuningSummary


def _table(title: str, header: list[str], rows: list[list[str]], legend: str, text_columns: int = 1) -> Table:
    return Table(title, header, [list(map(Cell, row)) for row in rows], legend, text_columns)


def dataset_table(study: StudyReport) -> Table:
    rows = [
        [
            dataset["name"],
            domain,
            *(f"{dataset[domain][key]:,}" for key in ("users", "items", "interactions")),
            f"{dataset[domain]['interactions'] / dataset[domain]['users'] / dataset[domain]['items']:.3%}",
            *(
                f"{count:,}" if domain == "target" else ""
                for count in (dataset["shared_users"], dataset["test_users"], dataset["cold_test_users"])
            ),
        ]
        for dataset in study.datasets
        for domain in DOMAINS
        if dataset[domain]["interactions"]
    ]
    header = [
        "Dataset",
        "Domain",
        "Users",
        "Items",
        "Interactions",
        "Density",
        "Shared users",
        "Test users",
        "Cold ones",
    ]
    legend = f"A cold user has fewer than {COLD_BELOW} training interactions in the target." + "".join(
        " {name}: {split} split, {users_kept} users, fingerprint {fingerprint:.12}.".format_map(dataset)
        for dataset in study.datasets
    )
    return _table("Dataset statistics", header, rows, legend, text_columns=2)


def _models_outside_sweeps(study: StudyReport, dataset: str) -> list[StudyModel]:
    return [row for row in where(study.models, dataset=dataset) if row["model"] not in study.names("sweep")]


def cost_table(study: StudyReport, dataset: str) -> Table:
    """Each model's parameters, epochs and seconds on one dataset."""
    models = _models_outside_sweeps(study, dataset)
    rivals = [row["parameters"]["tuned"] for row in where(models, model=study.rival) if row["parameters"]["tuned"]]
    rows = [
        [
            study.label(model["model"]),
            str(len(model["seeds"])),
            f"{model['parameters']['tuned']:,.0f}",
            *(f"{model['parameters']['tuned'] / tuned:.0%}" for tuned in rivals),
            f"{model['seconds_per_epoch']:.2f}",
            f"{model['epochs']:.0f}",
            f"{model['best_epoch']:.0f}",
            f"{model['last_stage_seconds']:.1f}",
            f"{model['seconds']:.1f}",
        ]
        for model in models
    ]
    header = ["Model", "Seeds", "Tuned parameters", *[f"Share of {study.rival}'s"] * len(rivals), "Seconds an epoch"]
    header += ["Epochs", "Best epoch", "Training seconds", "Seconds in all"]
    hardware = ", ".join(sorted({each for model in models for each in model["hardware"]}))
    legend = (
        "Means over seeds. All but the last column are of the last stage; its training seconds include validation. "
        "The last adds testing, any refit, and pre-training that the study did, also where runs shared it. Runs that "
        f"work side by side slow each other: for times to quote, run a study with --workers 1. Run on: {hardware}."
    )
    return _table(f"Parameters and time on {dataset}", header, rows, legend)


def tuning_table(study: StudyReport, dataset: str) -> Table:
    """Each model's chosen settings and trial counts on one dataset."""
    rows = []
    for model in _models_outside_sweeps(study, dataset):
        tuning = model["tuning"] or TuningSummary(settings={}, score=None, states=[], seconds=0)
        chosen = ", ".join(f"{name} {value}" for name, value in tuning["settings"].items())
        counts = len(tuning["states"]), *map(tuning["states"].count, ("pruned", "failed"))
        score = "" if tuning["score"] is None else f"{tuning['score']:.4f}"
        rows.append([model["model"], chosen, model["folder"].rpartition("/")[2], *map(str, counts), score])
    header = ["Model", "Chosen settings", "Runs", "Trials", "Pruned", "Failed", "Validation NDCG@10"]
    folder = where(study.models, dataset=dataset)[0]["folder"].rpartition("/")[0]
    legend = f"Fewer trials mean a smaller space, or that the study sets tuned = false. Runs are in its {folder}."
    return _table(f"Tuning on {dataset}", header, rows, legend, text_columns=3)


def failure_table(study: StudyReport) -> Table:
    rows = [[row["dataset"], row["model"], row["task"], row["error"][:300]] for row in study.failures]
    legend = "Each task has a log in the study's logs folder. The same command tries these again."
    return _table("What failed", ["Dataset", "Model", "Task", "Error"], rows, legend, text_columns=4)
