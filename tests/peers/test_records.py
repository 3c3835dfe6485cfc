"""Tables against Python's csv module, and conversations against transformers and llama.cpp."""

import csv
import json
import os
import random
import shutil

import pytest
import torch
from hub import download
from programs import assert_close, llama_completion, load, train
from tokenizers import Tokenizer
from transformers import AutoTokenizer

INSTRUCT = "HuggingFaceTB/SmolLM2-135M-Instruct"
QUESTIONS = ["What is the capital of France?", "And of Italy? Answer in 10 words."]


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize("columns", [["text"], ["id", "text", "note"]])
def test_what_python_writes(columns, separator, quoting, tmp_path):
    generator, path = random.Random(1), tmp_path / "table.csv"
    pieces = [*'ab é,;|\t"\n', "text"]
    rows = [["".join(generator.choices(pieces, k=generator.randint(1, 9))) for _ in columns] for _ in range(500)]
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=separator, quoting=quoting).writerows([columns, *rows])
    ids = " ".join(train("tokenize", path).stdout.decode().split())
    documents = [bytes(map(int, document.split())).decode() for document in ids.split(" 256 ")]
    assert documents == [row[columns.index("text")] for row in rows]


def chat_ids(folder, messages, **options):
    """AutoTokenizer drops SmolLM2's Digits step, so it only fills in the template."""
    text = AutoTokenizer.from_pretrained(folder).apply_chat_template(messages, tokenize=False, **options)
    return Tokenizer.from_file(str(folder / "tokenizer.json")).encode(text).ids


def greedy_replies(folder, questions, messages):
    model, tokenizer = load(folder).float(), Tokenizer.from_file(str(folder / "tokenizer.json"))
    for question in questions:
        messages.append({"role": "user", "content": question})
        ids = chat_ids(folder, messages, add_generation_prompt=True)
        reply = model.generate(torch.tensor([ids]), max_new_tokens=24, do_sample=False)[0, len(ids) :]
        messages.append({"role": "assistant", "content": tokenizer.decode(reply.tolist())})
        yield messages[-1]["content"] + "\n"


@pytest.mark.parametrize("system", [None, "Answer like a pirate."])
def test_real_chat(system):
    folder, messages = download(INSTRUCT), [{"role": "system", "content": system}] if system else []
    options = ["--temperature", 0, "--tokens", 24, *(["--system", system] if system else [])]
    ours = train("chat", folder, *options, typed="\n".join(QUESTIONS).encode()).stdout.decode()
    assert ours == "".join(greedy_replies(folder, QUESTIONS, messages))


def test_ids_and_masked_loss(tmp_path):
    folder, path = download(INSTRUCT), tmp_path / "chat.jsonl"
    said = [QUESTIONS[0], "Paris.", QUESTIONS[1], "Rome, since 1871."]
    messages = [{"role": ("user", "assistant")[i % 2], "content": text} for i, text in enumerate(said)]
    path.write_text(json.dumps({"messages": messages}))
    ids = chat_ids(folder, messages)
    assert list(map(int, train("tokenize", path, "--tokenizer", folder).stdout.split())) == ids

    labels = [-100] * len(ids)
    for turn in (1, 3):
        start = len(chat_ids(folder, messages[:turn], add_generation_prompt=True))
        end = len(chat_ids(folder, messages[: turn + 1])) - 1
        labels[start:end] = ids[start:end]
    ours = json.loads(train("eval", folder, path, "--json").stdout)
    assert ours["tokens"] == len(ids) - labels.count(-100)
    assert_close(load(folder)(torch.tensor([ids]), labels=torch.tensor([labels])).loss, ours["loss"], 1e-4)


def test_other_template(tmp_path):
    shutil.copytree(download(INSTRUCT), tmp_path / "model", copy_function=os.symlink)
    (tmp_path / "model/chat_template.jinja").write_text("[INST] {{ messages[0].content }} [/INST]")
    assert b"chat_template is not plain ChatML" in train("chat", tmp_path / "model", status=1).stderr


def test_our_chat_model_elsewhere(tmp_path):
    path, trained, folder, gguf = (tmp_path / name for name in ("qa.csv", "run", "folder", "model.gguf"))
    path.write_text("question,answer\n" + "one,first\ntwo,second\n" * 20)
    shape = ["--like", "llama", "--layers", 1, "--width", 32, "--context", 256, "--batch", 1]
    train(path, *shape, "--steps", 500, "--split", "end", "--out", trained)
    train("export", trained, "--hf", folder, "--gguf", gguf)
    assert list(greedy_replies(folder, ["two"], [])) == ["second\n"]
    assert train("chat", folder, "--temperature", 0, typed=b"two\n").stdout == b"second\n"
    options = ["-cnv", "-st", "--jinja", "-p", "two", "--temp", 0, "-n", 20, "--no-display-prompt"]
    assert llama_completion(gguf, *options).split()[:2] in ([b"second"], [b"second", b"[end"])
