"""Each item's nearest in content."""

import numpy as np
import torch
from scipy import sparse

from cdrec.graph.adjacency import Adjacency
from cdrec.graph.mass import as_columns
from cdrec.models.item_content import ItemContent

_NEAREST = 30
_CELL = 20_000  # items that are compared with each other; a larger catalogue is first clustered by its topics
_ITEMS_AT_ONCE = 256
_CPU = torch.device("cpu")


def nearest_in_content(content: ItemContent, own: slice, rng: np.random.Generator) -> sparse.csr_array:
    """The cosine similarities of all items to their nearest among the candidates `own`, as items x those."""
    terms, vectors = content.joint()
    items = np.arange(len(vectors))
    shown = content.stand_ins[own]
    cells = _cells(content.topics.numpy(), shown, rng)
    found = []
    for cell in np.unique(cells[shown]):
        members = np.flatnonzero(cells[shown] == cell)
        used = np.unique(terms[shown[members]].indices)
        of_members = Adjacency(terms[shown[members]][:, used], _CPU, weighted=True)
        dense_part = vectors[shown[members]]
        asking = items[cells == cell]
        of_asking = terms[asking][:, used]
        for start in range(0, len(asking), _ITEMS_AT_ONCE):
            block = slice(start, start + _ITEMS_AT_ONCE)
            scores = of_members.sum(as_columns(of_asking[block], _CPU)).T.contiguous()
            values, places = scores.addmm_(vectors[asking[block]], dense_part.T).topk(min(_NEAREST + 1, len(members)))
            found.append(
                (values.flatten().numpy(), asking[block].repeat(places.shape[1]), members[places.flatten().numpy()])
            )
    cosines, rows, columns = map(np.concatenate, zip(*found, strict=True))
    keep = (cosines > 0) & (rows != columns + own.start)
    return sparse.csr_array((cosines[keep], (rows[keep], columns[keep])), (len(items), len(shown)))


def _cells(topics: np.ndarray, candidates: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    if len(candidates) <= 2 * _CELL:
        return np.zeros(len(topics), int)
    from sklearn.cluster import MiniBatchKMeans

    clusters = MiniBatchKMeans(2 * len(candidates) // _CELL, random_state=int(rng.integers(2**31)))
    return clusters.fit(topics[candidates]).predict(topics)
