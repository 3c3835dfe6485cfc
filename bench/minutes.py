"""Draws held-out loss against the time of the whole process, for --preset auto and for fixed recipes."""

import argparse
import json
import math
import subprocess
import tempfile
import time
from pathlib import Path

from machine import cpu_name

TUNED = "--vocab 4096 --layers 3 --width 96 --heads 3 --context 128 --batch 16 --optimizer muon --cooldown 0.8"
RECIPES = {"--preset auto": "--preset auto", "tuned by hand": TUNED, "--preset minute": "--preset minute"}
COLOURS = ("#2a7fd4", "#e8710a", "#12a37f", "#cc5fa8", "#b39500", "#888888")
Curves = dict[str, list[tuple[float, float]]]


def measure(train: str, text: str, held_out: str, options: list[str]) -> tuple[float, float]:
    """Seconds, and bits a byte over all of the held-out text."""
    with tempfile.TemporaryDirectory() as work:
        start = time.perf_counter()
        subprocess.run([train, text, "--val", held_out, "--out", work, *options], check=True, capture_output=True)
        seconds = time.perf_counter() - start
        score = json.loads(subprocess.check_output([train, "eval", work, held_out, "--json"]))
        return seconds, score["bits_per_byte"]


def draw(curves: Curves, minutes: list[float]) -> str:
    times = [seconds for curve in curves.values() for seconds, _ in curve]
    losses = [loss for curve in curves.values() for _, loss in curve]
    low, high = math.floor(10 * min(losses)), math.floor(10 * max(losses)) + 1

    def x(seconds: float) -> float:
        return round(80 + 380 * math.log(seconds / min(times)) / max(0.1, math.log(max(times) / min(times))), 1)

    def y(loss: float) -> float:
        return round(260 - 240 * (10 * loss - low) / (high - low), 1)

    lines = [
        '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 600 310" width="600" height="310" '
        'font-family="sans-serif" font-size="13">',
        "<style>.page{fill:#fff}text{fill:#222}@media(prefers-color-scheme:dark){.page{fill:#0d1117}text{fill:#ddd}}"
        '</style><rect class="page" width="100%" height="100%"/>',
        '<text x="270" y="302" text-anchor="middle">seconds of the whole process</text>',
        '<text transform="translate(16 140) rotate(-90)" text-anchor="middle">held-out bits per byte</text>',
    ]
    for tenths in range(low, high + 1, 1 + (high - low) // 8):
        lines.append(f'<path d="M60 {y(tenths / 10)}H470" stroke="#888" opacity="0.3"/>')
        lines.append(f'<text x="54" y="{y(tenths / 10) + 4}" text-anchor="end">{tenths / 10}</text>')
    lines += [f'<text x="{x(60 * m)}" y="280" text-anchor="middle">{60 * m:g}</text>' for m in minutes]
    for (name, curve), colour in zip(curves.items(), COLOURS, strict=False):
        points = " ".join(f"{x(seconds)},{y(loss)}" for seconds, loss in curve)
        lines.append(f'<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="2"/>')
        lines += [f'<circle cx="{x(seconds)}" cy="{y(loss)}" r="4" fill="{colour}"/>' for seconds, loss in curve]
        lines.append(f'<text x="476" y="{y(curve[-1][1]) + 4}" style="fill:{colour}">{name}</text>')
    return "\n".join([*lines, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text")
    parser.add_argument("held_out")
    parser.add_argument("--minutes", type=float, nargs="+", default=[0.125, 0.5, 2])
    parser.add_argument("--presets", nargs="+", default=[], choices=["coffee", "night", "record"], help="to add")
    parser.add_argument("--other", default="./train", help="the program for the fixed recipes, such as an older one")
    parser.add_argument("--svg", type=Path, default=Path("minutes.svg"))
    arguments = parser.parse_args()
    recipes = RECIPES | {f"--preset {name}": f"--preset {name}" for name in arguments.presets}
    if Path(arguments.text).stat().st_size < 5e6:
        recipes["tuned by hand"] += " --dropout 0.1"

    print(f"{cpu_name()}\n\n| recipe | seconds | bits per byte |\n|---|---|---|")
    curves: Curves = {name: [] for name in recipes}
    for minutes in arguments.minutes:
        for name, options in recipes.items():
            train = "./train" if name == "--preset auto" else arguments.other
            seconds, loss = measure(
                train, arguments.text, arguments.held_out, [*options.split(), f"--minutes={minutes}"]
            )
            curves[name].append((seconds, loss))
            print(f"| {name} | {seconds:.1f} | {loss:.3f} |", flush=True)
    arguments.svg.write_text(draw(curves, arguments.minutes), encoding="utf-8")


if __name__ == "__main__":
    main()
