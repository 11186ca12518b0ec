"""Arrays as many small safetensors, so that storing a large network's takes no second copy of them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np
from safetensors.numpy import load, save

from roadcast.core.arrays import Arrays
from roadcast.core.sampling import blocks


def in_parts(arrays: Arrays) -> Iterator[bytes]:
    """Each part holds one array, or a stretch of a large one's first axis."""
    for name, array in arrays.items():
        pieces = [array[rows] for rows in blocks(len(array), array[0].size)] if array.size > 1 else [array]
        for piece in pieces:
            yield save({name: np.asarray(piece, order="C")})


def joined(parts: Iterable[bytes]) -> Arrays:
    pieces = defaultdict(list)
    for part in parts:
        for name, piece in load(part).items():
            pieces[name].append(piece)
    return {name: np.concatenate(own) if len(own) > 1 else own[0] for name, own in pieces.items()}
