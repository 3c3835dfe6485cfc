"""The benchmarks are sound. Timings are the machine's, so only their form is checked."""

import os
import re
import subprocess
import sys
from pathlib import Path

SHAPE = "1,2,16,8,2,64"


def test_bench_prints_a_full_row():
    arguments = f"ARGS={SHAPE} --rounds 2 --modes eager --matmul 64 64 64"
    command = ["make", "-s", "-j2", "bench", "CFLAGS=-O0", f"PYTHON={sys.executable}", arguments]
    environment = {**os.environ, "OMP_WAIT_POLICY": "passive"}  # other tests need the cores
    table = subprocess.check_output(command, cwd=Path(__file__).parents[2], env=environment, text=True)
    heads, _, row = (line.strip("| ").split(" | ") for line in table.splitlines()[-3:])
    cells = dict(zip(heads, row, strict=True))
    assert cells["shape"] == SHAPE
    for ratio in ("against PyTorch", "parallel against sequential", "all threads against one"):
        assert re.match(r"[\d.]+x \([\d.]+ to [\d.]+\)", cells[ratio])
    ours, pytorch = map(float, cells["MB, ours / PyTorch"].split(" / "))
    assert 0 < ours < pytorch


def test_no_general_question_is_rehearsed(monkeypatch):
    root = Path(__file__).parents[2]
    monkeypatch.syspath_prepend(root / "bench")
    from answers import GENERAL

    source = (root / "lib/run/rehearsal.h").read_text().split("EVERYDAY_QUESTIONS[] =")[1].split(";")[0]
    rehearsed = "".join(re.findall(r'"(.*)"', source)).lower().split("|")
    assert len(rehearsed) > 50
    for question, word in GENERAL:
        words = set(re.findall(r"\w+", question.lower()))
        for other in (set(re.findall(r"\w+", each)) for each in rehearsed):
            assert max(len(words - other), len(other - words)) > 1, (question, other)
            assert word.lower() not in other, (question, other)
