"""A few of a run's scores, stored with it, by which loading notices that the code now gives others."""

import numpy as np
import pandas as pd
import torch

from cdrec.evaluation.ranking import Scorers, own_scores

PROBE = "probe.parquet"
_USERS = 16
_SPREAD_ITEMS = 32
_BEST_ITEMS = 10
_TOLERANCE = 1e-3  # of a user's largest score: devices and libraries round differently
# Of the users, for whom rounding may have changed a choice, such as that of fusion's candidates.
_MOST_DIFFERING = 1 / 8


@torch.no_grad()
def take_probe(scorers: Scorers, device: torch.device) -> pd.DataFrame:
    """The probe: for the first users in each domain, scores of evenly spread items and the highest."""
    tables = []
    users = np.arange(min(_USERS, scorers.history.n_users))
    for domain in scorers.model.domains:
        if n_items := scorers.history[domain].n_items:
            torch.manual_seed(0)  # for a model that scores with noise
            scores = own_scores(scorers[domain], users, n_items, device)
            spread = scores[:, :: -(-n_items // _SPREAD_ITEMS)]
            sample = torch.cat([spread, scores.topk(min(_BEST_ITEMS, n_items)).values], dim=1)
            tables.append(pd.DataFrame({"domain": domain, "user": users, "scores": list(sample.cpu().numpy())}))
    return pd.concat(tables, ignore_index=True)


def probes_agree(stored: pd.DataFrame, now: pd.DataFrame) -> bool:
    if stored["domain"].tolist() != now["domain"].tolist():
        return False
    differs = [
        ours.shape != theirs.shape or np.abs(ours - theirs).max() > _TOLERANCE * np.abs(ours).max() + 1e-9
        for ours, theirs in zip(stored["scores"], now["scores"], strict=True)
    ]
    return bool(pd.Series(differs).groupby(stored["domain"]).mean().max() <= _MOST_DIFFERING)
