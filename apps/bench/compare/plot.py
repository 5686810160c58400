"""Latency and bandwidth over size, as SVG."""

import math
from typing import Callable

Curves = dict[str, list[tuple[int, float]]]

COLOURS = ["#0b5cad", "#4fa3f7", "#d1495b", "#e9a820", "#6b6b6b"]
WIDTH, HEIGHT, LEFT, TOP = 380, 260, 64, 64


def size_label(size: int) -> str:
    for unit, factor in (("MiB", 1 << 20), ("KiB", 1 << 10)):
        if size >= factor:
            return f"{size // factor} {unit}"
    return f"{size} B"


def log_scale(low: float, high: float, start: float, length: float) -> Callable[[float], float]:
    return lambda value: start + length * math.log(value / low) / math.log(high / low)


def text(x: float, y: float, words: str, anchor: str = "middle", more: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" {more}>{words}</text>'


def panel(left: int, title: str, curves: Curves) -> list[str]:
    sizes = sorted({size for curve in curves.values() for size, _ in curve})
    values = [value for curve in curves.values() for _, value in curve]
    decades = range(math.floor(math.log10(min(values))), math.ceil(math.log10(max(values))) + 1)
    x_of = log_scale(sizes[0], sizes[-1], left, WIDTH)
    y_of = log_scale(10.0 ** decades[0], 10.0 ** decades[-1], TOP + HEIGHT, -HEIGHT)
    parts = [text(left + WIDTH / 2, TOP - 10, title, more='font-weight="bold"')]
    for decade in decades:
        y = y_of(10.0 ** decade)
        parts += [f'<path d="M{left} {y:.0f}h{WIDTH}" stroke="#ddd"/>', text(left - 6, y + 4, f"{10.0 ** decade:g}", "end")]
    parts += [text(x_of(size), TOP + HEIGHT + 18, size_label(size)) for size in sizes]
    for colour, curve in zip(COLOURS, curves.values()):
        points = " ".join(f"{x_of(size):.1f},{y_of(value):.1f}" for size, value in curve)
        parts.append(f'<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="2"/>')
    return parts


def picture(latency: Curves, bandwidth: Curves) -> str:
    parts = [f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {2 * (WIDTH + LEFT) + 40} {TOP + HEIGHT + 32}" '
             'font-family="sans-serif" font-size="12">', '<rect width="100%" height="100%" fill="white"/>']
    for index, (colour, name) in enumerate(zip(COLOURS, latency)):
        x = LEFT + 165 * index
        parts += [f'<path d="M{x} 18h20" stroke="{colour}" stroke-width="3"/>', text(x + 26, 22, name, "start")]
    parts += panel(LEFT, "Latency in µs (lower is better)", latency)
    parts += panel(2 * LEFT + WIDTH + 10, "Bandwidth in MB/s (higher is better)", bandwidth)
    return "\n".join([*parts, "</svg>", ""])
