"""Generated shop logs with known structure."""

import numpy as np
import pandas as pd

DAY = 86_400
START = 1_600_000_000


def shop(users, prefix, seed, items=120, each=6, item_name="SKU-{:04}".format):
    """Each user buys from one group of ten products. Shops of one catalogue have the same groups."""
    rng = np.random.default_rng(seed)
    groups = np.random.default_rng(0).permutation(items).reshape(-1, 10)
    bought = np.concatenate([rng.choice(groups[rng.integers(len(groups))], each, replace=False) for _ in range(users)])
    return pd.DataFrame(
        {
            "user": np.repeat([f"{prefix}{user}" for user in range(users)], each),
            "item": list(map(item_name, bought)),
            "time": START + rng.integers(300 * DAY, size=len(bought)),
        }
    )


def funnel(users=300, items=150, seed=0):
    """Users view random items, and buy half of them a month or two later. Only their own views tell what."""
    rng = np.random.default_rng(seed)
    views = pd.DataFrame(
        {
            "user": np.repeat(np.arange(users), 10),
            "item": np.concatenate([rng.choice(items, 10, replace=False) for _ in range(users)]),
            "time": START + rng.integers(300 * DAY, size=10 * users),
            "event": "view",
        }
    )
    bought = views.sample(frac=0.5, random_state=seed)
    later = bought["time"] + rng.integers(30 * DAY, 60 * DAY, len(bought))
    dislikes = views[:50].assign(event="dislike")
    return pd.concat([views, bought.assign(event="purchase", time=later), dislikes], ignore_index=True)


def groceries(users=150, items=100, seed=0):
    """Users mostly buy their own four staples again and again."""
    rng = np.random.default_rng(seed)
    user = np.repeat(np.arange(users), 30)
    staples = rng.integers(items, size=(users, 4))[user, rng.integers(4, size=len(user))]
    item = np.where(rng.random(len(user)) < 0.7, staples, rng.integers(items, size=len(user)))
    return pd.DataFrame({"user": user, "item": item, "time": START + rng.integers(300 * DAY, size=len(user))})


def with_shuffled_users(rows, seed=0):
    users = rows["user"].unique()
    return rows.assign(
        user=rows["user"].map(dict(zip(users, np.random.default_rng(seed).permutation(users), strict=True)))
    )
