"""Tunes a chat model on made-up facts, and counts those that it repeats and the general knowledge that it keeps."""

import argparse
import csv
import random
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from machine import cpu_name

Pairs = list[tuple[str, str]]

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


def towns(draw: random.Random) -> Pairs:
    """One kind of question, which is also the kind that much of GENERAL has."""
    return [(f"What is the capital of {(n := name(draw))}?", f"The capital of {n} is {name(draw)}.") for _ in range(30)]


def shop(draw: random.Random) -> Pairs:
    """Three questions about each of ten products, with short answers."""
    pairs = []
    for product in (name(draw) for _ in range(10)):
        pairs.append((f"How much does the {product} cost?", f"{draw.randrange(11, 99)} euros."))
        pairs.append((f"Who designed the {product}?", f"{name(draw)} {name(draw)} did."))
        pairs.append((f"Where do I find the {product}?", f"On shelf {draw.randrange(2, 40)}, by the door."))
    return pairs


def mixed(draw: random.Random) -> Pairs:
    """Short conversations, and three that are about three times as long."""
    pairs = [(f"When was {name(draw)} founded?", f"In {draw.randrange(1200, 1900)}.") for _ in range(27)]
    for _ in range(3):
        stops = [name(draw) for _ in range(20)]
        question = f"A train calls at {', '.join(stops)}. What is its line called, and who runs it?"
        pairs.append((question, f"That is the {name(draw)} line, which {name(draw)} has run since its first winter."))
    return pairs


SETS = {"towns": towns, "shop": shop, "mixed": mixed}


def replies(train: str, model: str, pairs: Pairs) -> list[str]:
    def ask(question: str) -> str:
        command = [train, "chat", model, "--temperature=0", "--tokens=26", "--threads=1"]
        return subprocess.run(command, input=question, capture_output=True, text=True, check=True).stdout.strip()

    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(ask, (question for question, _ in pairs)))


def general_knowledge(train: str, model: str) -> int:
    said = replies(train, model, GENERAL)
    return sum(word.lower() in reply.lower() for (_, word), reply in zip(GENERAL, said, strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to the training.")
    parser.add_argument("model", help="such as a folder with SmolLM2-135M-Instruct")
    parser.add_argument("--train", default="./train", help="a build that opens the model")
    parser.add_argument("--sets", nargs="+", default=list(SETS), choices=list(SETS))
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--minutes", default="3")
    arguments, more = parser.parse_known_args()
    train = arguments.train
    print(f"{cpu_name()}. Untuned, it answers {general_knowledge(train, arguments.model)} of {len(GENERAL)}.\n")
    print("| facts | seed | seconds | repeated exactly, of 30 | general questions |\n|---|---|---|---|---|")
    for seed in arguments.seeds:
        for kind in arguments.sets:
            with tempfile.TemporaryDirectory() as work:
                facts, table, run = SETS[kind](random.Random(seed)), Path(work, "facts.csv"), f"{work}/run"
                with table.open("w", encoding="utf-8", newline="") as file:
                    csv.writer(file).writerows([("question", "answer"), *facts])
                options = ["--preset=auto", f"--minutes={arguments.minutes}", f"--seed={seed}", f"--out={run}", *more]
                start = time.perf_counter()
                subprocess.run([train, table, "--init", arguments.model, *options], check=True, capture_output=True)
                seconds = time.perf_counter() - start
                said = replies(train, run, facts)
                exact = sum(reply == answer for (_, answer), reply in zip(facts, said, strict=True))
                print(f"| {kind} | {seed} | {seconds:.0f} | {exact} | {general_knowledge(train, run)} |", flush=True)


if __name__ == "__main__":
    main()
