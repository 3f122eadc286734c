"""The package's exceptions."""

from dataclasses import dataclass


class Error(RuntimeError):
    """A failure of the device, the driver or another process."""


class Fault(Error):  # noqa: N818
    """A kernel faulted, as on an index out of range. The message begins with the place in the source."""


@dataclass(frozen=True)
class Diagnostic:
    """One message of the compiler. Lines and columns count from 1, and are 0 if it has no place."""

    severity: str
    line: int
    column: int
    message: str
    hint: str | None


class CompileError(Error):
    """Mistakes in the source, a define or a setting. Its text is what the command line prints."""

    def __init__(self, report: str, diagnostics: tuple[Diagnostic, ...] = ()) -> None:
        super().__init__(report)
        self.diagnostics = diagnostics
