"""Laying out as text why the slowest ranges of a name are slow."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from rich.text import Text

from profstubs._core.text import printable
from profstubs.trace.analyse.slowest import Cause, Slowest
from profstubs.trace.analyse.traits import Trait
from profstubs.trace.write import layout, notebooks, remarks, strictjson
from profstubs.trace.write.layout import LONGEST_NAME, count, duration, wrapped

_LONGEST_PATH = 52


def _label(cause: Cause, name: str) -> str:
    if cause.kind in ("event loop", "queue"):
        label = remarks.waiting_for(cause.kind, cause.name)
    elif cause.kind == "skipped":
        label = "ranges that sampling left out"
    else:
        rest = " and the rest inside it" if cause.has_inner else " itself" * (not cause.name)
        label = layout.last_part(cause.name or name, _LONGEST_PATH) + rest
    return printable(label, 2 * LONGEST_NAME)


def _trait(trait: Trait) -> str:
    if trait.slow_share is None:
        usual = f"{trait.typical_median:.6g}"
        return f"{trait.key} is about {trait.value:.6g} in these, and {usual} in typical calls"
    value, usual = layout.values({trait.key: trait.value}), f"{trait.typical_share:.0%}"
    return f"{value} in {trait.slow_share:.0%} of these, and {usual} of typical calls"


class SlowestReport(Slowest):
    """What `Trace.slowest` gives."""

    def to_dict(self) -> dict[str, Any]:
        """What `profstubs report --slowest NAME --json` prints."""
        return strictjson.strict(self)  # type: ignore[no-any-return]

    def summary(self, *, width: int = 80) -> str:
        """The report as plain text."""
        return self.render(width=width).plain

    def render(self, *, width: int = 80) -> Text:
        """The report, styled for Rich."""
        width = max(width, 20)
        lines = [part for line in self._heading() for part in wrapped(line, width)]
        if self.causes:
            lines += [Text(), *self._causes(width)]
        lines += layout.paragraph(remarks.on_waits(self.waits), width)
        lines += layout.paragraph(self._traits(), width)
        lines += [Text(), *self._instances(width)]
        lines += layout.paragraph(self._caveats(), width, "yellow")
        return Text("\n").join(lines)

    def __repr__(self) -> str:
        name = printable(self.name, LONGEST_NAME)
        return f"<SlowestReport: {count(self.calls, 'call')} of {name}>"

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        notebooks.show(printer, self, self.summary)

    def _heading(self) -> Iterator[str]:
        where = f" where {' and '.join(self.where)}" if self.where else ""
        yield (
            f"{printable(self.name, LONGEST_NAME)}{where}: {count(self.calls, 'call')}, "
            f"p50 {duration(self.p50_ns)}, p99 {duration(self.p99_ns)}, max {duration(self.max_ns)}"
        ) + ", still recording" * self.live
        if self.tail_calls:
            least, mean, usual = map(duration, (self.tail_from_ns, self.tail_ns, self.typical_ns))
            yield f"The tail is the {self.tail_calls:,} that took {least} or more."
            yield f"Its mean is {mean}, and a typical call's is {usual}."
        else:
            yield "None is slower than the median, so there is no tail to explain."

    def _causes(self, width: int) -> Iterator[Text]:
        labels = ["what makes the tail slow", *(_label(cause, self.name) for cause in self.causes)]
        columns = [
            ["of the gap", *(layout.percent(c.share) for c in self.causes)],
            ["chief in", *(f"{cause.calls:,}" * bool(cause.calls) for cause in self.causes)],
            ["adding", *(duration(cause.each_ns) for cause in self.causes)],
        ]
        heading, *rows = layout.table(labels, columns, width, width)
        yield from (Text(line.plain, "bold") for line in heading)
        for cause, lines in zip(self.causes, rows, strict=True):
            lines[-1].rstrip()
            yield from lines
            for trait in cause.traits:
                yield from wrapped(f"  {_trait(trait)}", width, "cyan")

    def _traits(self) -> Iterator[str]:
        """Those of the whole tail that no cause has shown."""
        shown = [trait for cause in self.causes for trait in cause.traits]
        said = {(trait.key, trait.slow_share and trait.value) for trait in shown}
        new = [t for t in self.traits if (t.key, t.slow_share and t.value) not in said]
        if new:
            yield "Of the whole tail:"
            yield from (f"  {_trait(trait)}" for trait in new)
        elif self.tail_calls and not shown:
            yield "No field or debug info sets the tail apart beyond what chance would."

    def _instances(self, width: int) -> Iterator[Text]:
        yield Text(f"{'slowest':>7} {'at':>8}", "bold")
        several = len({instance.pid for instance in self.instances}) > 1
        for instance in self.instances:
            what = layout.values(instance.values, LONGEST_NAME) or layout.last_part(instance.scope)
            what += f" in {instance.process} ({instance.pid})" * several
            at = remarks.moment(instance.at_ns)
            yield from wrapped(f"{duration(instance.duration_ns):>7} {at:>8} {what}", width)
            if instance.cause is not None:
                cause = _label(self.causes[instance.cause], self.name)
                yield from wrapped(f"{'':16} +{duration(instance.cause_ns)} {cause}", width, "dim")

    def _caveats(self) -> Iterator[str]:
        yield from remarks.on_extent(self)
        if self.is_sampled:
            yield "Ranges that sampling left out are not among these calls."
        if self.unfinished:
            yield f"{count(self.unfinished, 'unfinished call')} left out; see the plain report."
        yield from remarks.on_losses(self)
