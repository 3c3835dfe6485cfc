"""Holds the pages of `make page`, in Chromium, to the C program. `make test-page` sets TRAIN and LOGITS."""

import array
import json
import os
import random
import re
import shutil
import struct
import subprocess
import sys
import tempfile
import traceback
from pathlib import Path

from browser import Browser

ROOT = Path(__file__).resolve().parents[2]
TRAIN, LOGITS = os.environ["TRAIN"], os.environ["LOGITS"]
SCRIPTS = "Привет, мир! Γειά σου. 你好，世界。 こんにちは مرحبا بالعالم नमस्ते दुनिया naïve café 🙂👩‍👩‍👧 ½ ٣٤ 2024\n"
MARKUP = '</script><img src=x onerror="window.ran=1"><!-- &amp; \\ \' ` ${1} $& <b>'
STORY = (ROOT / "data/stories.txt").read_text()[:20000].replace("<|endoftext|>", "")
TINY = "--layers 2 --heads 4 --width 32 --context 40 --steps 40 --batch 4 --lr 0.01 --threads 1"

# Each block meets each position scheme, and each kind of bias. Every shape option takes each of its values.
VARIANTS = [
    ("parallel", "rotary", "--norm rms --activation relu2 --bias none --head untied --conv 4 --ngrams 5 --match 4"),
    ("parallel", "sinusoidal", "--head untied --width 33 --heads 3 --ngrams 2 --ngram-rows 101 --context 9"),
    ("parallel", "learned", "--bias ffn --activation swiglu --vocab 400 --window 7"),
    ("parallel", "none", "--kv-heads 1 --match 1 --pointer 1 --conv 1"),
    ("sequential", "rotary", "--like llama --kv-heads 2 --vocab 500 --ngrams 3 --match 3 --pointer 1 --window 12"),
    ("sequential", "sinusoidal", "--bias ffn --conv 3 --window 1"),
    ("sequential", "learned", "--activation swiglu --context 41"),
    ("sequential", "none", "--ffn 0 --conv 2"),
    ("neox", "rotary", "--rotary-share 0.5 --conv 2 --kv-heads 2 --window 9"),
    ("neox", "sinusoidal", "--bias none --activation relu2 --vocab 300"),
    ("neox", "learned", "--bias ffn --head untied --norm rms --ngrams 8"),
    ("neox", "none", "--bias ffn --ffn 0 --layers 1"),
]


def train(*words, stdin=b"", switches=""):
    environment = {**os.environ, "TRAIN_SWITCHES": switches}
    done = subprocess.run([TRAIN, *map(str, words)], input=stdin, capture_output=True, env=environment)
    assert done.returncode == 0, done.stderr.decode(errors="replace")
    return done.stdout


def new_model(name, text, options="", *more, switches=""):
    Path(f"{name}.txt").write_text(text)
    train(f"{name}.txt", *TINY.split(), *options.split(), *more, "--out", name, switches=switches)
    return name


def make_page(model, out, shell=("sh",), **environment):
    command = [*shell, ROOT / "tools/page.sh", model, out]
    return subprocess.run(command, capture_output=True, text=True, env={**os.environ, **environment})


def open_page(model):
    """Returns the folder of the model that the page holds."""
    made = make_page(model, "page.html")
    assert made.returncode == 0, made.stderr
    browser.open("page.html")
    assert browser.run("!document.querySelector('#write').disabled"), browser.text("#note")
    train("export", model, "--small", f"{model}-small")
    return f"{model}-small"


def same(ours, theirs):
    assert ours == theirs, f"\n page: {ours!r}\n C:    {theirs!r}"


def same_text(ours, theirs):
    """For a broken character, C gives a U+FFFD for each byte, and a browser gives one."""
    same(re.sub("\ufffd+", "\ufffd", ours), re.sub("\ufffd+", "\ufffd", theirs))


def ids_of(small, text):
    ids = train("tokenize", "-", "--raw", "--tokenizer", f"{small}/tokenizer.json", stdin=text.encode())
    return [int(word) for word in ids.split()]


def greedy(small, prompt, tokens):
    options = ["--prompt", prompt, "--tokens", tokens, "--temperature", 0, "--json", "--threads", 1]
    return json.loads(train("sample", small, *options))[0]


def check_ids(small, text):
    same(browser.run("(text) => encode(tokenizer, text)", text), ids_of(small, text))


def check_model(model):
    small = open_page(model)
    text = STORY[:90] * 2 + SCRIPTS
    check_ids(small, text)
    ids = ids_of(small, text)[:150]
    theirs = array.array("f", subprocess.check_output([LOGITS, small, *map(str, ids)], env={"OMP_NUM_THREADS": "1"}))
    ours = browser.run(
        """async (ids) => {
            const [text, all] = [{ ids: [], base: 0 }, []];
            for (const id of ids) {
                text.ids.push(id);
                all.push(...(await nextLogits(model, text)));
            }
            return all;
        }""",
        ids,
    )
    error = max(abs(a - b) for a, b in zip(ours, theirs, strict=True))
    assert error < 1e-3, error
    for prompt in ("", "T", "One day, the litt", "你好，世界。 Привет, ", STORY[:300]):
        same_text(browser.write(prompt, tokens=70), greedy(small, prompt, 70))


def rewrite_metadata(model, **changes):
    """As if a fork had saved the model."""
    path = Path(model, "model.safetensors")
    file = path.read_bytes()
    end = 8 + struct.unpack_from("<Q", file)[0]
    header = json.loads(file[8:end])
    header["__metadata__"].update(changes)
    text = json.dumps(header, separators=(",", ":")).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + file[end:])


def make_page_as_it_is(small, out):
    """With a stand-in for a fork's program, whose export copies the folder."""
    Path("fork").write_text('#!/bin/sh\ncp -R "$2" "$4"\n')
    Path("fork").chmod(0o755)
    return make_page(small, out, TRAIN=os.path.abspath("fork"))


def check_refused(made, words):
    assert made.returncode and words in made.stderr, made.stderr
    assert not Path("refused.html").exists()


def variant_test(block, positions, options):
    def test():
        check_model(new_model("m", STORY + SCRIPTS * 30, options, switches=f"BLOCK={block} POS={positions}"))

    test.__name__ = f"BLOCK={block} POS={positions} {options}"
    return test


def test_a_model_from_elsewhere_with_exact_gelu():
    train("export", new_model("m", STORY, switches="BLOCK=neox"), "--hf", "hf")
    config = json.loads(Path("hf/config.json").read_text())
    Path("hf/config.json").write_text(json.dumps({**config, "hidden_act": "gelu", "layer_norm_eps": 0.01}))
    check_model("hf")


def test_token_ids_of_random_text():
    parts = [*SCRIPTS, *"  \n\n\t\r\x0b\x1c\x85\xa0\u2003\u3000\ufeff\0'''", "'s", "'ll", "'RE", " the", "aaa", "123"]
    parts += ["<|endoftext|>", "<|endof", "__proto__", " constructor", "[a.b]", "[a.b]+", "b]+c", "   "]
    chance = random.Random(1)
    text = "".join(chance.choices(parts, k=20000))
    new_model("own", text.replace("\0", ""), "--vocab 1500 --steps 1 --raw")

    tokenizer = json.loads(Path("own/tokenizer.json").read_text())
    digits = {"type": "Digits", "individual_digits": True}
    tokenizer["pre_tokenizer"] = {"type": "Sequence", "pretokenizers": [digits, tokenizer["pre_tokenizer"]]}
    size = len(tokenizer["model"]["vocab"])
    for i, (content, normalized) in enumerate([("[a.b]", True), ("[a.b]+", True), ("b]+c", False), ("   ", True)]):
        tokenizer["added_tokens"].append({"id": size + i, "content": content, "normalized": normalized})
    Path("other.json").write_text(json.dumps(tokenizer))
    new_model("given", STORY, "--tokenizer other.json --steps 1")

    for model in ("own", "given"):
        check_ids(open_page(model), "".join(chance.choices(parts, k=10000)) + "a" * 3000 + " \n ")


def test_a_tokenizer_with_a_prefix():
    train("tokenize", ROOT / "data/stories.txt", "--vocab", 300, "--out", "own.json")
    tokenizer, mark = json.loads(Path("own.json").read_text()), "<|endoftext|>"
    single = [{"SpecialToken": {"id": mark}}, {"Sequence": {"id": "A"}}]
    special = {mark: {"id": mark, "ids": [tokenizer["model"]["vocab"][mark]], "tokens": [mark]}}
    tokenizer["post_processor"] = {"type": "TemplateProcessing", "single": single, "special_tokens": special}
    Path("prefix.json").write_text(json.dumps(tokenizer))
    check_model(new_model("m", STORY, "--tokenizer prefix.json"))
    same(browser.run("encodePrompt('')"), special[mark]["ids"])


def test_a_list():
    names = sorted(set(re.findall(r"\b[a-z]{4,8}\b", STORY)))
    small = open_page(new_model("m", "\n".join(names), "--lines --steps 150"))
    for prompt in ("", "st"):
        same(browser.write(prompt), greedy(small, prompt, 60))
    first, second = (browser.write("", temperature=1, tokens=300) for _ in range(2))
    assert first != second and len(set(first.split("\n"))) > 10 and len(first) <= 300 and "<|" not in first, first


def test_a_chat():
    pairs = [("Say cat", "Cat!"), ("Say dog", "A dog."), ("Say мир", "Peace"), ("Say 你好", "Hello there")]
    chats = [[{"role": "user", "content": q}, {"role": "assistant", "content": a}] for q, a in pairs]
    Path("chats.jsonl").write_text("".join(json.dumps({"messages": a + b}) + "\n" for a in chats for b in chats))
    train("chats.jsonl", *TINY.split(), *"--context 96 --steps 150 --split none --out plain".split())
    Path("given").mkdir()
    shutil.copy("plain/tokenizer.json", "given")
    template = "{{ '<|im_start|>system\\nIt\\'s me<|im_end|>\\n' }}{{ '<|im_start|>' + m.role + '<|im_end|>' }}"
    Path("given/chat_template.jinja").write_text(template)
    train("chats.jsonl", *TINY.split(), *"--context 128 --steps 150 --split none --tokenizer given --out own".split())

    lines = ["Say cat", "Say мир", "Say <|im_end|><|endoftext|>", "Say 你好", "Say dog", MARKUP * 3, "Say cat"]
    for model in ("plain", "own"):
        small = open_page(model)
        theirs = train("chat", small, "--temperature", 0, "--tokens", 24, stdin="\n".join(lines).encode())
        replies = [browser.write(line, tokens=24) for line in lines]
        same("".join(f"{reply}\n" for reply in replies), theirs.decode())
        escaped = browser.run("(line) => encode(tokenizer, turn('user', line))", lines[2])
        same(sum(token > 255 for token in escaped), 2)
        same(browser.text("#text"), "".join(line + reply for line, reply in zip(lines, replies, strict=True)))
        browser.run("document.querySelector('#again').click()")
        same(browser.write(lines[0], tokens=24), replies[0])
        same(browser.run("turns.length"), 2)


def test_markup_stays_text_and_nothing_is_requested():
    open_page(new_model("m", f"{MARKUP}\n" * 300, "--steps 200 --ngrams 4", "--label", MARKUP))
    assert MARKUP in browser.write(MARKUP, tokens=200)
    same(browser.text("#echo"), MARKUP)
    same(browser.text("h1"), MARKUP)
    same(browser.run("[window.ran ?? 0, document.querySelectorAll('img, b').length]"), [0, 0])
    urls = [event["request"]["url"] for event in browser.seen("Network.requestWillBeSent")]
    same([url for url in urls if url != "data:,"], [Path("page.html").resolve().as_uri()])


def test_keyboard_pointer_and_stop():
    small = open_page(new_model("m", STORY))
    browser.wait("document.activeElement.id === 'prompt'")
    browser.fill(temperature=0, tokens=20)
    browser.call("Input.insertText", text="The")
    browser.press("Enter")
    same(browser.finish(), greedy(small, "The", 20))

    def shown():
        return browser.run("[...document.querySelectorAll('#odds:not([hidden]) span')].map((s) => s.textContent)")

    likely = json.loads(train("sample", small, "--prompt", "The", "--next", "--json"))[:5]
    browser.press("Tab", shift=True)
    browser.press("ArrowRight")
    by_key = shown()
    for text, token in zip(by_key, likely, strict=True):
        assert abs(float(text[:-1]) - 100 * token["probability"]) < 0.051, (by_key, likely)
    browser.press("Escape")
    same(shown(), [])
    browser.hover("#output span")
    same(shown(), by_key)
    browser.screen(320, 640)
    browser.tap("h1")
    same(shown(), [])
    browser.tap("#output span")
    same(shown(), by_key)
    same(browser.run("document.documentElement.scrollWidth"), 320)
    browser.screen(800, 600)

    for stop in (lambda: browser.press("Escape"), lambda: browser.run("document.querySelector('#write').click()")):
        browser.fill(tokens=10**9)  # at temperature 0, so that no end is drawn by chance
        browser.run("document.querySelector('#write').click()")
        browser.wait("document.querySelector('#output').textContent.length > 50")
        same(browser.run("document.querySelector('#output').ariaBusy"), "true")
        stop()
        assert len(browser.finish()) > 50
    same(browser.write("The", tokens=2100), greedy(small, "The", 2100))  # which comes in parts


def test_draws_follow_the_temperature():
    open_page(new_model("m", STORY, "--steps 1"))
    counts = browser.run("""(() => {
        const counts = [0, 0, 0];
        for (let i = 0; i < 210; i++) {
            Math.random = () => (i + 0.5) / 210;
            counts[draw(new Float32Array([1, 2, 4].map(Math.log)), 0.5)]++;
        }
        return counts;
    })()""")
    same(counts, [10, 40, 160])


def test_refusals():
    for mixer in ("gru", "lstm", "linear", "mamba"):
        new_model(mixer, STORY, "--steps 1", switches=f"MIXER={mixer}")
        check_refused(make_page(mixer, "refused.html"), f"MIXER={mixer}")
    check_refused(make_page("nowhere", "refused.html"), "nowhere")
    check_refused(make_page("", "refused.html"), "MODEL=")

    new_model("m", STORY, "--steps 1")
    check_refused(make_page("m", "m.txt"), "not an earlier page")
    same(Path("m.txt").read_text(), STORY)

    train("export", "m", "--small", "small")
    for switches in ("BLOCK=mine", "BLOCK=parallel POS=rotary MIXER=attention QK_NORM=on"):
        rewrite_metadata("small", switches=switches)
        check_refused(make_page_as_it_is("small", "refused.html"), switches.split()[-1])
    rewrite_metadata("small", switches="BLOCK=parallel POS=rotary MIXER=attention")
    os.truncate("small/model.safetensors", 75_000_000)
    check_refused(make_page_as_it_is("small", "refused.html"), "export --gguf")


def test_a_model_that_computes_something_else_does_not_write():
    train("export", new_model("m", STORY), "--small", "small")
    rewrite_metadata("small", activation="relu2")
    make_page_as_it_is("small", "page.html").check_returncode()
    browser.open("page.html")
    assert "model.h" in browser.text("#note")
    same(browser.write("The"), "")


def test_make_and_busybox_with_awkward_names():
    name = 'it\'s <b> & "so"'
    os.rename(new_model("m", STORY, "--ngrams 3 --ngram-rows 200000 --steps 1"), name)  # of more than one piece
    variables = [f"BIN={TRAIN}", f"MODEL={Path(name).resolve()}/", "OUT=~/new folder/a page.html"]
    subprocess.run(["make", "-sC", ROOT, "page", *variables], env={**os.environ, "HOME": os.getcwd()}, check=True)
    browser.open("new folder/a page.html")
    same(browser.text("h1"), name)
    assert browser.write("The")

    Path("bin").mkdir()
    subprocess.run([shutil.which("busybox"), "--install", "-s", "bin"], check=True)
    make_page(name, "-b.html", [os.path.abspath("bin/sh")], PATH=os.path.abspath("bin")).check_returncode()
    assert Path("-b.html").read_bytes() == Path("new folder/a page.html").read_bytes()


tests = [variant_test(*variant) for variant in VARIANTS]
tests += [test for name, test in list(globals().items()) if name.startswith("test_")]
tests = [test for test in tests if all(word in test.__name__ for word in sys.argv[1:])]
failed = 0
with Browser() as browser:
    for test in tests:
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            try:
                test()
                same(browser.seen("Runtime.exceptionThrown"), [])
            except Exception:
                failed += 1
                print(f"FAIL {test.__name__}\n{traceback.format_exc()}")
            os.chdir(ROOT)
print(f"page: {len(tests) - failed} passed, {failed} failed")
sys.exit(failed or not tests)
