"""Encode items' text with a sentence-transformers model."""

import numpy as np
import pandas as pd

from cdrec.errors import CdrecError
from cdrec.progress import progress

_TEXTS_AT_ONCE = 256
_MOST_CHARACTERS = 500  # the time grows with the length, and the start says most


class SentenceEncoder:
    def __init__(self, name: str) -> None:
        """Load a model by its name on Hugging Face, or from a folder. No code of the model's own is run."""
        try:
            from sentence_transformers import SentenceTransformer
        except ImportError as error:
            raise CdrecError(
                '--encoder needs sentence-transformers. In cdrec\'s folder: pip install ".[text]"'
            ) from error
        try:
            self._model = SentenceTransformer(name, trust_remote_code=False)
        except (OSError, ValueError) as error:
            raise CdrecError(f"Cannot load the encoder {name!r}: {str(error).strip().splitlines()[0]}") from error

    def __call__(self, texts: pd.Series) -> pd.Series:
        """A vector for each text. Equal texts are encoded once, and texts of like length together."""
        texts = texts.str[:_MOST_CHARACTERS]
        distinct = pd.Index(sorted(set(texts), key=lambda text: (len(text), text)))
        blocks = []
        with progress("Encoding items", len(distinct)) as show:
            for start in range(0, len(distinct), _TEXTS_AT_ONCE):
                show(start, f"{start:,} of {len(distinct):,} texts")
                batch = distinct[start : start + _TEXTS_AT_ONCE].tolist()
                blocks.append(self._model.encode(batch, show_progress_bar=False))
        return pd.Series(list(np.concatenate(blocks).astype(np.float32)[distinct.get_indexer(texts)]), texts.index)
