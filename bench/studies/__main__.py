"""Run Monte Carlo studies, print their tables as Markdown and redraw their figures in docs/img."""

import argparse
from importlib import import_module

STUDIES = ("coverage", "rates", "dimension", "asymptotics", "partially_linear", "gallery")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.studies", description=__doc__)
    parser.add_argument("studies", nargs="*", help=f"any of {', '.join(STUDIES)} (default: all)")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the number of draws")
    arguments = parser.parse_args()
    for name in arguments.studies:
        if name not in STUDIES:
            parser.error(f"there is no study {name!r}; choose from {', '.join(STUDIES)}")
    for name in arguments.studies or STUDIES:
        import_module(f"bench.studies.{name}").run(arguments.scale)


if __name__ == "__main__":
    main()
