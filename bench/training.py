"""Times a training step in alternation with PyTorch's fastest mode, or with an earlier commit's. Prints Markdown."""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from machine import cpu_flags, cpu_name

OPTIONS = ("layers", "heads", "width", "context", "batch", "vocab")
SHAPES = {
    "tiny": "4,4,128,64,12,256",
    "small": "6,6,384,256,8,4096",
    "gpt2": "12,12,768,64,4,50257",
    "long": "4,4,256,2048,1,256",
}
# These have parts that torch_step.py lacks. The first two are like auto's models for a minute and for an hour.
AUTO = (
    "--optimizer=muon --muon-rounds=3 --norm=rms --activation=relu2 --bias=none --head=untied --conv=4 --match=4 "
    "--ngrams=3 --ngram-rows=131072"
)
LLAMA = "--kv-heads=3 --ffn=1536 --norm=rms --activation=swiglu --bias=none --precision=mixed"
RECIPES = {
    "minute": ("PARALLEL", "2,3,96,1024,2,2048", f"{AUTO} --ffn=192 --window=128"),
    "hour": ("PARALLEL", "4,8,256,1024,8,4096", f"{AUTO} --ffn=512 --window=256"),
    "smollm2": ("SEQUENTIAL", "30,9,576,256,4,49152", LLAMA),
}
TUNING = "30,9,576,256,1,49152"
EARLIER = "build/bench/earlier"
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


def ours(build: str, shape: str, *more: str, folder: str = ".") -> Contestant:
    sizes = (f"--{name}={size}" for name, size in zip(OPTIONS, shape.split(","), strict=True))
    return Contestant([f"{folder}/build/bench/step-{build}", "bench", *sizes, *more])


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


def alternate(everyone: list[Contestant], rounds: int, after_round: Callable[[], None] = lambda: None) -> None:
    """Gives each a turn in every round, in the opposite order to the round before, and then ends their processes."""
    for _ in range(rounds):
        for contestant in everyone:
            contestant.take_turn()
        after_round()
        everyone = everyone[::-1]
    for contestant in everyone:
        contestant.process.communicate()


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
    shares: list[float] = []

    def note_share() -> None:
        shares.append(in_fp32.results[-1]["gflops"] / matmul_speeds("32", "32")["ceiling"])

    alternate([pytorch, in_fp32, sequential, parallel, one_thread], rounds, note_share)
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


def time_tuning(modes: list[str], rounds: int) -> None:
    """A step of SmolLM2-135M on answers, beside transformers in eager mode."""
    mode, peer = fastest_pytorch(TUNING, [mode for mode in modes if mode.startswith("eager")], "tuning")
    os.environ["ANSWERS"] = "1"
    today = ours("SEQUENTIAL", TUNING, *LLAMA.split(), "--freeze-head")
    del os.environ["ANSWERS"]
    alternate([peer, today], rounds)
    memory = f"{today.median('peak_mb'):.0f} / {peer.median('peak_mb'):.0f}"
    print("\n| shape | ms a step | against transformers | MB, ours / transformers |\n" + "|---" * 4 + "|")
    print(f"| tuning | {today.median('step_ms'):.0f} | {speed_up(today, peer)}, {mode} | {memory} |", flush=True)


def build_earlier(commit: str) -> None:
    shutil.rmtree(EARLIER, ignore_errors=True)
    Path(EARLIER).mkdir()
    subprocess.run(["tar", "-xC", EARLIER], input=subprocess.check_output(["git", "archive", commit]), check=True)
    programs = ["build/bench/step-SEQUENTIAL", "build/bench/step-PARALLEL"]
    subprocess.run(["make", "-s", "-j2", "-C", EARLIER, *programs], check=True)


def time_recipe(name: str, rounds: int, with_earlier: bool) -> None:
    """Beside the earlier commit, or else beside one thread."""
    build, shape, options = RECIPES.get(name, ("SEQUENTIAL", SHAPES.get(name, name), ""))
    today = ours(build, shape, *options.split())
    if with_earlier:  # the releases fine-tune in int16
        other = ours(build, shape, *options.replace("=mixed", "=int16").split(), folder=EARLIER)
    else:
        other = ours(build, shape, *options.split(), "--threads=1")
    alternate([today, other], rounds)
    speed = f"{today.median('step_ms'):.1f} | {today.median('gflops'):.0f} | {speed_up(today, other)}"
    print(f"| {name} | {speed} | {today.median('peak_mb'):.0f} / {other.median('peak_mb'):.0f} |", flush=True)


def main() -> None:
    bf16 = "avx512_bf16" in cpu_flags() and "amx_bf16" not in cpu_flags()  # we have nothing for AMX
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "shapes", nargs="*", default=[*SHAPES, *RECIPES, "tuning"], help=f"names, or {','.join(OPTIONS)}"
    )
    parser.add_argument("--rounds", type=int, default=21)
    parser.add_argument("--modes", default="eager,compile" + (",eager-bf16,compile-bf16" if bf16 else ""))
    parser.add_argument("--matmul", nargs=3, default=[], metavar=("M", "N", "K"), help="of the matmul timed first")
    parser.add_argument("--against", metavar="COMMIT", help="time every shape beside that commit, not beside PyTorch")
    arguments = parser.parse_args()
    if arguments.rounds < 2:
        parser.error("a spread needs at least 2 rounds")
    print(f"{cpu_name()}, {os.cpu_count()} CPUs. Matmul, GFLOP/s: {matmul_speeds(*arguments.matmul)}\n")
    shapes = [name for name in arguments.shapes if name != "tuning"]
    with_pytorch = [name for name in shapes if name not in RECIPES and not arguments.against]
    others = [name for name in shapes if name not in with_pytorch]
    if with_pytorch:
        print(
            "| shape | ms a step | GFLOP/s | against PyTorch | in fp32, and its share of the ceiling "
            "| MB, ours / PyTorch | parallel against sequential | all threads against one |"
        )
        print("|---" * 8 + "|")
    for name in with_pytorch:
        time_shape(name, arguments.modes.split(","), arguments.rounds)

    if arguments.against:
        build_earlier(arguments.against)
    if others:
        other = arguments.against or "one thread"
        print(f"\n| shape | ms a step | GFLOP/s | against {other} | MB, ours / {other} |\n" + "|---" * 5 + "|")
    for name in others:
        time_recipe(name, arguments.rounds, bool(arguments.against))
    if "tuning" in arguments.shapes and not arguments.against:
        time_tuning(arguments.modes.split(","), arguments.rounds)


if __name__ == "__main__":
    main()
