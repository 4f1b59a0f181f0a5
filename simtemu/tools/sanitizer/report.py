"""What users read: findings, and the report that collects them."""

from __future__ import annotations

import threading
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Literal

from simtemu.errors import Location, describe, how_to_trace, printable

Severity = Literal["error", "warning"]


@dataclass(frozen=True)
class Party:
    """A line of a kernel, and who ran it. `thread` is None in outer code, and `core` in a block of one."""

    filename: str
    line: int
    block: int
    thread: int | None
    _at: Location = field(repr=False, compare=False)
    core: str | None = field(default=None, kw_only=True)


@dataclass(frozen=True)
class Finding(Party):
    """One problem, as it first arose. `count` is how often it did, and `other` is a second party."""

    kind: str
    severity: Severity
    message: str
    count: int
    other: Party | None
    _hint: str = field(repr=False, compare=False)

    def __str__(self) -> str:
        times = f" ({self.count:,} times)" if self.count > 1 else ""
        parts = [describe(f"{self.severity}: {self.kind}: {self.message}{times}", self._at)]
        if self.other and self.other._at != self._at:
            role = "its use" if self.kind == "uninitialized-read" else "the other access"
            parts.append(describe(role, self.other._at))
        parts.append(printable(f"hint: {self._hint}"))
        if self.thread is not None:
            parts.append(how_to_trace(self.block, self.thread))
        return "\n".join(parts)


class Report:
    """The findings of the launches so far. Each kind stands once for each line, or pair of lines."""

    def __init__(self) -> None:
        self._findings: dict[tuple[str, frozenset[tuple[str, int]]], Finding] = {}
        self._lock = threading.Lock()
        self._launched = False

    @property
    def findings(self) -> list[Finding]:
        """Errors first, and then in the order of their lines."""
        with self._lock:
            # Two accesses that race have no order for a pipe or a cache to break.
            kept = [
                finding
                for (kind, lines), finding in self._findings.items()
                if kind not in ("pipe-hazard", "stale-read") or ("race", lines) not in self._findings
            ]
        return sorted(kept, key=lambda each: (each.severity, _lines(each)))

    def _add(self, findings: Iterable[Finding]) -> None:
        self._launched = True
        with self._lock:
            for finding in findings:
                key = finding.kind, frozenset(_lines(finding))
                if old := self._findings.get(key):
                    example = min(old, finding, key=lambda each: each.severity != "error")
                    finding = replace(example, count=old.count + finding.count)
                self._findings[key] = finding

    def __repr__(self) -> str:
        return f"<sanitizer report: {_summary(self.findings)}>"

    def __str__(self) -> str:
        findings = self.findings
        summary = _summary(findings) if self._launched else "no kernel was launched"
        return "\n\n".join([*map(str, findings), f"simtemu sanitizer: {summary}"])


def _lines(finding: Finding) -> list[tuple[str, int]]:
    return [(party.filename, party.line) for party in (finding, finding.other) if party]


def _summary(findings: list[Finding]) -> str:
    counts = {name: sum(each.severity == name for each in findings) for name in ("error", "warning")}
    parts = [f"{count} {name}{'s' * (count > 1)}" for name, count in counts.items() if count]
    return ", ".join(parts) or "no findings"
