"""Real models compute here what they do in transformers, and our exports do the same in transformers and llama.cpp."""

import json
import os
import shutil

import pytest
import torch
import transformers
from hub import download
from programs import (
    STORIES,
    TEXT,
    assert_close,
    assert_same_perplexity,
    helper,
    llama_completion,
    load,
    our_logits,
    run,
    their_logits,
    train,
)
from safetensors.torch import load_file, save_file, save_model
from transformers import AutoTokenizer, pipeline

TRAIN = os.environ.get("TRAIN", "./train")
PROMPT = "The history of the printing press begins"
REAL = ["openai-community/gpt2", "distilbert/distilgpt2", "EleutherAI/pythia-14m", "HuggingFaceTB/SmolLM2-135M"]
GPT2 = "BLOCK=sequential POS=learned"
VARIANTS = [f"BLOCK={block} POS={pos}" for block in ("parallel", "sequential", "neox") for pos in ("rotary", "none")]
VARIANTS += [GPT2, "BLOCK=sequential POS=sinusoidal"]
FAMILIES = {
    "gptj": "bias=ffn",
    "palm": "activation=swiglu bias=none",
    "llama": "BLOCK=sequential norm=rms activation=swiglu bias=none",
}
# 44 * (30 / 44.0) is just under 30.
UNUSUAL = "heads=2 width=88 rotated=30 vocab=260 rotary_base=500 norm_epsilon=1e-3 exact_gelu=1 head=untied"
ODD = [f"{switches} {UNUSUAL}" for switches in (GPT2, "BLOCK=neox", "BLOCK=sequential", "BLOCK=neox POS=none")]
ODD += [
    f"{FAMILIES['gptj']} rotated=4",
    f"{FAMILIES['palm']} kv_heads=1 rotary_base=500",
    f"{FAMILIES['llama']} heads=4 kv_heads=2 head_size=16 head=untied rotary_base=500",
    "activation=relu2 bias=none",
]
IDS = list(TEXT.encode()[:100])


@pytest.fixture(autouse=True)
def without_gradients():
    with torch.no_grad():
        yield


@pytest.mark.parametrize("name", REAL)
def test_real_model(name):
    folder = download(name)
    model, tokenizer = load(folder), AutoTokenizer.from_pretrained(folder)
    ids = tokenizer.encode(TEXT)[:100]
    assert_close(our_logits("of", folder, ids), their_logits(model, ids), 1e-3)
    prompt = tokenizer.encode(PROMPT)
    greedy = model.float().generate(torch.tensor([prompt]), max_new_tokens=64, do_sample=False)[0]
    assert len(greedy) == len(prompt) + 64
    ours = train("sample", folder, "--prompt", PROMPT, "--tokens", 64, "--temperature", 0, "--raw")
    assert ours.stdout.decode() == tokenizer.decode(greedy, clean_up_tokenization_spaces=False)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize("variant", ODD[:4])
def test_import_of_what_transformers_saved(variant, dtype, tmp_path):
    helper("random", variant, tmp_path / "ours", tmp_path / "model.gguf")
    load(tmp_path / "ours").to(dtype).save_pretrained(tmp_path / "theirs")
    shutil.copy(tmp_path / "ours/tokenizer.json", tmp_path / "theirs")
    ids = list(TEXT.encode()[:128])
    theirs = their_logits(load(tmp_path / "theirs"), ids)
    assert_close(our_logits("of", tmp_path / "theirs", ids), theirs, 1e-4)


@pytest.mark.parametrize("variant", VARIANTS + list(FAMILIES.values()))
def test_known_probe_loss(variant, tmp_path):
    known, *ids = helper("probe", variant, tmp_path).split()
    ids = list(map(int, ids))
    loss = torch.nn.functional.cross_entropy(their_logits(load(tmp_path), ids[:-1]), torch.tensor(ids[1:]))
    assert_close(float(known), loss, 2e-6)


@pytest.mark.parametrize("variant", VARIANTS + ODD)
def test_export_of_random_weights(variant, tmp_path):
    folder, gguf = tmp_path / "folder", tmp_path / "model.gguf"
    helper("random", variant, folder, gguf)
    ids = AutoTokenizer.from_pretrained(folder).encode(TEXT)
    assert ids == list(TEXT.encode())
    assert_close(our_logits("own", variant, ids[:128]), their_logits(load(folder), ids[:128]), 1e-4)
    assert gguf.exists() == ("bias=ffn" not in variant and "relu2" not in variant)
    if not gguf.exists():
        return
    assert_same_perplexity(gguf, ids, lambda window: our_logits("own", variant, window))
    text = llama_completion(gguf, "-p", "Once", "-n", 600, "--ignore-eos", "-no-cnv", "--seed", 1)
    assert len(text) > 200  # a token is a byte, and the model's context is 128


def test_trained_model_with_its_own_tokenizer(tmp_path):
    trained, folder, gguf = tmp_path / "run", tmp_path / "folder", tmp_path / "model.gguf"
    shape = ["--layers", 2, "--width", 32, "--context", 128, "--vocab", 500]
    run(TRAIN, STORIES, *shape, "--steps", 60, "--out", trained)
    run(TRAIN, "export", trained, "--hf", folder, "--gguf", gguf)
    ids = AutoTokenizer.from_pretrained(folder).encode(TEXT)
    assert_close(our_logits("of", trained, ids[:128]), their_logits(load(folder), ids[:128]), 1e-4)
    assert_same_perplexity(gguf, ids, lambda window: our_logits("of", trained, window))
    written = pipeline("text-generation", str(folder))("Once", do_sample=False, max_new_tokens=20)[0]
    ours = run(TRAIN, "sample", trained, "--prompt", "Once", "--tokens", 20, "--temperature", 0, "--raw")
    assert written["generated_text"] == ours.stdout.decode()


@pytest.mark.parametrize("name", REAL[1:])
def test_fine_tune_then_export(name, tmp_path):
    tuned, folder, gguf = tmp_path / "run", tmp_path / "folder", tmp_path / "model.gguf"
    text = tmp_path / "text.txt"
    text.write_text(TEXT[:1500], encoding="utf-8")
    recipe = ["--steps", 4, "--batch", 2, "--context", 64, "--lr", 5e-5]
    train(text, "--val", text, "--init", download(name), *recipe, "--out", tuned)
    train("export", tuned, "--hf", folder, "--gguf", gguf)
    before, after, exported = (
        json.loads(train("eval", model, text, "--context", 64, "--json").stdout)["loss"]
        for model in (download(name), tuned, folder)
    )
    assert after < before
    assert_close(torch.tensor(exported), after, 1e-5)
    ids = AutoTokenizer.from_pretrained(folder).encode(TEXT)
    assert_close(our_logits("of", tuned, ids[:64]), their_logits(load(folder), ids[:64]), 1e-3)
    assert_same_perplexity(gguf, ids, lambda window: our_logits("of", tuned, window))


@pytest.mark.parametrize("like", FAMILIES)
def test_family_that_we_trained(like, tmp_path):
    trained, folder, gguf = tmp_path / "run", tmp_path / "folder", tmp_path / "model.gguf"
    recipe = [STORIES, "--like", like, "--layers", 2, "--width", 64, "--context", 128, "--batch", 4, "--steps", 300]
    train(*recipe, "--out", trained) if like == "llama" else run(TRAIN, *recipe, "--out", trained)
    train("export", trained, "--hf", folder)
    model = load(folder)
    assert_close(our_logits("of", trained, IDS), their_logits(model, IDS), 1e-4)

    loss = float(helper("gradient", trained, tmp_path / "gradient", *IDS))
    with torch.enable_grad():
        theirs = torch.nn.functional.cross_entropy(their_logits(model, IDS)[:-1], torch.tensor(IDS[1:]))
        theirs.backward()
    assert_close(theirs, loss, 1e-4)
    for weight, gradient in zip(model.parameters(), load(tmp_path / "gradient").parameters(), strict=True):
        assert_close(gradient, weight.grad, 1e-4 * weight.grad.abs().max())

    if like != "gptj":
        train("export", trained, "--gguf", gguf)
        ours = train("sample", trained, "--prompt", "Once upon", "--tokens", 80, "--temperature", 0, "--raw").stdout
        exact = ["-ctk", "f32", "-ctv", "f32", "-fa", "off"]
        assert len(ours) == 89
        assert llama_completion(gguf, "-p", "Once upon", "-n", 80, "--temp", 0, "-no-cnv", *exact).startswith(ours)


SIZES = {"vocab_size": 257, "hidden_size": 48, "num_hidden_layers": 2, "num_attention_heads": 4}
GATED = {**SIZES, "intermediate_size": 40, "num_key_value_heads": 2, "max_position_embeddings": 128}
CONFIGS = {
    "gptj": transformers.GPTJConfig(**SIZES, rotary_dim=4, n_positions=128),
    "cohere": transformers.CohereConfig(**GATED, bos_token_id=1, eos_token_id=2),
    "llama": transformers.LlamaConfig(**GATED, head_dim=8),
    "tied llama": transformers.LlamaConfig(**GATED, tie_word_embeddings=True),
}


def saved_by_transformers(name, folder):
    torch.manual_seed(1)
    model = transformers.AutoModelForCausalLM.from_config(CONFIGS[name])
    for weight in model.parameters():
        weight.normal_(float(weight.dim() == 1), 0.2)
    model.save_pretrained(folder)
    train("tokenize", STORIES, "--vocab", 257, "--out", folder / "tokenizer.json")
    return model


def assert_same_logits(folder):
    assert_close(our_logits("of", folder, IDS), their_logits(load(folder), IDS), 1e-4)


@pytest.mark.parametrize("name", CONFIGS)
def test_family_that_transformers_made(name, tmp_path):
    saved_by_transformers(name, tmp_path)
    assert_same_logits(tmp_path)


def test_tied_tables_as_they_may_be_stored(tmp_path):
    model, path = saved_by_transformers("tied llama", tmp_path), tmp_path / "model.safetensors"
    tensors = load_file(path)
    for noise in (0, 1):
        head = tensors["model.embed_tokens.weight"] + noise * torch.randn(257, 48) / 10
        save_file({**tensors, "lm_head.weight": head}, path, {"format": "pt"})
        assert_same_logits(tmp_path)
    save_model(model, path, {"format": "pt"})
    assert "model.embed_tokens.weight" not in load_file(path)
    assert_close(our_logits("of", tmp_path, IDS), their_logits(model.double(), IDS), 1e-4)


def test_export_saved_again_with_our_metadata(tmp_path):
    helper("random", GPT2, tmp_path, tmp_path / "model.gguf")
    path, config = tmp_path / "model.safetensors", json.loads((tmp_path / "config.json").read_text())
    save_file(load_file(path), path, {"checksum": "0" * 16, "format": "pt", "origin": "exported by train.c"})
    (tmp_path / "config.json").write_text(json.dumps({**config, "num_attention_heads": 2, "unused": float("nan")}))
    assert_same_logits(tmp_path)


def test_end_token_of_another_name(tmp_path):
    saved_by_transformers("llama", tmp_path)
    greedy = ["sample", tmp_path, "--prompt", "a", "--tokens", 9, "--temperature", 0, "--raw"]
    text = train(*greedy).stdout
    (tmp_path / "generation_config.json").write_text(json.dumps({"eos_token_id": [256, text[5]]}))
    assert train(*greedy).stdout == text[: text.index(text[5], 1)]
    train(STORIES, "--init", tmp_path, "--steps", 1, "--out", tmp_path / "run")
    train("export", tmp_path / "run", "--hf", tmp_path / "again")
    assert json.loads((tmp_path / "again/config.json").read_text())["eos_token_id"] == [256, text[5]]
