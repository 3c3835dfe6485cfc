"""Real models compute here what they do in transformers, and our exports do the same in transformers and llama.cpp."""

import functools
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy
import pytest
import torch
from hub import download
from transformers import AutoModelForCausalLM, AutoTokenizer, pipeline

ROOT = Path(__file__).resolve().parents[2]
TRAIN = os.environ.get("TRAIN", "./train")
LOGITS = ROOT / "build/tests/peers/logits"
LLAMA = Path(sys.executable).parent
STORIES = (ROOT / "data/stories.txt").read_text(encoding="utf-8")
TEXT = STORIES.replace("<|endoftext|>", "")[:6000].strip()
PROMPT = "The history of the printing press begins"
GPT2, NEOX = ("sequential", "learned"), ("neox", "rotary")
REAL = {"openai-community/gpt2": GPT2, "distilbert/distilgpt2": GPT2, "EleutherAI/pythia-14m": NEOX}
VARIANTS = [(block, positions) for block in ("parallel", "sequential", "neox") for positions in ("rotary", "none")]
VARIANTS += [GPT2, ("sequential", "sinusoidal")]
RANDOM = [(variant, 0) for variant in VARIANTS] + [(GPT2, 1), (NEOX, 1)]  # 1 is the odd shape of logits.c
torch.set_num_threads(1)


@pytest.fixture(autouse=True)
def without_gradients():
    with torch.no_grad():
        yield


def run(*words, **environment) -> subprocess.CompletedProcess:
    environment = {**os.environ, "OMP_NUM_THREADS": "1", **environment}
    done = subprocess.run(list(map(str, words)), env=environment, capture_output=True, stdin=subprocess.DEVNULL)
    assert done.returncode == 0, done.stderr.decode(errors="replace")[-2000:]
    return done


@functools.cache
def build(*words) -> None:
    run("make", "-C", ROOT, *words)


def program(variant) -> Path:
    path = ROOT / "build/tests/peers" / "-".join(variant)
    build(f"BIN={path}", f"BLOCK={variant[0]}", f"POS={variant[1]}")
    return path


def helper(variant, *words) -> bytes:
    build("TEST_BUILD=build/tests", LOGITS.relative_to(ROOT))
    return run(LOGITS, *words, BLOCK=variant[0], POS=variant[1]).stdout


def our_logits(variant, how, model, ids) -> torch.Tensor:
    return torch.frombuffer(bytearray(helper(variant, how, model, *ids)), dtype=torch.float32).view(len(ids), -1)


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


@pytest.mark.parametrize("name", REAL)
def test_real_model(name):
    folder = download(name)
    model, tokenizer = load(folder), AutoTokenizer.from_pretrained(folder)
    ids = tokenizer.encode(TEXT)[:100]
    assert_close(our_logits(REAL[name], "of", folder, ids), their_logits(model, ids), 1e-3)
    prompt = tokenizer.encode(PROMPT)
    greedy = model.float().generate(torch.tensor([prompt]), max_new_tokens=64, do_sample=False)[0]
    assert len(greedy) == len(prompt) + 64
    ours = run(program(REAL[name]), "sample", folder, "--prompt", PROMPT, "--tokens", 64, "--temperature", 0, "--raw")
    assert ours.stdout.decode() == tokenizer.decode(greedy, clean_up_tokenization_spaces=False)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize("variant", [GPT2, NEOX, ("sequential", "rotary"), ("neox", "none")], ids="-".join)
def test_import_of_what_transformers_saved(variant, dtype, tmp_path):
    helper(variant, "random", tmp_path / "ours", tmp_path / "model.gguf", 1)
    load(tmp_path / "ours").to(dtype).save_pretrained(tmp_path / "theirs")
    shutil.copy(tmp_path / "ours/tokenizer.json", tmp_path / "theirs")
    ids = list(TEXT.encode()[:128])
    theirs = their_logits(load(tmp_path / "theirs"), ids)
    assert_close(our_logits(variant, "of", tmp_path / "theirs", ids), theirs, 1e-4)


@pytest.mark.parametrize("variant", VARIANTS, ids="-".join)
def test_known_probe_loss(variant, tmp_path):
    known, _, *ids = helper(variant, "probe", tmp_path).split()
    ids = list(map(int, ids))
    loss = torch.nn.functional.cross_entropy(their_logits(load(tmp_path), ids[:-1]), torch.tensor(ids[1:]))
    assert_close(float(known), loss, 2e-6)


@pytest.mark.parametrize(("variant", "odd"), RANDOM, ids=str)
def test_export_of_random_weights(variant, odd, tmp_path):
    folder, gguf = tmp_path / "folder", tmp_path / "model.gguf"
    helper(variant, "random", folder, gguf, odd)
    ids = AutoTokenizer.from_pretrained(folder).encode(TEXT)
    assert ids == list(TEXT.encode())
    assert_close(our_logits(variant, "own", odd, ids[:128]), their_logits(load(folder), ids[:128]), 1e-4)
    assert_same_perplexity(gguf, ids, lambda window: our_logits(variant, "own", odd, window))
    options = ["-p", "Once", "-n", 600, "--ignore-eos", "-no-cnv", "--seed", 1, "-t", 1]
    done = run(LLAMA / "llama-completion", "-m", gguf, *options)
    assert len(done.stdout) > 200  # a token is a byte, and the model's context is 128


def test_trained_model_with_its_own_tokenizer(tmp_path):
    trained, folder, gguf = tmp_path / "run", tmp_path / "folder", tmp_path / "model.gguf"
    shape = ["--layers", 2, "--width", 32, "--context", 128, "--vocab", 500]
    run(TRAIN, ROOT / "data/stories.txt", *shape, "--steps", 60, "--out", trained)
    run(TRAIN, "export", trained, "--hf", folder, "--gguf", gguf)
    ids = AutoTokenizer.from_pretrained(folder).encode(TEXT)
    assert_close(our_logits(VARIANTS[0], "of", trained, ids[:128]), their_logits(load(folder), ids[:128]), 1e-4)
    assert_same_perplexity(gguf, ids, lambda window: our_logits(VARIANTS[0], "of", trained, window))
    written = pipeline("text-generation", str(folder))("Once", do_sample=False, max_new_tokens=20)[0]
    ours = run(TRAIN, "sample", trained, "--prompt", "Once", "--tokens", 20, "--temperature", 0, "--raw")
    assert written["generated_text"] == ours.stdout.decode()


@pytest.mark.parametrize("name", ["distilbert/distilgpt2", "EleutherAI/pythia-14m"])
def test_fine_tune_then_export(name, tmp_path):
    train, tuned, folder, gguf = program(REAL[name]), tmp_path / "run", tmp_path / "folder", tmp_path / "model.gguf"
    text = tmp_path / "text.txt"
    text.write_text(TEXT, encoding="utf-8")
    recipe = ["--steps", 4, "--batch", 2, "--context", 64, "--lr", 5e-5]
    run(train, text, "--val", text, "--init", download(name), *recipe, "--out", tuned)
    run(train, "export", tuned, "--hf", folder, "--gguf", gguf)
    before, after, exported = (
        json.loads(run(train, "eval", model, text, "--context", 64, "--json").stdout)["loss"]
        for model in (download(name), tuned, folder)
    )
    assert after < before
    assert_close(torch.tensor(exported), after, 1e-5)
    ids = AutoTokenizer.from_pretrained(folder).encode(TEXT)
    assert_close(our_logits(REAL[name], "of", tuned, ids[:64]), their_logits(load(folder), ids[:64]), 1e-3)
    assert_same_perplexity(gguf, ids, lambda window: our_logits(REAL[name], "of", tuned, window))
