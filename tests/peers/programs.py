"""Our program and its peers, as the tests of models call them."""

import contextlib
import functools
import json
import os
import shutil
import socket
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

import numpy
import pytest
import torch
from transformers import AutoModelForCausalLM

ROOT = Path(__file__).resolve().parents[2]
LLAMA = Path(sys.executable).parent
STORIES = ROOT / "data/stories.txt"
TEXT = STORIES.read_text(encoding="utf-8").replace("<|endoftext|>", "")[:6000].strip()
torch.set_num_threads(1)


def run(*words, typed=b"", status=0, **variables) -> subprocess.CompletedProcess:
    environment = {**os.environ, "OMP_NUM_THREADS": "1", **variables}
    done = subprocess.run(list(map(str, words)), env=environment, capture_output=True, input=typed)
    assert done.returncode == status, done.stderr.decode(errors="replace")[-2000:]
    return done


def llama_completion(gguf, *options) -> bytes:
    """On a busy machine it may exit before its log, which has the text, is all written. Its timings come last."""
    for _ in range(10):
        done = run(LLAMA / "llama-completion", "-m", gguf, "-t", 1, *options)
        if b"total time" in done.stderr:
            return done.stdout
    raise AssertionError(done.stderr.decode(errors="replace")[-2000:])


@contextlib.contextmanager
def ollama_server(home):
    """An Ollama of our own, on loopback. Yields a function that runs its command, and one that posts to its API."""
    program = shutil.which("ollama", path=f"{LLAMA}:{os.environ['PATH']}") or pytest.skip("Ollama is not installed")
    with socket.create_server(("127.0.0.1", 0)) as free:
        host = f"127.0.0.1:{free.getsockname()[1]}"
    variables = {"HOME": str(home), "OLLAMA_MODELS": str(home / "models"), "OLLAMA_HOST": host, "OLLAMA_NO_CLOUD": "1"}
    log = home / "ollama.log"
    with log.open("wb") as output:
        server = subprocess.Popen([program, "serve"], env={**os.environ, **variables}, stdout=output, stderr=output)

    def post(path, **request):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        return json.load(direct.open(f"http://{host}/api/{path}", json.dumps(request).encode()))

    try:
        while b"Listening on" not in log.read_bytes():
            assert server.poll() is None, log.read_text()
            time.sleep(0.1)
        yield functools.partial(run, program, **variables), post
    finally:
        server.terminate()
        server.wait()


@functools.cache
def build(*words) -> None:
    run("make", "-C", ROOT, *words)


def train(*words, **options) -> subprocess.CompletedProcess:
    """The installed form, which opens any model, and makes new ones with the sequential block."""
    build("BLOCK=sequential", "BIN=build/tests/peers/train")
    return run(ROOT / "build/tests/peers/train", *words, **options)


def helper(*words) -> bytes:
    build("TEST_BUILD=build/tests", "build/tests/peers/logits")
    return run(ROOT / "build/tests/peers/logits", *words).stdout


def our_logits(how, model, ids) -> torch.Tensor:
    return torch.frombuffer(bytearray(helper(how, model, *ids)), dtype=torch.float32).view(len(ids), -1)


def load(folder):
    """In float64, so that the only rounding is ours. A missing tensor would be filled at random."""
    model, report = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float64, output_loading_info=True)
    assert not report["missing_keys"] and not report["mismatched_keys"]
    if (folder / "generation_config.json").exists():
        assert not report["unexpected_keys"]
    return model


def their_logits(model, ids) -> torch.Tensor:
    return model(torch.tensor([ids])).logits[0]


def assert_close(ours, theirs, limit):
    error = (ours - theirs).abs().max().item()
    print(f"largest difference {error:.2g}")
    assert error < limit


def assert_same_perplexity(gguf, ids, logits_of):
    """From the file that llama-perplexity saves, since on a busy machine it exits before its log is all written."""
    text, saved = gguf.with_suffix(".txt"), gguf.with_suffix(".logits")
    text.write_text(TEXT, encoding="utf-8")
    options = ["-c", 128, "-b", 128, "--chunks", 2, "-t", 1, "--save-all-logits", saved]
    run(LLAMA / "llama-perplexity", "-m", gguf, "-f", text, *options)
    data = saved.read_bytes()  # a header of 20 bytes, the tokens, and a row for each in the second half of a window
    assert numpy.frombuffer(data, "<i4", 256, 20).tolist() == ids[:256]
    rows = numpy.frombuffer(data, "<u2", offset=20 + 4 * 256).reshape(2 * 63, -1)
    scale, least = rows[:, :4].copy().view("<f4").T  # a log probability is least + scale * n, within 16 of the top
    each, targets = range(2 * 63), ids[65:128] + ids[193:256]
    theirs = least + scale * rows[:, 4:][each, targets]
    ours = torch.cat([logits_of(window)[64:-1] for window in (ids[:128], ids[128:256])]).log_softmax(-1)
    ours = torch.maximum(ours[each, targets], ours.amax(-1) - 16)
    assert_close((ours.mean() - float(theirs.mean())).exp(), 1, 2e-3)
