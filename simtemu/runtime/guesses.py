"""Which integer arguments of a large launch to compile in, on the guess that later launches repeat them."""

from __future__ import annotations

from collections.abc import Sequence

KnownWords = tuple[tuple[int, int], ...]

LARGE_BYTES = 1 << 21
"""A launch with fewer bytes of arguments could not repay a second compilation."""
_MOST_MISSES = 2


class Guesses:
    """All words are guessed at first. One that changes is not guessed again, so there are few variants."""

    def __init__(self, words: Sequence[int]) -> None:
        self._words = words
        self._known: KnownWords | None = None
        self._misses = 0

    def update(self, values: Sequence[int]) -> KnownWords:
        """The words that have had one value in every large launch so far, this one included."""
        known = self._known
        if known is None:
            known = tuple((word, values[word]) for word in self._words)
        elif (kept := tuple([each for each in known if values[each[0]] == each[1]])) != known:
            self._misses += 1
            known = kept if self._misses < _MOST_MISSES else ()
        self._known = known
        return known
