"""`make bench` runs from end to end. Its timings are the machine's, so only their form is checked."""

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
