"""Where the build is, and how Python tests run other programs."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("RDSL_BUILD", ROOT / "build")).resolve()
DEVICE = os.environ.get("RDSL_DEVICE") or "cpu"
ON_GPU = DEVICE.startswith("cuda")

needs_gpu = pytest.mark.skipif(not ON_GPU, reason="needs a GPU: set RDSL_DEVICE=cuda")
needs_to_build = pytest.mark.skipif(
    not (BUILD / "librdsl.o").exists(), reason="needs the tree in which RDSL was built, not a bundle"
)


def need_program(name):
    if not shutil.which(name):
        pytest.skip(f"needs {name}")


def run(*command, cwd=None, timeout=600, **variables):
    """Returns what the command printed. Keywords set its environment's variables, and None removes one."""
    environment = {**os.environ, "MAKEFLAGS": None, "MAKELEVEL": None, **variables}
    done = subprocess.run(
        [str(word) for word in command],
        cwd=cwd,
        env={name: str(value) for name, value in environment.items() if value is not None},
        capture_output=True,
        text=True,
        timeout=timeout,
    )
    assert done.returncode == 0, f"{command} exited with {done.returncode}:\n{done.stdout}{done.stderr}"
    return done.stdout


def make(*arguments):
    return run("make", "--silent", "-C", ROOT, f"BUILD={os.path.relpath(BUILD, ROOT)}", *arguments)


def mpirun(count, *command):
    """Runs processes that talk through shared memory and the loopback interface only."""
    need_program("mpirun")
    return run(
        "mpirun",
        "-n",
        count,
        *command,
        timeout=240,
        OMPI_ALLOW_RUN_AS_ROOT=1,
        OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1,
        OMPI_MCA_rmaps_base_oversubscribe=1,
        PRTE_MCA_rmaps_default_mapping_policy=":oversubscribe",
        OMPI_MCA_hwloc_base_binding_policy="none",
        OMPI_MCA_mpi_yield_when_idle=1,
        OMPI_MCA_plm_rsh_agent="false",
        OMPI_MCA_pml="ob1",
        OMPI_MCA_btl="self,vader",
        OMPI_MCA_btl_vader_single_copy_mechanism="none",
        OMPI_MCA_oob_tcp_if_include="lo",
    )
