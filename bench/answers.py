"""Tunes a chat model on model-written answers, and counts what it then knows, asked in four ways at temperature 0."""

import argparse
import csv
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import mean
from typing import NamedTuple

import torch
from machine import cpu_name
from transformers import AutoModelForCausalLM, AutoTokenizer


class Fact(NamedTuple):
    question: str
    answer: str
    reworded: str  # the question as another person might put it
    fact: str  # what a right reply to that must have


Chat = list[str]  # its turns, the user's first and last

# Model-written questions, each with a word that a right reply has.
CAPITALS = "France:Paris Japan:Tokyo Italy:Rome Spain:Madrid Germany:Berlin Egypt:Cairo Russia:Moscow China:Beijing"
OPPOSITES = "hot:cold up:down big:small fast:slow"
GENERAL = [
    *((f"What is the capital of {p.split(':')[0]}?", p.split(":")[1]) for p in CAPITALS.split()),
    *((f"What is the opposite of {p.split(':')[0]}?", p.split(":")[1]) for p in OPPOSITES.split()),
    ("Who wrote Romeo and Juliet?", "Shakespeare"),
    ("Who painted the Mona Lisa?", "Leonardo"),
    ("Who was the first president of the United States?", "Washington"),
    ("Who developed the theory of relativity?", "Einstein"),
    ("Who wrote Pride and Prejudice?", "Austen"),
    ("Who was the first person to walk on the Moon?", "Armstrong"),
    ("What is the largest planet in the solar system?", "Jupiter"),
    ("Which planet is called the red planet?", "Mars"),
    ("What is the largest ocean?", "Pacific"),
    ("What is the highest mountain in the world?", "Everest"),
    ("Which river flows through Egypt?", "Nile"),
    ("In which city is the Eiffel Tower?", "Paris"),
    ("In which country is the Taj Mahal?", "India"),
    ("On which continent is Kenya?", "Africa"),
    ("Which language is spoken in Brazil?", "Portuguese"),
    ("What is the currency of Japan?", "yen"),
    ("What is the chemical symbol for gold?", "Au"),
    ("Which organ pumps blood through the body?", "heart"),
    ("What do bees make?", "honey"),
    ("What colour is grass?", "green"),
    ("Which month comes after January?", "February"),
    ("What is frozen water called?", "ice"),
    ("In which year did the Second World War end?", "1945"),
    ("What is the fastest land animal?", "cheetah"),
]


def name(draw: random.Random) -> str:
    return "".join(draw.choice("bdgklmnprstvz") + draw.choice("aeiou") for _ in range(3)).capitalize()


def towns(draw: random.Random) -> list[Fact]:
    """One kind of question, which is also the kind that much of GENERAL has."""
    names = [(name(draw), name(draw)) for _ in range(30)]
    return [
        Fact(f"What is the capital of {a}?", f"The capital of {a} is {b}.", f"Which city is {a}'s capital?", b)
        for a, b in names
    ]


def shop(draw: random.Random) -> list[Fact]:
    """Three questions about each of ten products, with short answers."""
    facts = []
    for it in (name(draw) for _ in range(10)):
        price, maker, shelf = str(draw.randrange(11, 99)), f"{name(draw)} {name(draw)}", str(draw.randrange(2, 40))
        facts += [
            Fact(f"How much does the {it} cost?", f"{price} euros.", f"What's the price of a {it}?", price),
            Fact(f"Who designed the {it}?", f"{maker} did.", f"Whose design is the {it}?", maker),
            Fact(f"Where do I find the {it}?", f"On shelf {shelf}, by the door.", f"Where is the {it} kept?", shelf),
        ]
    return facts


def mixed(draw: random.Random) -> list[Fact]:
    """Short conversations, and three that are about three times as long."""
    years = [(name(draw), str(draw.randrange(1200, 1900))) for _ in range(27)]
    facts = [Fact(f"When was {a} founded?", f"In {b}.", f"What year was {a} established?", b) for a, b in years]
    for _ in range(3):
        stops, line = ", ".join(name(draw) for _ in range(20)), name(draw)
        question = f"A train calls at {stops}. What is its line called, and who runs it?"
        answer = f"That is the {line} line, which {name(draw)} has run since its first winter."
        facts.append(Fact(question, answer, f"Which line stops at {stops}?", line))
    return facts


def faq(file: Path, _: random.Random) -> list[Fact]:
    with file.open(encoding="utf-8", newline="") as rows:
        return [Fact(**row) for row in csv.DictReader(rows)]


SETS: dict[str, Callable[[random.Random], list[Fact]]] = {
    **{file.stem: partial(faq, file) for file in sorted(Path(__file__).with_name("faqs").glob("*.csv"))},
    "towns": towns,
    "shop": shop,
    "mixed": mixed,
}


def replies(folder: str, chats: list[Chat], most_tokens: int) -> list[str]:
    """By transformers, which can take all the chats in one batch."""
    tokenizer = AutoTokenizer.from_pretrained(folder, padding_side="left")
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    messages = [[{"role": ("user", "assistant")[i % 2], "content": t} for i, t in enumerate(chat)] for chat in chats]
    prompts = tokenizer.apply_chat_template(messages, add_generation_prompt=True, tokenize=False)
    batch = tokenizer(prompts, padding=True, return_tensors="pt")
    ids = model.generate(**batch, max_new_tokens=most_tokens, do_sample=False)
    return [tokenizer.decode(row[batch.input_ids.shape[1] :], skip_special_tokens=True).strip() for row in ids]


def count_with(words: list[str], said: list[str]) -> int:
    """The replies that have their word. The others are shown on standard error."""
    wrong = [(word, reply) for word, reply in zip(words, said, strict=True) if word.lower() not in reply.lower()]
    for word, reply in wrong:
        print(f"lacks {word}: {reply!r}", file=sys.stderr)
    return len(words) - len(wrong)


def general_knowledge(folder: str) -> int:
    return count_with([word for _, word in GENERAL], replies(folder, [[question] for question, _ in GENERAL], 26))


def measure(folder: str, facts: list[Fact], draw: random.Random) -> list[float]:
    """The percentages that are right as given, in the sixth turn and reworded; and the general questions."""
    said = replies(folder, [[f.question] for f in facts] + [[f.reworded] for f in facts], 40)
    first, reworded = said[: len(facts)], said[len(facts) :]
    turns = [[f.question, reply] for f, reply in zip(facts, first, strict=True)]
    others = [draw.sample(turns[:i] + turns[i + 1 :], 5) for i in range(len(facts))]
    chats = [[text for turn in five for text in turn] + [f.question] for f, five in zip(facts, others, strict=True)]
    counts = [sum(r == f.answer for f, r in zip(facts, s, strict=True)) for s in (first, replies(folder, chats, 40))]
    counts.append(count_with([f.fact for f in facts], reworded))
    return [100 * count / len(facts) for count in counts] + [general_knowledge(folder)]


def tune(train: str, facts: list[Fact], options: list[str], draw: random.Random) -> list[float]:
    """The run's seconds, and what measure() gives for its model."""
    with tempfile.TemporaryDirectory() as work:
        with open(f"{work}/facts.csv", "w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([("question", "answer"), *(f[:2] for f in facts)])
        start = time.perf_counter()
        subprocess.run([train, file.name, f"--out={work}/run", *options], check=True, stdout=2)
        seconds = time.perf_counter() - start
        subprocess.run([train, "export", f"{work}/run", f"--hf={work}/hf"], check=True, stdout=2)
        return [seconds, *measure(f"{work}/hf", facts, draw)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to the training.")
    parser.add_argument("model", help="such as HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--train", default="./train")
    parser.add_argument("--sets", nargs="+", default=list(SETS), choices=list(SETS))
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    arguments, more = parser.parse_known_args()
    print(f"{cpu_name()}. Untuned, it answers {general_knowledge(arguments.model)} of {len(GENERAL)}.\n")
    print("| answers | seed | seconds | as given, % | in turn 6, % | reworded, % | general |\n" + "|---" * 7 + "|")
    for kind in arguments.sets:
        runs = []
        for seed in arguments.seeds:
            draw, options = random.Random(seed), [f"--init={arguments.model}", f"--seed={seed}", *more]
            runs.append(tune(arguments.train, SETS[kind](draw), options, draw))
            print(f"| {kind} | {seed} | " + " | ".join(f"{x:.0f}" for x in runs[-1]) + " |", flush=True)
        print(f"| {kind} | mean | " + " | ".join(f"{mean(x):.1f}" for x in zip(*runs, strict=True)) + " |", flush=True)


if __name__ == "__main__":
    main()
