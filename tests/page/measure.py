"""measure.py MODEL: the size of the model's page, its time until ready, and its speed. Each is the median of five."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from browser import Browser

with tempfile.TemporaryDirectory() as folder, Browser() as browser:
    page = Path(folder, "page.html")
    if subprocess.run(["sh", Path(__file__).parents[2] / "tools/page.sh", sys.argv[1], page]).returncode:
        sys.exit(1)
    waits, speeds = [], []
    for _ in range(5):
        browser.open(page)
        waits.append(browser.run("performance.now()") / 1000)
        start = time.perf_counter()
        browser.write("The ", temperature=0.8, tokens=2000)
        speeds.append(browser.run("written") / (time.perf_counter() - start))
    print(f"{page.stat().st_size / 1e6:.1f} MB, ready in {median(waits):.2f} s, {median(speeds):.0f} tokens a second")
