"""Times encoding and BPE training beside tiktoken and tokenizers, in alternation and with the same threads.

Our times are those of the whole program: it starts, loads the tokenizer, reads the file and prints the ids.
The peers get a loaded tokenizer and the text in memory, already cut into parts for their threads.
"""

import argparse
import os
import re
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import tiktoken
from huggingface_hub import hf_hub_download
from machine import cpu_name
from tiktoken.load import data_gym_to_mergeable_bpe_ranks
from tiktoken_ext.openai_public import r50k_pat_str
from tokenizers import Tokenizer, models, pre_tokenizers, trainers

GPT2 = "openai-community/gpt2"
END = "<|endoftext|>"
VOCAB = 4096


def race(title: str, runners: dict[str, Callable[[], object]], rounds: int) -> None:
    times: dict[str, list[float]] = {name: [] for name in runners}
    for _ in range(rounds):
        for name, run in runners.items():
            start = time.perf_counter()
            run()
            times[name].append(time.perf_counter() - start)
    print(title)
    for name, seconds in times.items():
        median = statistics.median(seconds)
        ratio = median / statistics.median(times["train.c"])
        print(f"  {name:<11}{median:7.2f} s  ({min(seconds):.2f} to {max(seconds):.2f})  {ratio:5.1f} x our time")


def train_peer(parts: list[str]) -> Tokenizer:
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=VOCAB, initial_alphabet=alphabet, special_tokens=[END], show_progress=False
    )
    tokenizer.train_from_iterator((document for part in parts for document in part.split(END)), trainer)
    return tokenizer


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path)
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    os.environ["RAYON_NUM_THREADS"] = str(options.threads)

    text = options.text.read_text(encoding="utf-8", errors="replace")
    parts = re.findall(r"(?s).{65536}.*?\S(?=\n)|.+", text)  # cut where no id changes
    gpt2 = hf_hub_download(GPT2, "tokenizer.json")
    peer = Tokenizer.from_file(gpt2)
    ranks = data_gym_to_mergeable_bpe_ranks(hf_hub_download(GPT2, "merges.txt"), hf_hub_download(GPT2, "vocab.json"))
    encoding = tiktoken.Encoding("gpt2", pat_str=r50k_pat_str, mergeable_ranks=ranks, special_tokens={END: 50256})

    def with_tiktoken() -> list[list[int]]:
        ids: list[list[int]] = encoding.encode_batch(parts, num_threads=options.threads, allowed_special="all")
        return ids

    with tempfile.TemporaryDirectory() as folder:
        clean, trained = Path(folder, "text.txt"), f"{folder}/tokenizer.json"
        clean.write_bytes(text.encode())
        command = [os.environ.get("TRAIN", "./train"), "tokenize", str(clean), "--threads", str(options.threads)]

        def ours(*arguments: str) -> bytes:
            return subprocess.run([*command, *arguments], stdout=subprocess.PIPE, check=True).stdout

        print(f"{cpu_name()}, {options.threads} threads, {clean.stat().st_size / 1e6:.1f} MB, medians")
        if list(map(int, ours("--tokenizer", gpt2).split())) != [token for ids in with_tiktoken() for token in ids]:
            raise SystemExit("our ids differ from tiktoken's")
        encoders: dict[str, Callable[[], object]] = {
            "train.c": lambda: ours("--tokenizer", gpt2),
            "tiktoken": with_tiktoken,
            "tokenizers": lambda: peer.encode_batch_fast(parts),
        }
        race("Encoding with GPT-2's tokenizer (the same ids as tiktoken)", encoders, options.rounds)

        def learn() -> None:
            Path(trained).unlink(missing_ok=True)  # the program overwrites no tokenizer
            ours("--vocab", str(VOCAB), "--out", trained)

        peers: list[Tokenizer] = []
        learners: dict[str, Callable[[], object]] = {
            "train.c": learn,
            "tokenizers": lambda: peers.append(train_peer(parts)),
        }
        race(f"Training {VOCAB} ids", learners, options.rounds)
        our_count = len(ours("--tokenizer", trained).split())
        peers[0].save(trained)
        print(f"  tokens in the text: {our_count} with ours, {len(ours('--tokenizer', trained).split())} with theirs")


if __name__ == "__main__":
    main()
