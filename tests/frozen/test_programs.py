"""Interfaces last: the programs and commands of the first release work with what each release left behind."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest

from tests.support.programs import BUILD, DEVICE, ROOT, need_program, run

FROZEN = ROOT / "tests/frozen"
RELEASES = sorted(FROZEN.glob("[0-9]*"))
each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)


def test_a_release_is_frozen():
    assert RELEASES


@each_release
def test_no_symbol_has_gone(release):
    then, now = (
        set((folder / "exported-symbols.txt").read_text().split())
        for folder in (release, ROOT / "tests/install")
    )
    assert then <= now


@each_release
@pytest.mark.parametrize("headers", ["its own", "today's"])
def test_the_c_program(release, headers, tmp_path):
    """With the release's own headers it stands for a program that was built then, and not since."""
    need_program("cc")
    folders = [ROOT / "runtime", ROOT / "compiler"] if headers == "today's" else []
    includes = [f"-I{folder}" for folder in (*folders, release)]
    flags = ["-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror", *includes]
    run("cc", *flags, FROZEN / "programs/client.c", f"-L{BUILD}", "-lrdsl", "-lrdslc", cwd=tmp_path)
    assert run(tmp_path / "a.out", DEVICE, LD_LIBRARY_PATH=BUILD).startswith("passed")


@each_release
def test_the_python_program(release):
    assert run(sys.executable, FROZEN / "programs/client.py", release / "client.ptx", DEVICE).startswith(
        "passed"
    )


def assert_same_json(printed, expected):
    """Floats are compared as text, as their digits are promised too."""
    got, wanted = (json.loads(text, parse_float=str) for text in (printed, expected))
    if "*" in wanted.values():
        got = {key: "*" if wanted[key] == "*" else got[key] for key in wanted if key in got}
    assert list(got.items()) == list(wanted.items())


@each_release
def test_the_commands(release, tmp_path):
    shutil.copy(FROZEN / "client.rdsl", tmp_path)
    shutil.copy(release / "client.ptx", tmp_path)
    environment = {**os.environ, "PATH": f"{BUILD}:{os.environ['PATH']}", "DEVICE": DEVICE}
    commands = re.findall(r"^\$ (.*)\n(.*)", (FROZEN / "programs/commands.txt").read_text(), re.MULTILINE)
    assert commands
    for command, expected in commands:
        done = subprocess.run(
            ["sh", "-c", command], cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=120
        )
        ending = re.fullmatch(r"exit (\d+) ?(.*)", expected)
        assert done.returncode == (int(ending[1]) if ending else 0), f"{command}\n{done.stderr}"
        if ending:
            assert ending[2] in done.stderr, command
        else:
            assert_same_json(done.stdout, expected)
