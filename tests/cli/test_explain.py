"""How explain picks and frames the compiler's words. The words themselves are tested with the cases."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

SUM = "samples/sum.rdsl"
ROWS = """kernel rows(x: [m, n]f32, out y: [m]f32) {
    forall r in 0..m { var t: sum<f32>; forall c in 0..n { t <- x[r, c]; } y[r] = t; }
}
@config(block_size = 96, threads = n)
kernel each(out y: [n]i64) { y[global_idx()] = 1; }
"""


def test_without_values_every_variant_of_every_kernel_is_told(rdslc):
    source = rdslc.write(ROWS)
    told = rdslc.json("explain", source)
    assert list(told) == ["kernels"]
    assert [kernel["name"] for kernel in told["kernels"]] == ["rows", "each"]
    variants = [variant for kernel in told["kernels"] for variant in kernel["variants"]]
    assert len(variants) == rdslc(source, "-o", "-").stdout.count(".visible .entry")
    assert len(variants) == len(
        re.findall(r"^kernel \w+(?:, variant \d+)?:$", rdslc("explain", source).stdout, re.MULTILINE)
    )
    assert rdslc.json("explain", source, "--kernel=each") == {"kernels": told["kernels"][1:]}


@pytest.mark.parametrize("shape", ["300x3", "20x1000", "2x50000"])
def test_values_choose_the_variant_that_run_launches(rdslc, shape):
    words = (rdslc.write(ROWS), "--kernel=rows", f"--device={rdslc.device}")
    launched = rdslc("run", *words, f"x=random:{shape}", "-v").stderr
    variant, block_size = map(int, re.search(r"variant: (\d+)\ngrid: .* of (\d+)", launched).groups())
    told = rdslc.json("explain", *words, f"x=random:{shape}")
    assert (told["grid"]["variant"], told["grid"]["block_size"]) == (variant, block_size)
    assert told["kernels"][0]["variants"] == [
        rdslc.json("explain", *words)["kernels"][0]["variants"][variant]
    ]


def test_a_shape_needs_no_memory(rdslc):
    printed = rdslc("explain", rdslc.write(ROWS), "--kernel=each", f"n={96 * 10**9}").stdout
    assert "grid: 1000000000 blocks of 96 threads, on a model of an sm_90 GPU" in printed
    assert rdslc.json("explain", SUM, f"x=random:{2**39}")["grid"]["grid_size"] >= 132


def test_every_form_of_a_value_gives_its_shape(rdslc):
    np.save("x.npy", np.zeros(50000))
    Path("x.csv").write_text("a,b\n" + "1,2\n" * 50000)
    expected = rdslc.json("explain", SUM, "x=random:50000")
    assert expected["grid"] != rdslc.json("explain", SUM, "x=[1]")["grid"]
    assert expected == rdslc.json("explain", SUM, "x=x.npy") == rdslc.json("explain", SUM, "x=x.csv:b")


def test_refusals(rdslc):
    source = rdslc.write(ROWS)
    assert "'rows'" in rdslc.refuses("explain", source, "--kernel=row")
    assert "--kernel" in rdslc.refuses("explain", source, "n=1", status=2)
    assert "'y'" in rdslc.refuses("explain", "samples/dot.rdsl", "x=[1]")
    assert "not an option" in rdslc.refuses("explain", SUM, "--repeat=2", status=2)
    assert rdslc(SUM).returncode == 0
    assert "needs the source" in rdslc.refuses("explain", "sum.ptx")


def test_a_long_row_is_held_by_a_cluster_where_there_are_any(rdslc):
    words = ("explain", "samples/softmax.rdsl", "x=random:8x131072")
    assert "a cluster of up to 16 blocks" in rdslc(*words, "--arch=sm_90").stdout
    assert "x comes from" in rdslc(*words, "--arch=sm_90").stdout
    assert "x comes from" not in rdslc(*words, "--arch=sm_80").stdout


def test_a_file_too_large_for_variants_gets_one_for_each_kernel(rdslc):
    kernel = re.search(r"kernel softmax.*?\n}\n", Path("samples/softmax.rdsl").read_text(), re.DOTALL)[0]
    source = rdslc.write("type T = f32;" + "".join(kernel.replace("softmax", f"s{i}") for i in range(170)))
    done = rdslc("run", source, "--kernel=s169", "x=[[1,1]]", f"--device={rdslc.device}")
    assert "too large for its kernels to have variants" in done.stderr
    assert "0.5, 0.5" in done.stdout


def test_a_kernel_too_large_to_unroll_keeps_its_loops(rdslc):
    loops = "".join(f"for a in 0..8 {{ t += sin(x[r, a] + {k}); }}" for k in range(400))
    nest = f"forall r in 0..m {{ var t: f32 = 0; {loops} y[r] = i32(t); }}"
    source = rdslc.write(f"kernel k(x: [m, n]f32, out y: [m]i32) {{ {nest} }}")
    done = rdslc("run", source, f"x={[[1] * 8]}", f"--device={rdslc.device}")
    assert "too large for its kernels to have variants" in done.stderr
    assert f"y = [{int(8 * np.sin(np.arange(1, 401)).sum())}]" in done.stdout


def test_a_selection_too_large_to_unroll_keeps_its_loops(rdslc):
    source = rdslc.write("""
        kernel k(x: [m, n, 15, 5]u32, out columns: [m, 15]sum<f32>, out best: [m, n, 15]u32) {
            forall b in 0..m, r in 0..n, c in 0..15 {
                var top: topk<u32, 16>;
                forall i in 0..5 { top <- (x[b, r, c, i], i); columns[b / 2, c] <- 1; }
                best[b, r, c] = top.value[0];
            }
        }""")
    x = np.arange(75).reshape(1, 1, 15, 5)
    words = f"x={x.tolist()}", "--set=items_per_thread=6", "--json", f"--device={rdslc.device}"
    done = rdslc("run", source, *words)
    assert json.loads(done.stdout) == {"columns": [[5] * 15], "best": x.max(3).tolist()}
