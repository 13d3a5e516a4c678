"""The cold-item split, where a source has the target's products."""

import numpy as np
import pytest
from helpers import named_rows, prepared
from logs import shop

from cdrec.data.split import Split
from cdrec.training.holdouts import inner_holdouts


@pytest.mark.parametrize("prefix", ["", "other-"])
def test_a_held_out_product_has_no_source_rows_under_any_id(prefix):
    target = shop(300, "a", 1, each=4)
    source = target.assign(item=prefix + target["item"])
    dataset = prepared(source, target, "cold-item", keep_cross_listed=True)
    rows = {domain: named_rows(dataset, domain) for domain in ("source", "target")}
    users = rows["target"].query("split != 'train'").groupby("item").size()
    readable = set(rows["source"].query("split == 'train'")["item"])
    assert readable
    assert (users > 2).any() and not readable & set(prefix + users.index[users > 2])


def test_inner_holdouts_hide_a_product_in_both_domains():
    dataset = prepared(shop(300, "a", 1), shop(100, "b", 2), "cold-item", item_ids="shared")
    history = dataset.history(Split.TRAIN)
    holdouts = inner_holdouts(history, 10**6, np.random.default_rng(0), with_new_items=True)
    assert len(holdouts) > 1
    for left, (cases,), made_new in holdouts:
        asked = np.unique(cases.held_out.item)
        assert made_new[asked].all() and not left.target.item_degree[asked].any()
        assert not np.isin(history.products[left.source.item], history.source.n_items + asked).any()
