"""Errors that are shown to the user without a traceback."""

import io
import re
import sys
from collections.abc import Iterable, Iterator
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager

import click


class InputError(click.ClickException, ValueError):
    """An error that the user can correct. The message gives its location and the remedy.

    The ``beatnull`` and ``kedro`` commands print it as one line. In Python it is a ValueError.
    """


def convert_to_input_error(error: BaseException | None) -> InputError | None:
    """Return the `InputError` for ``error`` or its first correctable cause, or None."""
    while error is not None:
        if isinstance(error, InputError):
            return error
        if isinstance(error, MemoryError | BrokenExecutor):
            return InputError(
                "The memory ran out, or the system ended a worker. Run again with --params "
                "n_jobs=1, with fewer genes or with more memory; finished work is kept."
            )
        if isinstance(error, OSError) and error.errno:
            location = error.filename or "The workspace"
            remedy = "Fix that and run again; finished work is kept."
            return InputError(f"{location}: {error.strerror}. {remedy}")
        error = error.__cause__
    return None


@contextmanager
def translate_errors() -> Iterator[None]:
    """Convert errors that the user can correct to `InputError`."""
    try:
        yield
    except Exception as error:
        raise convert_to_input_error(error) or error from None


def configure_output_encoding() -> None:
    """Escape characters that the encoding of stdout or stderr lacks, as on Windows."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def strip_control_characters(text: str) -> str:
    """Replace control characters by spaces, so that ``text`` holds no terminal escapes."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text)


def format_name_list(names: Iterable[object], limit: int = 5) -> str:
    """Format at most ``limit`` names for a message.

    Examples
    --------
    >>> format_name_list("abcd", limit=2)
    "'a', 'b' and 2 more"
    """
    quoted = [repr(str(name)) for name in names]
    rest = f" and {len(quoted) - limit:,} more" if len(quoted) > limit else ""
    return ", ".join(quoted[:limit]) + rest
