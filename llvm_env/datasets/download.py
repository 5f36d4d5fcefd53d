"""Fetch an archive and check it against its checksum, or say quickly why that fails."""

import logging
import queue
import threading
from pathlib import Path
from urllib.parse import urlsplit

import pooch
import requests
from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, TextColumn, TimeRemainingColumn

from llvm_env.cache import downloads_allowed
from llvm_env.datasets.dataset import DatasetUnavailable

ANSWER_SECONDS = 5.0
STALL_SECONDS = 15.0


def download(url: str, sha256: str, folder: Path) -> Path:
    """Download into `folder`. DatasetUnavailable gives the cause of a failure as a clause."""
    if not downloads_allowed():
        raise DatasetUnavailable("PASSBOARD_NODOWNLOAD forbids downloading it")
    host = urlsplit(url).netloc
    if not _answers(url):
        raise DatasetUnavailable(f"{host} cannot be reached")
    name = url.rpartition("/")[2]
    pooch.get_logger().setLevel(logging.WARNING)
    columns = (TextColumn(name, markup=False), BarColumn(), DownloadColumn(), TimeRemainingColumn())
    console = Console(stderr=True)
    try:
        with Progress(*columns, console=console, disable=not console.is_terminal) as progress:
            downloader = pooch.HTTPDownloader(
                progressbar=_Bar(progress), chunk_size=2**16, timeout=STALL_SECONDS
            )
            return Path(pooch.retrieve(url, f"sha256:{sha256}", name, folder, None, downloader))
    except requests.HTTPError as error:
        status = getattr(error.response, "status_code", "an error")
        raise DatasetUnavailable(f"{url} answered with HTTP status {status}") from error
    except requests.RequestException as error:
        raise DatasetUnavailable(f"the download of {url} was cut off") from error
    except ValueError as error:
        raise DatasetUnavailable(f"the download of {url} does not match its checksum") from error


def _answers(url: str) -> bool:
    """A socket's timeout covers neither the name lookup nor the sum over a host's addresses."""
    outcome: queue.SimpleQueue[bool] = queue.SimpleQueue()

    def ask() -> None:
        try:
            requests.head(url, timeout=ANSWER_SECONDS)
        except requests.RequestException:
            outcome.put(False)
        else:
            outcome.put(True)

    threading.Thread(target=ask, daemon=True).start()
    try:
        return outcome.get(timeout=ANSWER_SECONDS)
    except queue.Empty:
        return False


class _Bar:
    """What pooch expects of a progress bar."""

    def __init__(self, progress: Progress) -> None:
        self.total = 0
        self._progress = progress
        self._task = progress.add_task("", total=None)

    def update(self, count: int) -> None:
        self._progress.update(self._task, total=self.total or None, advance=count)

    def reset(self) -> None:
        self._progress.update(self._task, completed=0)

    def close(self) -> None:
        self._progress.refresh()
