"""The quick start, run as the README runs it."""

import re
import subprocess
import sys

from matplotlib.image import imread

import kernfit


def test_quick_start_prints_its_three_parts_and_saves_a_picture(tmp_path):
    command = [sys.executable, "-W", "error", "-m", "kernfit.quickstart"]
    output = subprocess.check_output(command, cwd=tmp_path, text=True)

    for worked in ("3.4093545370", "0.6414000000", "3.3465138226", "3.1477364825", "-0.8018130644"):
        assert worked in output
    assert 0.06 < float(re.search(r"^educ +(\S+)", output, re.MULTILINE)[1]) < 0.1
    assert imread(tmp_path / "kernfit-quickstart.png").std() > 0
    assert f"Instruction set: {kernfit.instruction_set()}" in output
    assert float(re.search(r"direct sum.*: (\S+)", output)[1]) < 1e-8
