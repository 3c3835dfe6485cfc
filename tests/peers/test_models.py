"""Real models compute here what they do in transformers, and our exports do the same in transformers and llama.cpp."""

import json
import os
import shutil

import pytest
import torch
import transformers
from hub import download
from programs import (
    LLAMA,
    ROOT,
    STORIES,
    TEXT,
    assert_close,
    assert_same_perplexity,
    helper,
    llama_completion,
    load,
    ollama_server,
    our_logits,
    run,
    their_logits,
    train,
)
from safetensors.torch import load_file, save_file, save_model
from tokenizers import Tokenizer, processors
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


@pytest.mark.parametrize("name", REAL[1:] if os.environ.get("QUICK") else REAL)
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


@pytest.mark.parametrize("name", REAL[2:] if os.environ.get("QUICK") else REAL[1:])
def test_fine_tune_then_export(name, tmp_path):
    tuned, folder, gguf = tmp_path / "run", tmp_path / "folder", tmp_path / "model.gguf"
    text = tmp_path / "text.txt"
    text.write_text(TEXT[:1500], encoding="utf-8")
    recipe = ["--steps", 4, "--batch", 2, "--context", 64, "--lr", 5e-5]
    train(text, "--split", "none", "--init", download(name), *recipe, "--out", tuned)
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


@pytest.mark.parametrize("variant", [GPT2, "BLOCK=neox", FAMILIES["palm"], FAMILIES["llama"]])
def test_half(variant, tmp_path):
    whole, half, gguf = tmp_path / "whole", tmp_path / "half", tmp_path / "half.gguf"
    helper("random", variant, whole, tmp_path / "whole.gguf")
    train("export", whole, "--half", "--hf", half, "--gguf", gguf)
    train("export", whole, "--hf", tmp_path / "again")  # an import may drop a key's bias
    rounded = load_file(half / "model.safetensors")
    for name, weights in load_file(tmp_path / "again/model.safetensors").items():
        assert torch.equal(rounded[name].view(torch.int16), weights.half().view(torch.int16))
    assert transformers.AutoModelForCausalLM.from_pretrained(half).dtype == torch.float32
    assert_same_logits(half)
    assert_same_perplexity(gguf, list(TEXT.encode()), lambda window: our_logits("of", half, window))


def test_small_is_as_the_docs_describe_it(tmp_path):
    trained, small = tmp_path / "run", tmp_path / "small"
    train(STORIES, "--layers", 1, "--width", 16, "--ngrams", 2, "--ngram-rows", 5000, "--steps", 3, "--out", trained)
    train("export", trained, "--small", small)
    table, tensors = (
        load_file(trained / "model.safetensors")["embedding.2-grams"],
        load_file(small / "model.safetensors"),
    )
    scales, codes = tensors["embedding.2-grams.scales"], tensors["embedding.2-grams.codes"].int()
    kept = scales != 0
    assert torch.equal(kept, table.any(1)) and 0 < kept.sum() < 5000
    steps = (table[kept] / scales[kept, None]).round().clamp(max=7).int()
    assert torch.equal(torch.stack([codes & 15, codes >> 4], -1).flatten(1) - 8, steps)


@pytest.mark.parametrize("like", ["palm", "llama"])
def test_ollama(like, tmp_path):
    trained, modelfile = tmp_path / "run", tmp_path / "Modelfile"
    recipe = [STORIES, "--like", like, "--layers", 2, "--width", 64, "--context", 128, "--batch", 4, "--steps", 100]
    train(*recipe, "--out", trained) if like == "llama" else run(TRAIN, *recipe, "--out", trained)
    train("export", trained, "--half", "--gguf", tmp_path / "book.gguf")
    (line,) = (line for line in (ROOT / "docs/models.md").read_text().splitlines() if line.endswith(">Modelfile"))
    run("sh", "-c", f'cd "$0" && {line}', tmp_path)
    ours = train("sample", trained, "--prompt", "Once upon", "--tokens", 12, "--temperature", 0, "--raw").stdout

    with ollama_server(tmp_path) as (ollama, post):
        ollama("create", "half", "-f", modelfile)
        run(LLAMA / "llama-quantize", tmp_path / "book.gguf", tmp_path / "eighth.gguf", "q8_0")
        (tmp_path / "eighth.gguf").replace(tmp_path / "book.gguf")
        ollama("create", "eighth", "-f", modelfile)
        options = {"temperature": 0, "num_predict": 12, "num_thread": 1}
        for name, level in (("half", "F16"), ("eighth", "Q8_0")):
            assert post("show", model=name)["details"]["quantization_level"] == level
            reply = post("generate", model=name, prompt="Once upon", stream=False, options=options)
            assert (reply["prompt_eval_count"], reply["eval_count"]) == (len("Once upon"), 12)  # no template's tokens
            assert name != "half" or "Once upon" + reply["response"] == ours.decode()


def test_special_tokens_of_a_tuned_chat_model(tmp_path):
    """SmolLM2-Instruct's tokenizer and settings, with tiny weights, tuned on documents until it ends them."""
    source = download("HuggingFaceTB/SmolLM2-135M-Instruct", ("config.json", "tokenizer.json", "tokenizer_config.json"))
    tiny, tuned, folder, text = tmp_path / "tiny", tmp_path / "run", tmp_path / "folder", tmp_path / "text.txt"
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1, "num_key_value_heads": 1}
    config = transformers.AutoConfig.from_pretrained(source, **sizes, intermediate_size=16, head_dim=16)
    torch.manual_seed(1)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(tiny)
    for name in ("tokenizer.json", "tokenizer_config.json"):
        shutil.copy(source / name, tiny)
    text.write_text("One two three<|endoftext|>" * 100)
    train(text, "--init", tiny, "--steps", 80, "--batch", 1, "--context", 8, "--lr", 0.03, "--out", tuned)
    train("export", tuned, "--hf", folder, "--gguf", tmp_path / "model.gguf")

    before, after = AutoTokenizer.from_pretrained(tiny), AutoTokenizer.from_pretrained(folder)
    for role in ("bos_token", "eos_token", "pad_token", "unk_token"):
        assert getattr(after, role) == getattr(before, role)
    assert after(["a", "a b c"], padding=True).input_ids[0][1:] == [before.pad_token_id] * 2
    assert train("sample", tuned, "--prompt", "One", "--temperature", 0, "--raw").stdout == b"One two three"
    ids = load(folder).generate(torch.tensor([after.encode("One")]), max_new_tokens=20, do_sample=False)[0]
    assert after.decode(ids) == "One two three<|endoftext|>"
    written = llama_completion(tmp_path / "model.gguf", "-p", "One", "-n", 20, "--temp", 0, "-no-cnv", "-c", 256)
    assert written.startswith(b"One two three [end of text]")


@pytest.mark.parametrize(("context", "length"), [(128, 128), (1024, 4 + 256)])
def test_length_that_a_pipeline_writes(context, length, tmp_path):
    helper("random", f"{GPT2} context={context}", tmp_path, tmp_path / "model.gguf")
    writer = pipeline("text-generation", str(tmp_path))
    (written,) = writer("Once", return_tensors=True, do_sample=False, suppress_tokens=[256])
    assert len(written["generated_token_ids"]) == length


def with_start_token(folder):
    """A model whose start token only the post-processor gives."""
    saved_by_transformers("llama", folder)
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    first = processors.TemplateProcessing(single="<|endoftext|> $A", special_tokens=[("<|endoftext|>", 256)])
    tokenizer.post_processor = processors.Sequence([processors.ByteLevel(), first])
    tokenizer.save(str(folder / "tokenizer.json"))


def test_start_token_is_exported(tmp_path):
    tuned, folder, gguf = tmp_path / "run", tmp_path / "folder", tmp_path / "model.gguf"
    with_start_token(tmp_path)
    assert b"post-processor" not in train(STORIES, "--init", tmp_path, "--steps", 1, "--out", tuned).stderr
    train("export", tuned, "--hf", folder, "--gguf", gguf)
    assert AutoTokenizer.from_pretrained(folder).encode("ab") == [256, 97, 98]
    assert json.loads(run(LLAMA / "llama-tokenize", "-m", gguf, "-p", "ab", "--ids").stdout) == [256, 97, 98]


def test_start_token_goes_before_prompts_and_documents(tmp_path):
    with_start_token(tmp_path)
    likeliest = json.loads(train("sample", tmp_path, "--prompt", "ab", "--next", "--json").stdout)[0]
    theirs = their_logits(load(tmp_path), [256, 97, 98])[-1].softmax(-1)
    assert_close(theirs[likeliest["id"]], likeliest["probability"], 1e-6)
    (tmp_path / "text.txt").write_text("ab<|endoftext|>c")
    ours = json.loads(train("eval", tmp_path, tmp_path / "text.txt", "--json").stdout)["loss"]
    ids = [256, 97, 98, 256, 256, 99]
    theirs = torch.nn.functional.cross_entropy(their_logits(load(tmp_path), ids[:-1]), torch.tensor(ids[1:]))
    assert_close(theirs, ours, 1e-5)
