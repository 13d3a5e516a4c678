"""Other toolkits' results: tables of per-user scores, and TREC runs and judgments."""

import contextlib
import re
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cdrec.data.readers.broken import BrokenLines
from cdrec.data.readers.columns import USUAL_NAMES, MissingColumnError, Roles, plain_name
from cdrec.data.readers.files import RawFile
from cdrec.data.readers.ids import as_ids, encoded
from cdrec.data.readers.tables import open_table
from cdrec.data.readers.values import as_text
from cdrec.errors import CdrecError

_SPELLINGS = {
    "recall": "recall{k} r{k} recallat{k}",
    "ndcg": "ndcg{k} ndcgcut{k} ndcgat{k}",
    "hr": "hr{k} hit{k} hitrate{k} hitratio{k} success{k} hrat{k}",
    "precision": "precision{k} p{k} precisionat{k}",
    "mrr": "mrr reciprank rr reciprocalrank",
}
_USER = f"{USUAL_NAMES['user']} qid query_id query topic"
_LABELS = {"model": "model system algorithm method", "seed": "seed", "domain": "domain", "protocol": "protocol"}
_SAMPLE_LINES = 50
_SUMMARIES = ("all", "mean", "average", "avg", "total", "std")
_TREC_EVAL = re.compile(r"[A-Za-z]\w* *\t\S+\t\d+(\.\d+)?\s*")  # measure, user and value
_NUMBER = r"[-+]?(\d*[.,]?\d+([eE][-+]?\d+)?|inf|nan)"
_TREC_RUN = re.compile(rf"\s*\S+\s+(Q0|0)\s+\S+\s+\d+(?:\.0)?\s+{_NUMBER}\s+\S+\s*", re.IGNORECASE)


def _spellings(metric: str) -> list[str]:
    name, _, k = metric.partition("@")
    return _SPELLINGS[name].format(k=k).split()


def _first_lines(path: Path) -> list[str]:
    file = RawFile(path)
    return [] if file.kind != "text" else list(islice(filter(str.strip, file.head.splitlines()), _SAMPLE_LINES))


def is_trec_run(path: Path) -> bool:
    lines = _first_lines(path)
    has_header = any(
        plain_name(word) in map(plain_name, _USER.split()) for line in lines[:1] for word in line.split()[:1]
    )
    return any(match and (match[1] != "0" or not has_header) for match in map(_TREC_RUN.fullmatch, lines))


def read_trec_run(path: Path) -> pd.DataFrame:
    """A run's `user`, `item` and `score`. As in trec_eval, the score and not the rank decides the order."""
    run = _read_trec(path, ["user", "", "item", "rank", "score", "tag"], "user Q0 item rank score tag")
    if run["tag"].nunique() > 1 and run.duplicated(["user", "item"]).any():
        raise CdrecError(f"{path} holds several runs. Give each a file of its own.")
    if len(twice := run[run.duplicated(["user", "item"])]):
        raise CdrecError(f"{path} lists item {twice['item'].iloc[0]!r} twice for user {twice['user'].iloc[0]!r}.")
    run = run[run["score"] > -np.inf].sort_values(["user", "rank"])  # toolkits mask items so
    steps = run["score"].diff()[(run["rank"].diff() > 0) & (run["user"].cat.codes.diff() == 0)]
    if len(steps) and (steps > 0).sum() >= (steps < 0).sum():
        raise CdrecError(f"{path}'s scores do not fall as its ranks rise. In a TREC run a higher score is better.")
    return run[["user", "item", "score"]]


def read_qrels(path: Path) -> pd.DataFrame:
    """The relevant `user` and `item` pairs."""
    judged = _read_trec(path, ["user", "", "item", "score"], "user 0 item relevance")
    if (relevant := judged[judged["score"] > 0]).empty:
        raise CdrecError(f"{path} judges no item relevant.")
    return relevant[["user", "item"]].drop_duplicates()


def _read_trec(path: Path, roles: list[str], form: str) -> pd.DataFrame:
    places = {role: place for place, role in enumerate(roles) if role}
    pieces: dict[str, list[pa.Array]] = {role: [] for role in places}
    for numbers, lines in RawFile(path).text_lines():
        fields = pc.utf8_split_whitespace(lines)
        if len(uneven := np.flatnonzero(np.asarray(pc.list_value_length(fields)) != len(roles))):
            raise CdrecError(f"{path}, line {numbers[uneven[0]]}: not of the form: {form}.")
        for role, place in places.items():
            pieces[role].append(pc.list_element(fields, place))
    columns = {
        role: _numbers(texts, path, role) if role in ("rank", "score") else as_ids(encoded(texts), f"{path}'s {role}")
        for role, texts in pieces.items()
    }
    return pd.DataFrame(columns)


def _numbers(pieces: list[pa.Array], path: Path, name: str) -> np.ndarray:
    texts = pd.Index(pa.chunked_array(pieces, pa.string()), dtype="str").str.lower()
    plain = texts.str.replace(",", ".").str.replace("true", "1").str.replace("false", "0")
    numbers = pd.to_numeric(plain, errors="coerce").to_numpy(np.float64)
    if len(broken := texts[np.isnan(numbers)]):
        raise CdrecError(f"{path} has {len(broken):,} {name} values that are no numbers, such as {broken[0]!r}.")
    return numbers


def read_user_scores(path: Path, metrics: list[str]) -> pd.DataFrame:
    """A table of `user` and each metric, with `model`, `seed`, `domain` and `protocol` if it has them."""
    table = _read_any_table(path, metrics)
    if (table := table[~table["user"].str.lower().isin(_SUMMARIES)]).empty:
        raise CdrecError(f"{path} has means only. A paired test needs a row for each user, as `trec_eval -q` prints.")
    for metric in metrics:
        table[metric] = _numbers([pa.array(table[metric], pa.string()).fill_null("")], path, metric)
        if not table[metric].between(0, 1 + 1e-6).all():
            raise CdrecError(f"{path} has {metric} values outside 0 to 1. Give fractions, not percentages.")
    return table


def _read_any_table(path: Path, metrics: list[str]) -> pd.DataFrame:
    if (lines := _first_lines(path)) and _TREC_EVAL.fullmatch(lines[0]):
        return _widened(
            _read_trec(path, ["metric", "user", "value"], "measure user value").astype("str"), metrics, path
        )
    names = {"user": _USER, "metric": "metric measure", "value": "value score"} | _LABELS
    names |= {metric: " ".join(_spellings(metric)) for metric in metrics}
    try:
        return _read_table(path, Roles(("user", *metrics), tuple(_LABELS), usual=names))
    except MissingColumnError as missing:
        with contextlib.suppress(MissingColumnError):
            rows = _read_table(path, Roles(("user", "metric", "value"), tuple(_LABELS), usual=names))
            return _widened(rows, metrics, path)
        advice = "A score table has a header, a column named user and one for each metric; --metric chooses them."
        raise CdrecError(f"{missing.finding} {advice}") from missing


def _read_table(path: Path, roles: Roles) -> pd.DataFrame:
    pieces: dict[str, list[pa.Array]] = {}
    table = open_table(path, roles)
    for batch in table.read(roles.match(table), BrokenLines(table.origin, table.unit, can_skip=False)):
        for role, column in batch.columns.items():
            pieces.setdefault(role, []).append(as_text(column, f"{path}'s {role} column", exact=role == "user"))
    if not sum(map(len, pieces.get("user", ()))):
        raise CdrecError(f"{path} has no rows.")
    users = np.asarray(as_ids(encoded(pieces.pop("user")), f"{path}'s user column"))
    columns = {role: pd.array(pa.chunked_array(texts), dtype="str") for role, texts in pieces.items()}
    return pd.DataFrame({"user": users} | columns)


def _widened(table: pd.DataFrame, metrics: list[str], path: Path) -> pd.DataFrame:
    """A table with a row for each user and metric, as one with a column for each metric."""
    canonical = {spelling: metric for metric in metrics for spelling in _spellings(metric)}
    table["metric"] = table["metric"].map({name: canonical.get(plain_name(name)) for name in table["metric"].unique()})
    if lacking := [metric for metric in metrics if not (table["metric"] == metric).any()]:
        raise CdrecError(f"{path} has no rows of {', '.join(lacking)}. --metric chooses the metrics.")
    table = table.dropna(subset="metric")
    keys = [name for name in table.columns if name not in ("metric", "value")]
    if table.duplicated([*keys, "metric"]).any():
        raise CdrecError(f"{path} gives a user's metric twice. Tell runs apart with a model or a seed column.")
    return table.pivot(index=keys, columns="metric", values="value").reset_index()
