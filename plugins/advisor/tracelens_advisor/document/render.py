"""The one renderer of analysis.md."""

from collections.abc import Iterator, Sequence

from tracelens_advisor import wording
from tracelens_advisor.change import Gain
from tracelens_advisor.document import contract
from tracelens_advisor.document.analysis import Analysis, Side
from tracelens_advisor.document.markup import Cell, milliseconds, number, row, table, text
from tracelens_advisor.finding import (
    COMPUTE,
    CONFIDENCES,
    FUSION,
    HEURISTIC,
    SYSTEM,
    TIERS,
    Finding,
    OpRow,
)
from tracelens_core.model.vocabulary import Bound

_ICONS = ("🔴", "🟡", "🟢")
_END = "<!-- impact-end -->"
_UNSCORED = "Not quantifiable from trace data"
_MAX_TOP_CATEGORIES, _MIN_CATEGORY_PCT = 6, 5


def render(analysis: Analysis) -> str:
    return "\n\n".join(_paragraphs(analysis)) + "\n"


def _paragraphs(analysis: Analysis) -> Iterator[str]:
    is_comparison = len(analysis.sides) > 1
    ordered = sorted(analysis.findings, key=lambda pair: pair[0])
    by_tier = {tier: [pair for pair in ordered if pair[1].tier == tier] for tier in TIERS}
    yield f"# {text(_title(analysis))}"
    if analysis.banner:
        yield f"> **Graph replay:** {text(analysis.banner)}"
    yield f"## {contract.SUMMARY}"
    yield _summary(analysis.sides)
    if analysis.scope:
        yield text(analysis.scope)
    if analysis.warnings:
        yield f"## {contract.WARNINGS}"
        yield "\n".join(f"- **Warning:** {text(warning)}" for warning in analysis.warnings)
    for tier, found in by_tier.items():
        yield f"## {contract.CARD_SECTIONS[tier]}"
        if tier == COMPUTE:
            yield f"### {contract.TOP_OPERATIONS}"
            yield _top_operations(analysis.sides, [one for _, one in found])
        for rank, one in found:
            yield from _card(rank, one, is_comparison)
        if not found:
            yield f"There are no {tier} findings."
    yield f"## {contract.DETAILS}"
    for tier, found in by_tier.items():
        yield f"### {contract.BLOCK_SECTIONS[tier]}"
        for rank, one in found:
            yield from _block(rank, one, is_comparison)
        if not found:
            yield f"There are no {tier} findings."
    yield f"## {contract.APPENDIX}"
    model = {"Model": analysis.model or "Workload", "Architecture": None, "Scale": None}
    platform = " vs ".join(side.platform for side in analysis.sides)
    for heading, facts in (
        (contract.MODEL, model | {"Precision": analysis.precision}),
        (contract.HARDWARE, {"Platform": platform, "Peak HBM BW": None, **analysis.hardware}),
    ):
        yield f"### {heading}"
        yield "\n".join(f"- **{text(k)}**: {text(v or contract.MISSING)}" for k, v in facts.items())


def _title(analysis: Analysis) -> str:
    model, platforms = analysis.model or "Workload", [side.platform for side in analysis.sides]
    if analysis.banner:
        return contract.FALLBACK_TITLE
    if len(platforms) > 1:
        return f"{model} - Comparative Analysis: {' vs '.join(platforms)}"
    return f"{model} - {platforms[0]} Standalone Analysis"


def _compute_pct(side: Side, time_us: float) -> float:
    return 100 * time_us / (sum(category.time_us for category in side.categories) or 1)


def _summary(sides: Sequence[Side]) -> str:
    def figures(side: Side) -> list[float]:
        parts = (side.compute_us, side.idle_us, side.exposed_comm_us)
        return [side.total_us / 1e3, *(100 * part / (side.total_us or 1) for part in parts)]

    def cells(values: Sequence[float], sign: str = "") -> list[Cell]:
        decimals = 2 if abs(values[0]) >= 10 else 3
        return [f"{values[0]:{sign}.{decimals}f} ms", *(f"{v:{sign}.1f}%" for v in values[1:])]

    def top(side: Side) -> str | None:
        most = max(side.categories, key=lambda category: category.time_us, default=None)
        return f"{most.name} ({_compute_pct(side, most.time_us):.1f}%)" if most else None

    columns = [[*cells(figures(side)), top(side)] for side in sides]
    header = ["Metric", "Value"]
    if len(sides) > 1:
        changes = [after - before for before, after in zip(*map(figures, sides), strict=True)]
        columns.append([*cells(changes, "+"), None])
        header[1:] = [
            *(f"Trace {n} - ({s.platform})" for n, s in enumerate(sides, 1)),
            "Difference",
        ]
    return table(header, zip(contract.SUMMARY_ROWS, *columns, strict=True))


def _top_operations(sides: Sequence[Side], found: Sequence[Finding]) -> str:
    scores: dict[str, tuple[float, float]] = {}
    for item in found:
        if item.impact and item.estimate != HEURISTIC:
            low, high = scores.get(item.category, (0, 0))
            scores[item.category] = low + item.impact.low, high + item.impact.high
    side = sides[0]
    by_time = sorted(side.categories, key=lambda category: -category.time_us)
    score = {one: scores.get(wording.category_name(one.name)) for one in by_time}
    scored = sorted(
        (one for one in by_time if score[one]), key=lambda one: -(score[one] or (0,))[-1]
    )
    large = [one for one in by_time if _compute_pct(side, one.time_us) >= _MIN_CATEGORY_PCT]
    listed = [*scored[:_MAX_TOP_CATEGORIES], *(one for one in large if not score[one])]

    header = ["Rank", "Category", "Time (ms)", "% of Compute Time", "Ops"]
    if len(sides) > 1:
        header[2:3] = ["Trace 1 Time (ms)", "Trace 2 Time (ms)"]
        header.append("Difference (ms)")
    lines = ["<!-- impact-begin kind=top_ops -->", table(header, [])]
    for rank, one in enumerate(listed, 1):
        cells = [f"{rank}", one.name, milliseconds(one.time_us)]
        cells += [f"{_compute_pct(side, one.time_us):.1f}%", _count(one.calls)]
        if one.target_us is not None:
            cells.insert(3, milliseconds(one.target_us))
            cells.append(milliseconds(one.target_us - one.time_us, "+"))
        low_text, high_text = map(_score, score[one] or (None, None))
        lines.append(f"{row(cells)} <!-- top-ops-row low={low_text} high={high_text} -->")
    return "\n".join([*lines, _END])


def _score(value: float | None) -> str:
    return "null" if value is None else f"{round(value, 2)}"


def _count(calls: float | None) -> str:
    return contract.MISSING if calls is None else f"{calls:.2f}".rstrip("0").rstrip(".")


def _heading(rank: int, one: Finding) -> str:
    level = CONFIDENCES.index(one.confidence) if one.confidence else min(rank - 1, 2)
    return f"{_ICONS[level]} P{rank}: {text(one.title + f' ({one.library})' * bool(one.library))}"


def _card(rank: int, one: Finding, is_comparison: bool) -> Iterator[str]:
    low, mid, high = map(_score, one.impact or (None, None, None))
    category = f" category={one.category}" if one.tier == COMPUTE else ""
    impact = f"impact_score: {mid}" if one.impact else _UNSCORED
    if one.tier == FUSION and not is_comparison:
        modelled = sum(len(op.kernels) for op in one.rows if op.bound)
        impact += (
            f" (perf-model coverage {modelled}/{sum(len(op.kernels) for op in one.rows)} kernels)"
        )
    yield f"### {_heading(rank, one)}"
    yield f"**Insight**: {text(f'{one.evidence} {one.cause}')}"
    yield f"**Action**: {text(one.action + (f' Where: {one.place}.' if one.place else ''))}"
    yield (
        f"<!-- impact-begin kind=p_item{category} low={low} mid={mid} high={high} -->\n"
        f"**Impact**: {impact}\n{_END}"
    )
    if one.confidence:
        yield f"**Confidence**: {one.confidence.capitalize()}"
    if one.gain:
        yield f"**Predicted gain**: {_gain(one.gain, one.tier)}"
    yield f"→ [Detailed analysis](#{contract.anchor(one.tier, rank)})"


def _gain(gain: Gain, tier: str) -> str:
    if tier == SYSTEM:
        return f"{gain} of the steady step. Impact scores rate only kernels"
    if round(gain.high, 1) == 0:
        return "None: these kernels are not on the critical path"
    return f"{gain} of the steady step, by this fix alone"


def _block(rank: int, one: Finding, is_comparison: bool) -> Iterator[str]:
    yield (
        f'<a id="{contract.anchor(one.tier, rank)}"></a>\n'
        f"<!-- reasoning-candidate tier={one.tier} rank={rank} -->"
    )
    yield f"#### {_heading(rank, one)}"
    estimate = f" {_UNSCORED}"
    if one.impact:
        low, high = _score(one.impact.low), _score(one.impact.high)
        estimate = (
            f"\n\n<!-- impact-begin kind=detail_estimate low={low} high={high} -->\n"
            f"- Low end impact_score: {low}\n- High end impact_score: {high}\n{_END}"
        )
    contents = {
        "Identification": f" {text(one.evidence + (f' Where: {one.place}.' if one.place else ''))}",
        "Data": f"\n\n{_data(one, is_comparison)}",
        "Reasoning for Slowdown": f" {text(one.cause)}",
        "Resolution": f" {text(' '.join(filter(None, (one.action, one.watch, one.code))))}",
        "Impact estimate": estimate,
    }
    for label in contract.block_labels(one.tier):
        yield f"**{label}:**{contents[label]}"


def _data(one: Finding, is_comparison: bool) -> str:
    if one.tier == SYSTEM:
        measures = [(name, value, "Yes" if flag else "No") for name, value, flag in one.measures]
        return table(contract.SYSTEM_COLUMNS, measures)
    if one.tier == FUSION:
        kernels = (
            (_kernel_names(op), op.category, number(op.time_us, ".1f"), "Yes" if op.bound else "No")
            for op in one.rows
        )
        return table(contract.FUSION_COLUMNS, kernels)
    header = contract.COMPARED_DATA_COLUMNS if is_comparison else contract.DATA_COLUMNS
    return table(header, map(_data_row, one.rows))


def _kernel_names(op: OpRow) -> list[str]:
    """Uncut where the kernel is all that identifies the row."""
    names = [wording.cut(name) if op.op else name for name in op.kernels]
    return [f"Kernel {n}: {name}" for n, name in enumerate(names, 1)] if len(names) > 1 else names


def _data_row(op: OpRow) -> list[Cell]:
    efficiency = None
    peak = op.peak_tflops or (op.peak_bw_gbps or 0) / 1e3
    if op.efficiency_pct is not None and peak:
        unit = "TFLOPS" if op.peak_tflops else "TB/s"
        efficiency = f"{op.efficiency_pct:.2f}% of {round(peak, 2):g} {unit}"
    ratio, bound = number(op.flops_per_byte), op.bound and Bound[op.bound.upper()].value
    cells: list[Cell] = [
        op.op,
        op.args,
        op.kernel_path,
        _kernel_names(op),
        milliseconds(op.time_us),
    ]
    if op.target_us is None:
        return [*cells, number(op.e2e_pct), _count(op.calls), ratio, efficiency, bound]
    counts = f"{_count(op.calls)}/{_count(op.target_calls)}"
    change = milliseconds(op.target_us - op.time_us, "+")
    return [*cells, milliseconds(op.target_us), counts, change, ratio, bound]
