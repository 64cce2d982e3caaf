"""The largest input that is read. Each limit is far above ordinary use, and spares a machine's memory."""

from .._errors import UnspurError

MOST_BYTES = 4 * 2**30
MOST_COLUMNS = 200_000
MOST_CELLS = 1_000_000_000
LONGEST_CELL = 10_000_000
# The largest compression ratio. Real tables compress about tenfold, so this stops a zip bomb early.
MOST_PACKING = 500
ALWAYS_UNPACKED = 256 * 2**20  # Up to this size, any ratio is accepted.


def check_size(size: int, name: str) -> None:
    if size > MOST_BYTES:
        raise UnspurError(
            f"{name} holds more than {MOST_BYTES / 2**30:g} GiB, the limit for one file. "
            "Split it, or take a sample of its rows."
        )


def check_packing(size: int, packed: int, name: str, remedy: str = "If you trust it, unpack it.") -> None:
    if size > max(ALWAYS_UNPACKED, MOST_PACKING * packed):
        raise UnspurError(f"{name} unpacks to more than {MOST_PACKING} times its size, the limit. {remedy}")


def check_shape(rows: int, columns: int, name: str) -> None:
    if columns > MOST_COLUMNS:
        raise UnspurError(f"{name} has {columns:,} columns, and the limit is {MOST_COLUMNS:,}. Keep fewer.")
    if rows * columns > MOST_CELLS:
        raise UnspurError(f"{name} has more than {MOST_CELLS:,} cells, the limit for one file. Split it.")


def cell_too_long(place: str) -> UnspurError:
    return UnspurError(
        f"A cell in {place} is longer than the limit of {LONGEST_CELL:,} bytes. "
        "Shorten it, or look there for a quote that is never closed."
    )
