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
TURN_SECONDS = 0.3


def matmul_speeds(*sizes: str) -> Result:
    result: Result = json.loads(subprocess.check_output(["build/bench/matmul", *sizes]))
    return result


class Contestant:
    """A process that stays ready to take steps. A shared machine's speed changes within seconds, so turns are short."""

    def __init__(self, command: list[str]) -> None:
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1)
        self.results: list[Result] = []
        self.take_turn()  # waits for it to warm up
        self.results.clear()

    def take_turn(self) -> None:
        assert self.process.stdin and self.process.stdout
        print(TURN_SECONDS, file=self.process.stdin)
        line = self.process.stdout.readline()
        if not line:
            sys.exit(f"{self.process.args!r} failed")
        self.results.append(json.loads(line))

    def median(self, key: str) -> float:
        return statistics.median(result[key] for result in self.results)


def ours(build: str, shape: str, *more: str) -> Contestant:
    sizes = (f"--{name}={size}" for name, size in zip(OPTIONS, shape.split(","), strict=True))
    return Contestant([f"build/bench/step-{build}", "bench", *sizes, *more])


def fastest_pytorch(shape: str, modes: list[str], mixer: str = "attention") -> tuple[str, Contestant]:
    script = str(Path(__file__).with_name("torch_step.py"))
    peers = {mode: Contestant([sys.executable, script, shape, mode, mixer]) for mode in modes}
    for _ in range(7):
        for peer in peers.values():
            peer.take_turn()
    best = min(modes, key=lambda mode: peers[mode].median("step_ms"))
    for mode, peer in peers.items():
        peer.results.clear()
        if mode != best:
            peer.process.communicate()
    return best, peers[best]


def speed_up(fast: Contestant, slow: Contestant) -> str:
    ratios = [s["step_ms"] / f["step_ms"] for f, s in zip(fast.results, slow.results, strict=True)]
    low, median, high = statistics.quantiles(ratios, method="inclusive")
    return f"{median:.2f}x ({low:.2f} to {high:.2f})"


def time_shape(name: str, modes: list[str], rounds: int) -> None:
    shape = SHAPES.get(name, name)
    mode, pytorch = fastest_pytorch(shape, modes)
    sequential, parallel = ours("SEQUENTIAL", shape), ours("PARALLEL", shape)
    one_thread = ours("SEQUENTIAL", shape, "--threads=1")
    in_fp32 = ours("SEQUENTIAL", shape, "--precision=fp32")
    everyone = [pytorch, in_fp32, sequential, parallel, one_thread]
    shares = []
    for _ in range(rounds):
        for contestant in everyone:
            contestant.take_turn()
        shares.append(in_fp32.results[-1]["gflops"] / matmul_speeds("32", "32")["ceiling"])
        everyone.reverse()
    for contestant in everyone:
        contestant.process.communicate()
    cells = [
        name,
        f"{sequential.median('step_ms'):.1f}",
        f"{sequential.median('gflops'):.0f}",
        f"{speed_up(sequential, pytorch)}, {mode}",
        f"{speed_up(in_fp32, pytorch)}, {statistics.median(shares):.0%}",
        f"{sequential.median('peak_mb'):.0f} / {pytorch.median('peak_mb'):.0f}",
        speed_up(parallel, sequential),
        speed_up(sequential, one_thread),
    ]
    print(f"| {' | '.join(cells)} |", flush=True)


def main() -> None:
    bf16 = "avx512_bf16" in cpu_flags() and "amx_bf16" not in cpu_flags()  # we have nothing for AMX
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", default=list(SHAPES), help=f"names, or {','.join(OPTIONS)}")
    parser.add_argument("--rounds", type=int, default=21)
    parser.add_argument("--modes", default="eager,compile" + (",eager-bf16,compile-bf16" if bf16 else ""))
    parser.add_argument("--matmul", nargs=3, default=[], metavar=("M", "N", "K"), help="of the matmul timed first")
    arguments = parser.parse_args()
    if arguments.rounds < 2:
        parser.error("a spread needs at least 2 rounds")
    print(f"{cpu_name()}, {os.cpu_count()} CPUs. Matmul, GFLOP/s: {matmul_speeds(*arguments.matmul)}\n")
    print(
        "| shape | ms a step | GFLOP/s | against PyTorch | in fp32, and its share of the ceiling | MB, ours / PyTorch "
        "| parallel against sequential | all threads against one |\n|---|---|---|---|---|---|---|---|"
    )
    for name in arguments.shapes:
        time_shape(name, arguments.modes.split(","), arguments.rounds)


if __name__ == "__main__":
    main()
