"""What the libraries give to a program, and what they ask of it."""

import re

import pytest

from tests.support.programs import BUILD, ROOT, run

LIBRARIES = ["librdsl.a", "librdsl.so", "librdslc.a", "librdslc.so"]
PRINTS_OR_EXITS = re.compile(
    r"_*(exit|Exit|quick_exit|abort|raise|assert_fail|v?[fd]?printf(_chk)?|f?puts|f?putc|putchar|fwrite|perror"
    r"|stdout|stderr)"
)


def symbols(library, which):
    table = "--dynamic" if library.endswith(".so") else "--extern-only"
    return {
        name.split("@")[0]
        for name in run("nm", "--format=just-symbols", table, which, BUILD / library).split()
    }


@pytest.mark.parametrize("library", LIBRARIES)
def test_exports_are_the_listed_ones(library):
    name_prefix = library.removeprefix("lib").split(".")[0] + "_"
    listed = (ROOT / "tests/install/exported-symbols.txt").read_text().split()
    assert symbols(library, "--defined-only") == {name for name in listed if name.startswith(name_prefix)}


@pytest.mark.parametrize("library", LIBRARIES)
def test_nothing_imported_prints_or_exits(library):
    imported = symbols(library, "--undefined-only")
    assert "free" in imported
    assert not [name for name in imported if PRINTS_OR_EXITS.fullmatch(name)]


@pytest.mark.parametrize("library", ["librdsl.a", "librdslc.a"])
def test_there_is_no_global_state(library):
    sections = re.findall(
        r"^(\.t?(?:data|bss)\S*) +([1-9]\d*)", run("size", "-A", BUILD / library), re.MULTILINE
    )
    assert not [name for name, _ in sections if not name.startswith(".data.rel.ro")]


@pytest.mark.parametrize("library", ["librdsl.so", "librdslc.so"])
def test_only_the_c_library_is_needed(library):
    needed = set(re.findall(r"\(NEEDED\).*\[lib(\w+)", run("readelf", "-d", BUILD / library)))
    assert {"c"} <= needed <= {"c", "m", "dl", "pthread"}


def test_the_stripped_runtime_is_small(tmp_path):
    run("strip", BUILD / "librdsl.so", "-o", tmp_path / "stripped")
    assert (tmp_path / "stripped").stat().st_size < 300 * 1024
