"""The command line and input files of each cBench program.

Inputs are read from a folder that holds cBench's data folders (`office_data/1.txt`, ...). Two
layouts have them: `runtime_data/` in CompilerGym's archive, and the root of a cBench source tree.
They differ only in where ghostscript's library is.
"""

from pathlib import Path
from typing import NamedTuple

from llvm_env.errors import InputError
from llvm_env.program import Invocation, RunSpec

_INPUT_NUMBERS = range(1, 21)
_GHOSTSCRIPT_LIBRARIES = ("ghostscript", "office_ghostscript/src")
# How many times a program repeats its work. Every program reads this file.
_REPEAT_COUNT = ("_finfo_dataset", b"1\n")
_KEY_128 = "1234567890abcdeffedcba0987654321"


class _Command(NamedTuple):
    data_folder: str
    # Input N is the files N.SUFFIX, which the program finds as input.SUFFIX.
    suffixes: str
    args: str
    stdin: str | None = None


_STRING_SEARCH = _Command("office_data", "txt s.txt", "input.txt input.s.txt output.txt")
_COMMANDS = {
    "adpcm": _Command("telecom_data", "pcm", "", stdin="input.pcm"),
    "blowfish": _Command("office_data", "benc", f"d input.benc output.txt {_KEY_128}"),
    "bzip2": _Command("bzip2_data", "bz2", "-d -k -f -c input.bz2"),
    "crc32": _Command("telecom_data", "pcm", "input.pcm"),
    "dijkstra": _Command("network_dijkstra_data", "dat", "input.dat"),
    "ghostscript": _Command(
        "office_data", "ps", "-sDEVICE=ppm -dNOPAUSE -q -sOutputFile=output.ppm -- input.ps"
    ),
    "gsm": _Command("telecom_gsm_data", "au", "-fps -c input.au"),
    "jpeg-c": _Command(
        "consumer_jpeg_data", "ppm", "-dct int -progressive -outfile output.jpeg input.ppm"
    ),
    "jpeg-d": _Command("consumer_jpeg_data", "jpg", "-dct int -outfile output.ppm input.jpg"),
    # -S turns off the progress report, which holds timings.
    "lame": _Command("consumer_data", "wav", "-S input.wav output.mp3"),
    "patricia": _Command("network_patricia_data", "udp", "input.udp"),
    "qsort": _Command("automotive_qsort_data", "dat", "input.dat"),
    "rijndael": _Command("office_data", "enc", f"input.enc output.txt d {_KEY_128 * 2}"),
    "sha": _Command("office_data", "txt", "input.txt"),
    "stringsearch": _STRING_SEARCH,
    "stringsearch2": _STRING_SEARCH,
    "susan": _Command("automotive_susan_data", "pgm", "input.pgm output.pgm -c"),
    "tiff2bw": _Command("consumer_tiff_data", "tif", "input.tif output.tif"),
    "tiff2rgba": _Command("consumer_tiff_data", "tif", "input.tif output.tif"),
    "tiffdither": _Command("consumer_tiff_data", "bw.tif", "input.bw.tif output.tif"),
    "tiffmedian": _Command("consumer_tiff_data", "nocomp.tif", "input.nocomp.tif output.tif"),
}
_DATA_FOLDERS = sorted({command.data_folder for command in _COMMANDS.values()})


def run_spec(name: str, inputs: Path | None) -> RunSpec:
    """How to run a cBench program on each of its inputs that the folder holds."""
    if name == "bitcount":
        counts = ("1125000", "512")
        return RunSpec(tuple(Invocation((count,), (_REPEAT_COUNT,)) for count in counts))
    if name == "ispell":
        return RunSpec(unavailable="ispell exits with status 1 even unoptimized")
    if name not in _COMMANDS:
        return RunSpec()
    if inputs is None:
        return RunSpec(
            unavailable="cBench's inputs are not installed; "
            "see `passboard datasets install cbench-v1 --inputs=DIR`"
        )

    command = _COMMANDS[name]
    library = _ghostscript_library(inputs) if name == "ghostscript" else []
    if name == "ghostscript" and not library:
        return RunSpec(unavailable="the installed inputs lack ghostscript's gs_init.ps")
    invocations = []
    for number in _INPUT_NUMBERS:
        files = [
            (f"input.{suffix}", inputs / command.data_folder / f"{number}.{suffix}")
            for suffix in command.suffixes.split()
        ]
        if all(source.is_file() for _, source in files):
            args = tuple(command.args.split())
            invocations.append(Invocation(args, (_REPEAT_COUNT, *files, *library), command.stdin))
    wanted = f"{command.data_folder}/1.{command.suffixes.split()[-1]}"
    return RunSpec(
        tuple(invocations),
        link_flags=("-lm", "-l:libz.so.1") if name == "ghostscript" else ("-lm",),
        # sha hashes memory that it never set.
        compare="shape" if name == "sha" else "bytes",
        unavailable=f"the installed inputs lack {wanted}",
    )


def find_inputs(folder: Path) -> Path:
    """The folder, at most two levels below this one, that holds cBench's data folders."""
    for depth in ("", "*/", "*/*/"):
        for name in _DATA_FOLDERS:
            for found in sorted(folder.glob(depth + name)):
                if found.is_dir():
                    return found.parent
    raise InputError(
        f"{folder} holds none of cBench's input folders, such as office_data or telecom_data. "
        "Give the root of a cBench source tree, or CompilerGym's unpacked runtime data."
    )


def _ghostscript_library(inputs: Path) -> list[tuple[str, Path]]:
    """ghostscript looks for its PostScript library in the working folder."""
    for place in _GHOSTSCRIPT_LIBRARIES:
        if (inputs / place / "gs_init.ps").is_file():
            return [(path.name, path) for path in sorted((inputs / place).glob("*.ps"))]
    return []
