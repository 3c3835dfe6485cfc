"""Times a training step with each of the other mixers beside its PyTorch reference, in alternation. Prints Markdown."""

import argparse

from machine import cpu_name
from training import OPTIONS, alternate, fastest_pytorch, ours, speed_up


def time_mixer(mixer: str, shape: str, modes: list[str], rounds: int) -> str:
    _, pytorch = fastest_pytorch(shape, modes, mixer)
    train = ours(f"mixer-{mixer.upper()}", shape)
    alternate([pytorch, train], rounds)
    return speed_up(train, pytorch)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "shapes", nargs="*", default=["4,4,128,64,12,256", "2,4,256,1024,1,256"], help=",".join(OPTIONS)
    )
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--modes", default="eager")
    arguments = parser.parse_args()
    mixers = ("lstm", "linear", "mamba")
    print(f"{cpu_name()}\n\n| shape | {' | '.join(mixers)} |\n|---|---|---|---|")
    for shape in arguments.shapes:
        cells = (time_mixer(mixer, shape, arguments.modes.split(","), arguments.rounds) for mixer in mixers)
        print(f"| {shape} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
