"""compare.py's results, as Markdown and as JSON."""

import statistics
from dataclasses import asdict, dataclass, field
from typing import Any


@dataclass
class Result:
    name: str
    unit: str = "seconds"
    rounds: dict[str, list[float]] = field(default_factory=dict)  # by contender
    accuracy: dict[str, float] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)

    def median(self, contender: str) -> float:
        return statistics.median(self.rounds[contender])

    def best_peer(self) -> str | None:
        return min((name for name in self.rounds if name != "reel"), key=self.median, default=None)

    def ratio(self) -> float | None:
        """The best peer's figure over Reel's."""
        best = self.best_peer()
        return self.median(best) / self.median("reel") if best and "reel" in self.rounds else None

    def round_ratios(self) -> list[float]:
        peer = self.rounds.get(self.best_peer() or "", [])
        return [theirs / ours for theirs, ours in zip(peer, self.rounds.get("reel", []))]

    def cell(self, contender: str) -> str:
        if contender in self.failures:
            return "failed"
        if contender not in self.rounds:
            return ""
        value = self.median(contender)
        if self.unit == "bytes":
            return f"{value / 2**20:.0f} MiB"
        scale, unit = next(((s, u) for s, u in ((1e6, "us"), (1e3, "ms")) if value * s < 999.5), (1, "s"))
        accuracy = f" for {self.accuracy[contender]:.2%}" if contender in self.accuracy else ""
        return f"{value * scale:.3g} {unit}{accuracy}"


def table(results: list[Result]) -> str:
    names = [*dict.fromkeys(name for r in results for name in ("reel", *r.rounds, *r.failures))]
    lines = [["work", *names, "ratio", "over the rounds"], ["---"] * (len(names) + 3)]
    for result in results:
        ratio, ratios = result.ratio(), result.round_ratios()
        cells = [f"**{result.cell(n)}**" if n == result.best_peer() else result.cell(n) for n in names]
        spread = f"{min(ratios):.2f} to {max(ratios):.2f}" if len(ratios) > 1 else ""
        lines.append([result.name, *cells, f"{ratio:.2f}x" if ratio else "", spread])
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def sweep_of(results: list[Result]) -> list[Result]:
    """Worst first."""
    return sorted((r for r in results if r.name.startswith("op/")), key=lambda r: r.ratio() or 0)


def sweep_summary(results: list[Result]) -> dict[str, Any]:
    ratios = {r.name: ratio for r in sweep_of(results) if (ratio := r.ratio())}
    if not ratios:
        return {}
    by_form: dict[str, list[float]] = {}
    for name, ratio in sorted(ratios.items()):
        by_form.setdefault(name.rpartition("/")[2], []).append(ratio)
    return {
        "rows": len(ratios),
        "geometric_mean": statistics.geometric_mean(ratios.values()),
        "by_form": {form: statistics.geometric_mean(values) for form, values in by_form.items()},
        "under_0.9": sum(ratio < 0.9 for ratio in ratios.values()),
    }


def as_markdown(results: list[Result], setting: dict[str, Any], worst: int) -> str:
    parts = ["; ".join(f"{key}: {value}" for key, value in setting.items()) + "\n"]
    if rows := [r for r in results if not r.name.startswith("op/")]:
        parts += ["The ratio is the best peer's median, in bold, over Reel's.\n", table(rows)]
    if summary := sweep_summary(results):
        forms = ", ".join(f"{form} {mean:.2f}x" for form, mean in summary["by_form"].items())
        parts.append(
            f"{summary['rows']} op rows against eager PyTorch: geometric mean {summary['geometric_mean']:.2f}x "
            f"({forms}); {summary['under_0.9']} under 0.9x. The worst first:\n"
        )
        parts.append(table(sweep_of(results)[:worst]))
    failed: dict[str, list[str]] = {}
    for result in results:
        for name, why in result.failures.items():
            failed.setdefault(f"{name} failed: {why}", []).append(result.name)
    if failed:
        shown = {why: ", ".join(n[:3]) + (f" and {len(n) - 3} more" if n[3:] else "") for why, n in failed.items()}
        parts.append("".join(f"- {why} ({names})\n" for why, names in shown.items()))
    return "\n".join(parts)


def as_json(results: list[Result], setting: dict[str, Any]) -> dict[str, Any]:
    rows = [asdict(r) | {"best_peer": r.best_peer(), "ratio": r.ratio()} for r in results]
    return setting | {"results": rows, "sweep": sweep_summary(results)}
