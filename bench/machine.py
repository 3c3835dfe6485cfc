"""What a benchmark says about the machine that it ran on."""

import platform
import re
from pathlib import Path


def cpu_fact(name: str) -> str:
    info = Path("/proc/cpuinfo")
    found = re.search(rf"^{name}\s*: (.*)", info.read_text(), re.MULTILINE) if info.exists() else None
    return found[1] if found else ""


def cpu_name() -> str:
    name = cpu_fact("model name")
    return f"{name} (family {cpu_fact('cpu family')}, model {cpu_fact('model')})" if name else platform.processor()


def cpu_flags() -> list[str]:
    return cpu_fact("flags").split()
