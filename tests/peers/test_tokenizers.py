"""Our ids equal those of Hugging Face `tokenizers`, for real tokenizers and for those we train."""

import os
import random
import subprocess
import unicodedata
from pathlib import Path

import pytest
from hub import download
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, trainers

ROOT = Path(__file__).resolve().parents[2]
TRAIN = os.environ.get("TRAIN", "./train")
GPT2 = "openai-community/gpt2"
END = "<|endoftext|>"


def random_unicode() -> str:
    """Characters that Unicode 3.2 had, so that no side's Unicode version matters, among awkward ASCII."""
    generator = random.Random(1)
    known = [c for c in map(chr, range(0x30000)) if unicodedata.ucd_3_2_0.category(c) not in ("Cn", "Cs")]
    rare = [c for c in known if unicodedata.category(c) not in ("Lo", "Co")]
    awkward = [*" \t\n\r\v\x1c\x85\xa0\u200b\u3000'sdtmS1½.<", "  ", " " * 30, "re", "ve", "ll", END, "<|im_end|>"]
    return "".join(generator.choice(generator.choice([known, rare, awkward, awkward])) for _ in range(400_000))


TEXTS = {
    "english": (ROOT / "data/stories.txt").read_text(encoding="utf-8"),
    "code": "".join(path.read_text(encoding="utf-8") for path in sorted(ROOT.glob("lib/**/*.h"))),
    "russian": "Вчера, в 19:45, ёжик нашёл под ёлкой 12 грибов — и всё съел!\n\n  «Ещё?» — спросил он.\n",
    "chinese": "今天早上，小猫在窗边看了３０分钟的雨。\n\u3000\u3000它想：“二〇二四年真长啊！”\n",
    "emoji": "ok 👍🏽 👨‍👩‍👧‍👦🇳🇴  ❤️1️⃣ done🙂",
    "long words": "a" * 50_001 + " " + "".join(random.Random(2).choices("ACGT", k=50_000)) + " " * 5_000 + "7" * 999,
    "random": random_unicode(),
}


def tokenize(data: bytes, *options: str) -> bytes:
    return subprocess.run([TRAIN, "tokenize", "-", *options], input=data, stdout=subprocess.PIPE, check=True).stdout


def our_ids(text: str, tokenizer: str) -> list[int]:
    return [int(word) for word in tokenize(text.encode(), "--raw", "--tokenizer", tokenizer).split()]


def assert_same_ids(text: str, ours: str, theirs: Tokenizer) -> None:
    if theirs.normalizer:
        text = normalizers.NFC().normalize_str(text)
    assert our_ids(text, ours) == theirs.encode(text, add_special_tokens=False).ids


@pytest.mark.parametrize("text", TEXTS)
@pytest.mark.parametrize("model", [GPT2, "EleutherAI/pythia-14m", "HuggingFaceTB/SmolLM2-135M-Instruct"])
def test_real_tokenizer(model: str, text: str) -> None:
    path = str(download(model, ["tokenizer.json"]) / "tokenizer.json")
    assert_same_ids(TEXTS[text], path, Tokenizer.from_file(path))


def test_vocab_with_merges() -> None:
    folder = download(GPT2, ["merges.txt", "vocab.json", "tokenizer.json"])
    theirs = Tokenizer.from_file(str(folder / "tokenizer.json"))
    assert_same_ids("".join(TEXTS.values()), str(folder / "vocab.json"), theirs)


@pytest.mark.parametrize(("text", "vocab"), [("english", 1000), ("code", 2000), ("random", 4096)])
def test_trained_tokenizer(text: str, vocab: int, tmp_path: Path) -> None:
    path, everything = str(tmp_path / "tokenizer.json"), "".join(TEXTS.values())
    tokenize(TEXTS[text].encode(), "--raw", "--vocab", str(vocab), "--out", path)
    loaded = Tokenizer.from_file(path)
    assert loaded.get_vocab_size() == vocab
    assert_same_ids(everything, path, loaded)
    ids = our_ids(everything, path)
    assert loaded.decode(ids, skip_special_tokens=False) == everything
    assert tokenize(" ".join(map(str, ids)).encode(), "--decode", "--tokenizer", path) == everything.encode()

    theirs = Tokenizer(models.BPE())
    theirs.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=vocab, initial_alphabet=alphabet, special_tokens=[END])
    theirs.train_from_iterator(TEXTS[text].split(END), trainer)
    assert len(our_ids(TEXTS[text], path)) == pytest.approx(len(theirs.encode(TEXTS[text]).ids), rel=0.01)
