"""rdsl(3) covers the whole header, and its example runs."""

import os
import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ["RDSL_BUILD"]).resolve()
MANUAL = (ROOT / "man/rdsl.3").read_text()


def test_the_manual_describes_every_function_and_status():
    header = (ROOT / "runtime/rdsl.h").read_text()
    functions = set(re.findall(r"^RDSL_API [^(]*\b(rdsl_\w+)\(", header, re.M))
    statuses = set(re.findall(r"\bRDSL_\w+", re.search(r"enum rdsl_status {(.*?)}", header, re.S)[1]))
    assert len(functions) > 20
    assert set(re.findall(r"^\.It Fn (\w+)", MANUAL, re.M)) == functions | {"rdsl_kernel_set_mpi"}
    assert set(re.findall(r"^\.It Dv (\w+)", MANUAL, re.M)) == statuses


@pytest.mark.parametrize("compiler", [["cc", "-std=c99"], ["c++", "-xc++", "-std=c++11"]], ids=["c99", "c++"])
def test_the_example_prints_what_the_manual_says(tmp_path, compiler):
    examples = MANUAL[MANUAL.index(".Sh EXAMPLES") :].replace("\\e", "\\")
    kernel, program, session = re.findall(r"^\.Bd -literal.*?\n(.*?)^\.Ed", examples, re.M | re.S)
    (tmp_path / "normalize.rdsl").write_text(kernel)
    (tmp_path / "main.c").write_text(program)
    rdslc = Path(os.environ["RDSLC"]).resolve()
    subprocess.run([rdslc, "normalize.rdsl"], cwd=tmp_path, check=True)
    flags = ["-Wall", "-Wextra", "-Werror", "-pedantic", f"-I{ROOT}/runtime"]
    libraries = [f"-L{BUILD}", "-l:librdsl.a", "-lm", "-ldl"]
    subprocess.run([*compiler, *flags, "main.c", *libraries], cwd=tmp_path, check=True)
    module = (tmp_path / "normalize.ptx").read_text()
    device = os.environ.get("RDSL_DEVICE", "cpu")
    done = subprocess.run(
        [tmp_path / "a.out", device], input=module, capture_output=True, text=True, check=True
    )
    assert done.stdout.splitlines() == [line for line in session.splitlines() if not line.startswith("$")]
