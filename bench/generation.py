"""Prompt and generation speed beside llama-bench, on the same F32 weights and threads, in alternation."""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from huggingface_hub import hf_hub_download
from machine import cpu_name

ROOT = Path(__file__).resolve().parents[1]
STORIES = ROOT / "data/stories.txt"
LLAMA_BENCH = Path(sys.executable).parent / "llama-bench"
MODELS = {"GPT-2": "openai-community/gpt2", "SmolLM2": "HuggingFaceTB/SmolLM2-135M"}
TEXT = " ".join(STORIES.read_text(encoding="utf-8").replace("<|endoftext|>", "").split())


def run(*words: object) -> subprocess.CompletedProcess[str]:
    done = subprocess.run([str(word) for word in words], capture_output=True, text=True, errors="replace")
    if done.returncode:
        sys.exit(f"{words[0]} failed:\n{done.stderr}")
    return done


def sample(train: Path, model: Path, prompt: str, tokens: int, threads: int) -> list[float]:
    """The prompt's tokens and their rate, then those of the generation."""
    options = ["--prompt", prompt, "--tokens", tokens, "--temperature", 0, "--threads", threads]
    said = run(train, "sample", model, *options).stderr
    found = re.search(r"prompt: (\d+) tokens, ([\d.]+) tokens/s; generation: (\d+) tokens, ([\d.]+) tokens/s", said)
    if not found:
        sys.exit(f"sample reported no speed:\n{said}")
    return [float(number) for number in found.groups()]


def compare(
    name: str, train: Path, model: Path, gguf: Path, prompt: str, tokens: int, rounds: int, threads: int
) -> None:
    run(train, "export", model, "--gguf", gguf)
    rates: dict[str, list[tuple[float, float]]] = {"prompt": [], "generation": []}
    for _ in range(rounds):
        read, prompt_rate, _, _ = sample(train, model, prompt, 2, threads)
        _, _, written, generation_rate = sample(train, model, "The", tokens, threads)  # llama-bench starts empty too
        options = ["-p", int(read), "-n", int(written), "-t", threads, "-r", 1, "-o", "json"]
        theirs = json.loads(run(LLAMA_BENCH, "-m", gguf, *options).stdout)
        rates["prompt"].append((prompt_rate, theirs[0]["avg_ts"]))
        rates["generation"].append((generation_rate, theirs[1]["avg_ts"]))
    for (task, pairs), count in zip(rates.items(), (read, written), strict=True):
        ours, llama = (statistics.median(side) for side in zip(*pairs, strict=True))
        print(f"{name:8} {task:11} {count:6.0f} {ours:10.1f} {llama:10.1f} {ours / llama:6.2f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=min(2, os.cpu_count() or 1))
    parser.add_argument("--rounds", type=int, default=5, help="the tiny shape gets three times as many")
    parser.add_argument("--models", nargs="+", default=["tiny", *MODELS], choices=["tiny", *MODELS])
    options = parser.parse_args()
    train = ROOT / "build/bench/any-model"
    run("make", "-C", ROOT, f"BIN={train}")
    print(f"{cpu_name()}, {options.threads} threads; median tokens a second")
    print(f"{'model':8} {'task':11} {'tokens':>6} {'train.c':>10} {'llama.cpp':>10} {'ratio':>6}")
    with tempfile.TemporaryDirectory() as work:
        text, tiny, gguf = Path(work, "text.txt"), Path(work, "tiny"), Path(work, "model.gguf")
        text.write_text(TEXT[:20000], encoding="utf-8")  # one document, so that no sample ends early
        shape = ["--layers", 4, "--heads", 4, "--width", 128, "--context", 256, "--batch", 2]
        for name in options.models:
            if name == "tiny":
                run(train, text, *shape, "--steps", 20, "--threads", options.threads, "--out", tiny)
                compare(name, train, tiny, gguf, TEXT[:200], 200, 3 * options.rounds, options.threads)
            else:
                files = ["config.json", "model.safetensors", "tokenizer.json"]
                model = Path([hf_hub_download(MODELS[name], file) for file in files][0]).parent
                compare(name, train, model, gguf, TEXT[:1000], 64, options.rounds, options.threads)


if __name__ == "__main__":
    main()
