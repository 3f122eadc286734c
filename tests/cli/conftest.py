import json
import subprocess
from pathlib import Path

import pytest

from tests.support.programs import BUILD, DEVICE, ROOT


class Rdslc:
    """The program under test, started in an empty folder."""

    path = BUILD / "rdslc"
    device = DEVICE

    def __call__(self, *words, **options):
        if words and words[0] in ("run", "bench", "tune"):
            words = (words[0], "--device", self.device, *words[1:])
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.run(
            [self.path, *words],
            **{**streams, **options},
            text=True,
            errors="replace",
            timeout=120,
            check=False,
        )

    def json(self, *words, **options):
        done = self(*words, "--json", **options)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    def refuses(self, *words, status=1, **options):
        """The message."""
        done = self(*words, **options)
        assert (done.returncode, done.stdout or "") == (status, ""), done.stderr
        assert "error" in done.stderr
        assert "Sanitizer" not in done.stderr
        return done.stderr

    @staticmethod
    def write(text, name="k.rdsl"):
        Path(name).write_text(text, encoding="utf-8")
        return name

    def copier(self, item, rank=1, declarations=""):
        """Source whose result is its argument x."""
        shape = f"[{', '.join('abcd'[:rank])}]" if rank else ""
        return self.write(f"{declarations} kernel keep(inout x: {shape}{item}) {{}}")


@pytest.fixture
def rdslc(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "samples").symlink_to(ROOT / "samples")
    return Rdslc()
