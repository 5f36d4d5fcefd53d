"""CompilerGym's own board, as the README of facebookresearch/CompilerGym v0.2.5 gives it."""

from typing import NamedTuple

_CBENCH_NAMES = """
    adpcm bitcount blowfish bzip2 crc32 dijkstra ghostscript gsm ispell jpeg-c jpeg-d lame patricia
    qsort rijndael sha stringsearch stringsearch2 susan tiff2bw tiff2rgba tiffdither tiffmedian
"""
CBENCH_PROGRAMS = frozenset(f"benchmark://cbench-v1/{name}" for name in _CBENCH_NAMES.split())


class Quote(NamedTuple):
    """The headline figures are the board's. The rest is from the entry's write-up and CSV."""

    name: str
    geomean: float
    seconds: float
    repetitions: int
    cores: int | None = None
    trained_on_test_set: bool | None = None
    # What running its rows shows. The board itself does not say so.
    breaks: str = ""
    programs: int = len(CBENCH_PROGRAMS)


QUOTES = (
    Quote("PPO + Guided Search", 1.070, 69.821, 1, trained_on_test_set=True),
    Quote("Random search (t=10800)", 1.062, 10512.356, 1, 80, False),
    Quote("Random search (t=3600)", 1.061, 3630.821, 1, 80, False),
    Quote("Greedy search", 1.055, 169.237, 10, 80, False, breaks="lame"),
    Quote("GATv2 + DD-PPO", 1.047, 258.149, 1, programs=22),
    Quote("Random search (t=60)", 1.045, 91.215, 10, 80, False),
    Quote("e-Greedy search (e=0.1)", 1.041, 351.611, 10, 80, False),
    Quote("Tabular Q (N=5000, H=10)", 1.036, 2534.305, 10, 80, True),
    Quote("Random search (t=10)", 1.031, 42.939, 10, 80, False),
    Quote("DQN (N=4000, H=10)", 1.029, 91.018, 10, 6, True),
    Quote("Tabular Q (N=2000, H=5)", 0.988, 694.105, 10, 80, True),
)
