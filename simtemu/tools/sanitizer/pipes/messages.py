"""Puts the pipe checker's notes into words, each with the call that would mend it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from simtemu.ir import nodes as n
from simtemu.ir import spaces
from simtemu.ir.enums import PipeType
from simtemu.numerics.tiles import copies
from simtemu.passes.analyses.structure import structure
from simtemu.tools.sanitizer.messages import NoteFields, core_of, finding_of, line_of
from simtemu.tools.sanitizer.pipes.layout import (
    BLOCK_SHIFT,
    SAFE_EVENTS,
    SCALAR_CACHE,
    SIMT_CACHE,
    SITE_BITS,
    SITE_MASK,
    Trouble,
)
from simtemu.tools.sanitizer.pipes.plan import AccessSite, PipePlan, pipes_of
from simtemu.tools.sanitizer.report import Finding, Party, Severity

_ONGOING = {n.Effect.READ: "reading", n.Effect.WRITE: "writing", n.Effect.ATOMIC: "updating"}


class _Verdict(NamedTuple):
    kind: str
    severity: Severity
    message: str
    hint: str


class _Side:
    """The access or call that an origin stands for."""

    def __init__(self, plan: PipePlan, origin: int, thread: int = -1) -> None:
        self.site, self.block = plan.sites[origin & SITE_MASK], origin >> BLOCK_SHIFT
        self.node = self.site.node if isinstance(self.site, AccessSite) else self.site
        self.core = plan.program.cores[origin % (1 << BLOCK_SHIFT) >> SITE_BITS]
        at, is_thread = self.node.at, thread >= 0 and structure(plan.program).launch_of(self.node)
        core = self.core if len(plan.program.cores) > 1 else None
        self.party = Party(at.filename, at.line, self.block, thread if is_thread else None, at, core=core)
        self.who = core_of(self.party)

    @property
    def access(self) -> AccessSite:
        assert isinstance(self.site, AccessSite)
        return self.site

    @property
    def pipe(self) -> PipeType:
        return self.access.use.pipe

    @property
    def actor(self) -> str:
        code = {SCALAR_CACHE: "scalar code", SIMT_CACHE: "SIMT code"}.get(self.access.use.cache)
        return f"{code or self.pipe.name} of {self.who}"

    def line_from(self, side: _Side) -> str:
        return line_of(self.node.at, side.node.at)


class _Case(NamedTuple):
    """A note, with its two sides and its verdict."""

    side: _Side
    other: _Side
    note: NoteFields
    verdict: _Verdict


def findings(plan: PipePlan, notes: list[NoteFields]) -> Iterator[Finding]:
    cases = []
    for note in reversed(notes):
        side, other = _Side(plan, note["origin"], note["thread"]), _Side(plan, note["other"])
        if isinstance(side.site, AccessSite):
            verdict = _Conflict(plan, side, other, note).verdict()
        else:
            verdict = _misuse(side, other, note)
        if verdict:
            cases.append(_Case(side, other, note, verdict))
    for case in cases:
        if not any(_explains(cause, case) for cause in cases):
            side, other, note, (kind, severity, message, hint) = case
            is_alone = kind == "sync-misuse" and note["trouble"] not in (Trouble.SET_TWICE, Trouble.NESTED)
            yield finding_of(
                side.party, kind, severity, (message, hint), note, None if is_alone else other.party
            )


def _explains(cause: _Case, case: _Case) -> bool:
    """Whether a case follows from another, so that one mistake would otherwise draw two findings."""
    trouble, its_trouble = case.note["trouble"], cause.note["trouble"]
    side, other, causes = case.side, case.other, (cause.side.site, cause.other.site)
    if case.verdict.kind == "stale-read":  # A read that may overtake a write needs a flag first.
        return cause.verdict[:2] == ("pipe-hazard", "error") and causes == (side.site, other.site)
    if trouble == its_trouble == Trouble.HAZARD:
        # Two loads into a tile are ordered through the pipe that uses it, once that pipe's flags are there.
        return (
            case.verdict[:2] == ("pipe-hazard", "warning")
            and side.pipe is other.pipe
            and side.access.buffer.space.is_on_chip
            and cause.other.pipe not in (cause.side.pipe, PipeType.S)
            and (side.site in causes or other.site in causes)
        )
    if trouble == its_trouble == Trouble.MEM_BAR:  # The barrier before a load serves the next store too.
        effects = cause.side.access.use.effect, side.access.use.effect
        return cause.other.site is other.site and effects == (n.Effect.READ, n.Effect.WRITE)
    if trouble == Trouble.LEFT_HELD:
        return its_trouble == Trouble.NESTED and cause.other.site is side.site
    if (pipes_of(side.node), case.note["low"]) != (pipes_of(cause.side.node), cause.note["low"]):
        return False
    if trouble == Trouble.LEFT_UP:
        return its_trouble == Trouble.SET_TWICE
    # A wait or an unlock repeats the bad id or pipe of its set or lock.
    actions = [each.action for each in (cause.side.node, side.node) if isinstance(each, n.Flag | n.Mutex)]
    return trouble == its_trouble and actions in (["set", "wait"], ["lock", "unlock"])


class _Conflict:
    """Two accesses. `later` is the one that was queued later."""

    def __init__(self, plan: PipePlan, later: _Side, earlier: _Side, note: NoteFields) -> None:
        self.plan, self.later, self.earlier, self.note = plan, later, earlier, note
        ours, theirs = later.access, earlier.access
        # The caches note only the bytes that changed. Whole elements are easier to recognise.
        size = 1 if note["trouble"] == Trouble.HAZARD else ours.buffer.dtype.size
        self.bytes = f"bytes {note['low'] // size * size}:{-(-note['high'] // size) * size}"
        self.action = f"{ours.use.effect.value} {self.bytes} of `{ours.buffer.name}`"
        through = "" if theirs.buffer.name == ours.buffer.name else f", through `{theirs.buffer.name}`"
        self.there = f"at {earlier.line_from(later)}{through}"
        self.is_one_core = (later.block, later.core) == (earlier.block, earlier.core)

    def verdict(self) -> _Verdict | None:
        match Trouble(self.note["trouble"]):
            case Trouble.HAZARD:
                return self._hazard() if self.is_one_core else self._race()
            case Trouble.MEM_BAR:
                return self._mem_bar() if self.earlier.access.is_register else None
            case Trouble.UNFLUSHED:
                return self._unflushed()
            case Trouble.OLD_COPY:
                return self._old_copy()
            case Trouble.CLOBBERED:
                return self._clobbered()
        return self._pitch()

    def _hazard(self) -> _Verdict:
        later, earlier = self.later, self.earlier
        ongoing = f"may still be {_ONGOING[earlier.access.use.effect]} them {self.there}"
        rival = (
            f"its earlier transfer {ongoing}"
            if later.pipe is earlier.pipe
            else f"{earlier.pipe.name} {ongoing}"
        )
        message = f"in {later.who}, {later.pipe.name} {self.action} while {rival}"
        return _Verdict("pipe-hazard", self._severity(), message, self._about_ids() + self._ordering())

    def _severity(self) -> Severity:
        later, earlier = self.later.access, self.earlier.access
        operation = earlier.operation
        is_init_output = isinstance(operation, n.TileOperation) and operation.operation.routine is copies.fill
        if earlier.use.pipe is PipeType.S or (is_init_output and earlier.use.pipe is PipeType.MTE3):
            return "warning"
        if self.later.core == "cube":
            is_early_read = later.use.effect is n.Effect.READ
            return "error" if is_early_read and later.use.pipe is not earlier.use.pipe else "warning"
        is_one_pipe = later.use.pipe is earlier.use.pipe
        return "warning" if is_one_pipe and later.buffer.space is not spaces.GM else "error"

    def _ordering(self) -> str:
        source, target = self.earlier.pipe, self.later.pipe
        queued = self.later.access.operation
        where = f"before the call of `{queued.name}`" if isinstance(queued, n.Call) else "before this line"
        if source is target:
            return f"{where}, call pl.system.bar_{source.name.lower()}()"
        flags = (flag for flag in self.plan.program.all_of(n.Flag) if pipes_of(flag) == (source, target))
        arguments = _flag_arguments(source.name, target.name, _free_event(flags))
        return f"{where}, call\n    pl.system.sync_src({arguments})\n    pl.system.sync_dst({arguments})"

    def _about_ids(self) -> str:
        """Why `auto_mutex` did not order the two, if the author may have expected it to."""
        sides = self.later.access, self.earlier.access
        masks = [_mutexes(site) for site in sides]
        names = list(dict.fromkeys(f"`{site.buffer.name}`" for site in sides))
        is_automatic = self.plan.program.auto_mutex
        if sides[0].buffer.space is spaces.GM:
            has_locks = any(call.is_automatic for call in self.plan.program.all_of(n.Mutex))
            return "mutex ids belong to tiles, and do not cover a tensor. So " * has_locks
        if self.later.pipe is self.earlier.pipe:
            return "a mutex does not order two transfers on one pipe. So " * all(masks)
        if not is_automatic:
            return "with auto_mutex=False, mutex ids do nothing. Turn it on, or " * all(masks)
        if all(masks):
            ids = [_ids(mask) for mask in masks]
            listed = f" ({ids[0]}, and {ids[1]})" if all(ids) else ""
            slots = " and ".join(names) if len(names) > 1 else f"two slots named {names[0]}"
            return (
                f"{slots} overlap, but have different mutex ids{listed}. "
                "Move them apart, give them one id, or "
            )
        bare = next(site for site, mask in zip(sides, masks, strict=True) if not mask)
        hint = f"`{bare.buffer.name}` has no mutex ids. Take it from pl.make_tile_group(..., mutex_ids=...)"
        if isinstance(bare.operation, n.Call) and any(masks):
            hint += f" and pass it directly to `{bare.operation.name}`"
        return f"{hint}, or "

    def _race(self) -> _Verdict | None:
        later, earlier = self.later, self.earlier
        in_gm, are_siblings = later.access.buffer.space is spaces.GM, "cube" not in (later.core, earlier.core)
        if in_gm and are_siblings and self.plan.threads_order_cores:
            return None
        message = (
            f"{later.actor} {self.action} while {earlier.actor} "
            f"may still be {_ONGOING[earlier.access.use.effect]} them {self.there}"
        )
        mode = ", sync_mode=pl.CrossCoreSyncMode.INTER_SUBBLOCK" * are_siblings
        event = _free_event(self.plan.program.all_of(n.Signal))
        hint = (
            "a flag between cores orders only the pipes that it names. Call\n"
            f"    pl.system.set_cross_core(pipe=pl.PipeType.{earlier.pipe.name}, event_id={event}{mode})"
            f" after {earlier.line_from(later)}, and\n"
            f"    pl.system.wait_cross_core(pipe=pl.PipeType.{later.pipe.name}, event_id={event}{mode})"
            " before this line"
        )
        # Two vector cores that both do all the work get away with it on the device, by running in step.
        return _Verdict("race", "warning" if in_gm and are_siblings else "error", message, hint)

    def _mem_bar(self) -> _Verdict:
        mode = "VST_VLD" if self.later.access.use.effect is n.Effect.READ else "VST_VST"
        return _Verdict(
            "pipe-hazard",
            "warning",
            f"in {self.later.who}, a register function {self.action}, "
            f"and may overtake its own store {self.there}",
            f"before this line, call vf.mem_bar(mode=pl.MemBarMode.{mode})",
        )

    def _unflushed(self) -> _Verdict:
        later, earlier = self.later, self.earlier
        hint = f"after {earlier.line_from(later)}, before any flag or barrier, call {_dcci(earlier)}"
        return _Verdict(
            "stale-read",
            "error",
            f"{later.actor} {self.action}, but what {earlier.who} wrote there "
            f"{self.there} may still be only in its scalar cache",
            hint,
        )

    def _old_copy(self) -> _Verdict:
        later, earlier = self.later, self.earlier
        is_scalar = later.access.use.cache == SCALAR_CACHE
        message = (
            f"{later.actor} {self.action} from its cache, which may have fetched their line "
            f"before {earlier.actor} wrote them {self.there}"
        )
        if is_scalar:
            return _Verdict("stale-read", "error", message, f"before this line, call {_dcci(later)}")
        hint = (
            "nothing drops a line from the SIMT cache: read it with an atomic, such as an atomic_add of 0, "
            "or with pl.load, or keep what different writers write 128 bytes apart"
        )
        return _Verdict("stale-read", "warning", message, hint)

    def _clobbered(self) -> _Verdict:
        later, earlier = self.later, self.earlier
        scalar = later if later.access.use.cache == SCALAR_CACHE else earlier
        message = (
            f"{later.actor} writes `{later.access.buffer.name}` in the same 64-byte "
            f"line as {earlier.actor} {self.there}. The scalar cache writes a line back "
            f"whole, which can undo the write of {self.bytes}"
        )
        if self.is_one_core:
            hint = f"between the two, wait for the earlier one and call {_dcci(scalar)}"
        else:
            hint = "give each core 64-byte lines of its own, or put the value in a tile and pl.store that"
        return _Verdict("stale-read", "error", message, hint)

    def _pitch(self) -> _Verdict:
        return _Verdict(
            "pitch-mismatch",
            "warning",
            f"in {self.later.who}, {self.later.pipe.name} reads `{self.later.access.buffer.name}` with its "
            f"fractal columns {self.note['low']} bytes apart, but {self.earlier.pipe.name} wrote them "
            f"{self.note['high']} bytes apart {self.there}, so the values are scrambled",
            "for a valid shape below the declared one, give the Left, Right and Acc tiles compact=1",
        )


def _dcci(side: _Side) -> str:
    return f"pl.system.dcci({side.access.buffer.name})"


def _mutexes(site: AccessSite) -> n.Value | None:
    """The ids that `auto_mutex` would lock for the tile, if there may be any."""
    tiles = site.operation.tiles if isinstance(site.operation, n.Call) else (site.buffer,)
    address = site.buffer.address
    same = [tile for tile in tiles if tile.address is address or tile.name == site.buffer.name]
    masks = (tile.mutexes for tile in same if tile.mutexes)
    return next((mask for mask in masks if not isinstance(mask, n.Constant) or mask.value), None)


def _ids(mask: n.Value | None) -> str:
    bits = int(mask.value) if isinstance(mask, n.Constant) else 0
    return " and ".join(str(number) for number in range(n.MUTEXES) if bits >> number & 1)


def _flag_arguments(source: str, target: str, event: int) -> str:
    return f"set_pipe=pl.PipeType.{source}, wait_pipe=pl.PipeType.{target}, event_id={event}"


def _free_event(flags: Iterable[n.Flag | n.Signal]) -> int:
    """An id that none of the flags uses. Run-time ids are most likely low ones."""
    events = [flag.event for flag in flags]
    used = [event.value for event in events if isinstance(event, n.Constant)]
    free = [number for number in range(SAFE_EVENTS) if number not in used] or [0]
    return free[0] if len(used) == len(events) else free[-1]


def _misuse(side: _Side, other: _Side, note: NoteFields) -> _Verdict:
    trouble, number, there = Trouble(note["trouble"]), note["low"], other.line_from(side)
    pipes = [pipe.name for pipe in pipes_of(side.node)]
    flag, pipe = f"event {number} from {' to '.join(pipes)}", "".join(pipes[:1])
    wait = f"pl.system.sync_dst({_flag_arguments(pipe, ''.join(pipes[1:]), number)})"

    def mutex(action: str, of: _Side = side) -> str:
        return f"pl.system.mutex_{action}(pipe=pl.PipeType.{pipes_of(of.node)[0].name}, mutex_id={number})"

    match trouble:
        case Trouble.SET_TWICE:
            words = (
                f"sets {flag}, which is still up from {there}",
                f"between the two, call {wait}, or use another id",
            )
        case Trouble.LEFT_UP:
            words = (
                f"ends with {flag} still up, which can release a wait of the next kernel too early",
                f"at the end of the kernel, call {wait}",
            )
        case Trouble.EVENT_RANGE | Trouble.HIGH_EVENT:
            words = (
                f"uses the event id {number}, but the hardware has 0 to {SAFE_EVENTS - 1}",
                "reuse a lower id, as with `event_id=i % 2`: an id is free again after its wait, "
                "and each pair of pipes has its own",
            )
        case Trouble.MUTEX_RANGE:
            words = (
                f"uses the mutex id {number}, but a core has 0 to {n.MUTEXES - 1}",
                "let the ids repeat with the buffers that they guard, as with `mutex_id=i % 2`",
            )
        case Trouble.NOT_HELD:
            words = f"unlocks mutex {number} on {pipe}, which does not hold it", f"first call {mutex('lock')}"
        case Trouble.NESTED:
            words = (
                f"locks mutex {number} on {pipe}, which {pipes_of(other.node)[0].name} locked at {there}",
                f"sections of one id must not nest: first call {mutex('unlock', other)}",
            )
        case Trouble.LEFT_HELD:
            words = (
                f"ends with mutex {number} still locked on {pipe}",
                f"after its section, call {mutex('unlock')}",
            )
        case _ if isinstance(side.node, n.Barrier):
            words = (
                "waits for cube cores too, which a vector-only kernel does not have",
                "call pl.system.sync_all(core_type=pl.SyncCoreType.AIV_ONLY)",
            )
        case _:
            words = (
                f"names {' and '.join(pipes)}, but a vector core has no MTE1, M or FIX",
                "name S, V, MTE2 or MTE3, or move this call into `with pl.section_cube():`",
            )
    severity: Severity = "warning" if trouble in (Trouble.LEFT_UP, Trouble.HIGH_EVENT) else "error"
    return _Verdict("sync-misuse", severity, f"{side.who} {words[0]}", words[1])
