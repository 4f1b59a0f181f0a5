"""What a launch has found so far: the first case, and a count, for each problem and pair of sites."""

from __future__ import annotations

from simtemu.tools.sanitizer.layout import Note
from simtemu.tools.sanitizer.native.jit import Fields, native, note_at, state_at, words

NOTE_SIZE = Note.SIZE
NO_SITE = -1


@native
def note_for(state: Fields, problem: int, site: int, other_site: int) -> Fields:
    """Its count is 0 if it is new. When all are taken, a spare one, which nobody reads."""
    heads = words(state.note_heads)
    address = heads[site]
    while address:
        note = note_at(address)
        if note.problem == problem and note.other_site == other_site:
            return note
        address = note.next
    note = note_at(state.next_note)
    if state.next_note < state.notes_end:
        note.next, note.problem, note.site, note.other_site = heads[site], problem, site, other_site
        heads[site] = state.next_note
        state.next_note += NOTE_SIZE
    return note


def add(
    state: int, problem: int, site: int, block: int, thread: int, count: int, a: int, b: int, c: int
) -> None:
    """Count a problem that has no second party."""
    note = note_for(state_at(state), problem, site, NO_SITE)
    if note.count == 0:
        note.block, note.thread = block, thread
        note.first, note.second, note.third = a, b, c
    note.count += count
