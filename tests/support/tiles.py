"""Runs tile operations on an image of UB, and compares all of it, so that a stray write shows too."""

from dataclasses import dataclass

import numpy as np

from tests.support import STORAGE, TYPE_NAMES, bits_of
from tests.support.outer import run

_POISON = 0xA5
_GAP = 32
_IMAGE_BYTES = 240 << 10


@dataclass
class Tile:
    """`data` has the physical shape. A 4-bit or 8-bit float tile gives its bytes, and names its dtype."""

    data: np.ndarray
    valid: tuple[int, int] | None = None
    dtype: str | None = None

    @property
    def used(self):
        rows, columns = self.valid or self.data.shape
        return self.data[:rows, :columns]


def blank(name, shape, valid=None):
    storage = np.dtype(STORAGE[name])
    return Tile(np.full((shape[0], shape[1] * storage.itemsize), _POISON, np.uint8).view(storage), valid)


def holding(values, shape=None):
    """A tile whose valid shape has these values. The rest is NaN, or integers of both extremes."""
    data = np.empty(shape or values.shape, values.dtype)
    if "INT" in TYPE_NAMES[values.dtype]:
        data.flat[0::2], data.flat[1::2] = np.iinfo(values.dtype).min, np.iinfo(values.dtype).max
    else:
        data[...] = np.nan
    data[: values.shape[0], : values.shape[1]] = values
    return Tile(data, values.shape)


def samples(name, shape, seed=0):
    random = np.random.default_rng(seed)
    if "INT" in name:
        limits = np.iinfo(STORAGE[name])
        return random.integers(limits.min, limits.max, shape, STORAGE[name], endpoint=True)
    return random.normal(0, 4, shape).astype(STORAGE[name])


class Calls:
    """Calls that one kernel makes, each on tiles of its own."""

    def __init__(self):
        self._lines, self._tiles, self._end = [], [], _GAP

    def add(self, call, tiles, **expected):
        """`expected` gives the top left corner of each tile that changes, or if it is flat the start."""
        for name, tile in tiles.items():
            rows, columns = tile.data.shape
            dtype = tile.dtype or TYPE_NAMES[tile.data.dtype]
            columns *= 2 if dtype.startswith("FP4") else 1
            self._lines.append(f"{name} = tile_at({self._end}, {rows}, {columns}, pl.DT_{dtype})")
            if tile.valid:
                self._lines.append(f"pl.set_validshape({name}, {list(tile.valid)})")
            after = tile.data.copy()
            if (values := expected.pop(name, None)) is not None:
                assert values.dtype == after.dtype
                corner = after.reshape(-1) if values.ndim == 1 else after
                corner[tuple(map(slice, values.shape))] = values
            self._tiles.append((f"`{name}` of {call}", self._end, tile.data, after))
            self._end += -(-after.nbytes // _GAP) * _GAP + _GAP
        assert not expected
        self._lines.append(f"pl.{call}")

    def check(self):
        """Calls see `three`, a run-time 3."""
        assert self._tiles and self._end <= _IMAGE_BYTES
        image, wanted = np.full((2, 1, self._end), _POISON, np.uint8)
        for _, start, before, after in self._tiles:
            for target, data in ((image, before), (wanted, after)):
                target[0, start : start + data.nbytes] = data.reshape(-1).view(np.uint8)
        first = f"everything = tile_at(0, 1, {self._end}, pl.DT_UINT8)\npl.load(everything, image, [0, 0])"
        last = "pl.store(image, everything, [0, 0])"
        barrier = "pl.system.bar_all()"
        run("\n".join([first, barrier, *self._lines, barrier, last]), image=image, three=np.int64(3))
        for label, start, _, after in self._tiles:
            actual = image[0, start : start + after.nbytes].view(after.dtype).reshape(after.shape)
            np.testing.assert_array_equal(bits_of(actual), bits_of(after), label)
        np.testing.assert_array_equal(image, wanted, "between the tiles")
