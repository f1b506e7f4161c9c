"""Check that the objects built for AVX share no code with the others and run none on loading.

The linker keeps one copy of each weak function. If it keeps an AVX copy, every caller gets it.
"""

import json
import platform
import subprocess
import sys
from pathlib import Path


def symbols(path: Path) -> dict[str, str]:
    """Each symbol that an object file defines, with nm's letter for its kind."""
    listing = subprocess.check_output(["nm", "--defined-only", "--demangle", path], text=True)
    return {name: kind for _, kind, name in (line.split(" ", 2) for line in listing.splitlines())}


def main(compile_commands: Path) -> int:
    commands = {
        Path(entry["directory"], entry["output"]): entry["command"]
        for entry in json.loads(compile_commands.read_text())
    }
    defined = {path: symbols(path) for path in commands}
    special = [path for path, command in commands.items() if " -mavx" in command]
    faults = []
    for path in special:
        elsewhere = {name for other in defined if other != path for name in defined[other]}
        for name, kind in defined[path].items():
            if kind == "W" and name in elsewhere:
                faults.append(f"{path} shares the weak function {name}")
            if name.startswith("_GLOBAL__sub_I"):
                faults.append(f"{path} has the static initialiser {name}")
    if not special and platform.machine() == "x86_64":
        faults.append("no object was compiled with -mavx*, so nothing was checked")
    print(*faults, f"{len(special)} AVX objects, {len(faults)} faults", sep="\n")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
