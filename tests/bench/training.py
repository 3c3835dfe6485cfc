"""Times a training step beside PyTorch's fastest mode and the machine's ceiling, in alternation. Prints Markdown."""

import argparse
import json
import os
import statistics
import subprocess
import sys
from pathlib import Path

from machine import cpu_flags, cpu_name

OPTIONS = ("layers", "heads", "width", "context", "batch", "vocab")
SHAPES = {
    "tiny": "4,4,128,64,12,256",
    "small": "6,6,384,256,8,4096",
    "gpt2": "12,12,768,64,4,50257",
    "long": "4,4,256,2048,1,256",
}
Result = dict[str, float]


def measure(command: list[str]) -> Result:
    result: Result = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    return result


def ours(block: str, shape: str, *more: str) -> list[str]:
    sizes = (f"--{name}={size}" for name, size in zip(OPTIONS, shape.split(","), strict=True))
    return [f"build/bench/{block}", "bench", "--json", *sizes, *more]


def time_shape(name: str, modes: list[str], rounds: int, bf16: bool) -> None:
    shape = SHAPES.get(name, name)
    commands = {mode: [sys.executable, str(Path(__file__).with_name("torch_step.py")), shape, mode] for mode in modes}
    commands |= {block: ours(block, shape) for block in ("sequential", "parallel")}
    commands |= {"one thread": ours("sequential", shape, "--threads=1"), "ceiling": ["build/bench/matmul", "32", "32"]}
    if bf16:
        commands["bf16"] = ours("sequential", shape, "--precision=bf16")
    results = [{label: measure(command) for label, command in commands.items()}]
    best = min(modes, key=lambda mode: results[0][mode]["step_ms"])  # later rounds run this mode alone
    for _ in range(rounds - 1):
        results.append({label: measure(run) for label, run in commands.items() if label == best or label not in modes})

    def median(label: str, key: str) -> float:
        return statistics.median(result[label][key] for result in results)

    def speed_up(fast: str, slow: str) -> str:
        ratios = [result[slow]["step_ms"] / result[fast]["step_ms"] for result in results]
        return f"{statistics.median(ratios):.2f}x ({min(ratios):.2f} to {max(ratios):.2f})"

    gflops = median("sequential", "gflops")
    cells = [
        name,
        f"{median('sequential', 'step_ms'):.1f}",
        f"{gflops:.0f} ({gflops / median('ceiling', 'ceiling'):.0%})",
        f"{speed_up('sequential', best)}, {best}" + (f"; in bf16 {speed_up('bf16', best)}" if bf16 else ""),
        f"{median('sequential', 'peak_mb'):.0f} / {median(best, 'peak_mb'):.0f}",
        speed_up("parallel", "sequential"),
        speed_up("sequential", "one thread"),
    ]
    print(f"| {' | '.join(cells)} |", flush=True)


def main() -> None:
    bf16 = "avx512_bf16" in cpu_flags()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", default=list(SHAPES), help=f"names, or {','.join(OPTIONS)}")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--modes", default="eager,compile" + (",eager-bf16,compile-bf16" if bf16 else ""))
    arguments = parser.parse_args()
    for block in ("sequential", "parallel"):
        subprocess.run(["make", "-s", f"BIN=build/bench/{block}", f"BLOCK={block}", "POS=rotary"], check=True)
    print(f"{cpu_name()}, {os.cpu_count()} CPUs. Matmul, GFLOP/s: {measure(['build/bench/matmul'])}\n")
    print(
        "| shape | ms a step | GFLOP/s (of the ceiling) | against PyTorch | MB, ours / PyTorch "
        "| parallel against sequential | all threads against one |\n|---|---|---|---|---|---|---|"
    )
    for name in arguments.shapes:
        time_shape(name, arguments.modes.split(","), arguments.rounds, bf16)


if __name__ == "__main__":
    main()
