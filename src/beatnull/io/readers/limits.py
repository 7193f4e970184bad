"""Size limits for input files."""

from beatnull.errors import InputError
from beatnull.execution.resources import require_memory

MAX_SAMPLES = 30_000
MAX_GENES = 200_000
MAX_LONG_ROWS = 10_000_000  # in a table of up to MAX_NARROW_COLUMNS columns
MAX_NARROW_COLUMNS = 32
MAX_TEXT_CELLS = 50_000_000
MAX_LINE_CHARACTERS = 16_000_000
MAX_UNPACKED_BYTES = 20_000_000_000
MAX_BINARY_BYTES = 2_000_000_000  # for formats that are unpacked into memory
_BYTES_PER_CELL = 32  # per value: four copies
_MAX_UNCHECKED_CELLS = 5_000_000


def check_shape(source: str, n_rows: int, n_columns: int, text_count: int = 0) -> None:
    """Raise if a table exceeds the limits in both orientations, or the available memory."""
    longest = MAX_LONG_ROWS if n_columns <= MAX_NARROW_COLUMNS else MAX_GENES + MAX_NARROW_COLUMNS
    if (
        max(n_rows, n_columns) > longest
        or min(n_rows, n_columns) > MAX_SAMPLES + MAX_NARROW_COLUMNS
    ):
        raise InputError(
            f"{source}: it has at least {n_rows:,} rows of {n_columns:,} columns. The limits are "
            f"{MAX_SAMPLES:,} samples and {MAX_GENES:,} genes. "
            "Keep fewer samples or genes."
        )
    if text_count > MAX_TEXT_CELLS:
        raise InputError(
            f"{source}: more than {MAX_TEXT_CELLS:,} cells hold text, which is "
            "the limit. Remove the columns that are not needed."
        )
    if n_rows * n_columns > _MAX_UNCHECKED_CELLS:
        require_memory(
            _BYTES_PER_CELL * n_rows * n_columns,
            f"{source}: reading at least {n_rows:,} rows of {n_columns:,} columns",
            "Keep fewer samples or genes",
        )


def check_size(source: str, n_bytes: int, limit: int) -> None:
    """Raise if ``n_bytes`` of decompressed data exceed ``limit``."""
    if n_bytes > limit:
        raise InputError(
            f"{source}: it unpacks to more than {limit / 1e9:g} GB, which is the limit. "
            "Keep fewer samples or genes."
        )


def check_counts(source: str, sample_count: int, feature_count: int) -> None:
    """Raise if a matrix whose orientation is known exceeds the limits."""
    for count, limit, unit in (
        (sample_count, MAX_SAMPLES, "samples"),
        (feature_count, MAX_GENES, "genes"),
    ):
        if count > limit:
            raise InputError(
                f"{source}: it has {count:,} {unit}, and the limit is {limit:,}. Keep fewer."
            )
