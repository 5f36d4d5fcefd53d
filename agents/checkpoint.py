"""Checkpoints: safetensors files that describe themselves. No pickled code is ever run."""

import hashlib
import io
import json
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import Tensor
from torch.torch_version import TorchVersion

from agents.options import Options, PpoOptions, options_for
from agents.registry import new_network
from agents.rollouts import Agent
from llvm_env.errors import InputError, PassboardError
from llvm_env.program import Program
from llvm_env.system.whole_files import replace_files
from llvm_env.track import DEFAULT_TRACK

FORMAT_VERSION = 2
_METADATA_KEY = "passboard"
_LARGEST_FILE = 4 * 2**30
# How torch.save's two formats begin: a zip archive, and a pickle of its magic number.
_TORCH_MAGIC = (b"PK\x03\x04", b"\x80\x02\x8a\x0a")
# The state dict behind the top published entry: models/default.model of xtremey/ppo_compiler_gym.
_PUBLISHED_SHA256 = "298a9463c5302af81465b118c31a2cf9f0e3505bbe294a878770d5c25bd3ac89"
# Before it, a crafted file can run code in spite of weights_only=True: CVE-2025-32434 was mended
# in 2.6.0, and CVE-2026-24747 in this one.
_FIRST_SAFE_TORCH = "2.10.0"


@dataclass(frozen=True)
class TrainedOn:
    """The programs that the weights have seen."""

    # The fingerprint of each program by its URI.
    programs: Mapping[str, str] = field(default_factory=dict)
    # What they saw before passboard trained them: "nothing", "cbench" or "unknown".
    earlier: str = "nothing"

    def any_of(self, programs: Sequence[Program]) -> bool | None:
        uris = {_canonical(uri) for uri in self.programs}
        fingerprints = set(self.programs.values())
        for program in programs:
            uri = _canonical(program.uri)
            # The published weights saw all of cBench but ghostscript.
            in_cbench = uri.startswith("benchmark://cbench-v1/") and program.name != "ghostscript"
            if uri in uris or program.fingerprint in fingerprints:
                return True
            if in_cbench and self.earlier == "cbench":
                return True
        return None if self.earlier == "unknown" else False


@dataclass(frozen=True)
class Checkpoint:
    options: Options
    # "RUN.network.*" are each seed's weights. The rest is what training needs to go on.
    tensors: Mapping[str, Tensor]
    trained_on: TrainedOn = field(default_factory=TrainedOn)
    # The seed, counted from 0, whose weights act as the policy.
    best_run: int = 0
    # Which programs training draws from, and how far it has come. None for bare weights.
    training: Mapping[str, Any] | None = None
    track: str = DEFAULT_TRACK
    # Whether it has learned by imitation. The file's name for this is "cautious".
    imitated: bool = False

    def require_track(self, track: str, path: Path) -> None:
        if track != self.track:
            raise InputError(
                f"{path} was trained on the track {self.track}, and this is {track}. "
                f"Give --track={self.track}, or another checkpoint."
            )

    def part(self, prefix: str) -> dict[str, Tensor]:
        return {k.removeprefix(prefix): v for k, v in self.tensors.items() if k.startswith(prefix)}

    def agent(self) -> Agent:
        network = new_network(self.options, 0)
        weights = self.part(f"{self.best_run}.network.")
        check_shapes(weights, network.state_dict())
        if not all(tensor.isfinite().all() for tensor in weights.values()):
            raise InputError("some of its weights are not finite numbers.")
        network.load_state_dict(weights)
        return Agent(self.options, network)


def check_shapes(found: Mapping[str, Tensor], expected: Mapping[str, Tensor]) -> None:
    for name, tensor in expected.items():
        if name not in found:
            raise InputError(f"it has no tensor {name}.")
        if found[name].shape != tensor.shape:
            raise InputError(
                f"its tensor {name} has the shape {tuple(found[name].shape)}, "
                f"where its agent needs {tuple(tensor.shape)}."
            )
    if extra := sorted(set(found) - set(expected)):
        raise InputError(f"its tensor {extra[0]!r} is no part of its agent.")


def save(checkpoint: Checkpoint, path: Path) -> None:
    """Replaces the file in one step, so that it is always whole."""
    options = checkpoint.options
    description = {
        # A reader of version 1 knows one track, and would take another's passes for its own.
        "format_version": 1 if checkpoint.track == DEFAULT_TRACK else FORMAT_VERSION,
        "track": checkpoint.track,
        "agent": options.agent,
        "observation": options.observation,
        "options": options.in_use(),
        "best_run": checkpoint.best_run,
        "trained_on": vars(checkpoint.trained_on),
        "training": checkpoint.training,
        "cautious": checkpoint.imitated,
    }
    tensors = {name: t.detach().cpu().contiguous() for name, t in checkpoint.tensors.items()}
    content = safetensors.torch.save(tensors, {_METADATA_KEY: json.dumps(description)})
    try:
        replace_files({path: content})
    except OSError as error:
        raise PassboardError(f"Cannot write the checkpoint {path}: {error.strerror}.") from None


def load(path: Path) -> Checkpoint:
    """Reads one of our checkpoints, or a PPO state dict. Its weights are checked to fit."""
    try:
        if path.exists() and not (path.is_file() or path.is_dir()):
            raise InputError("it is not an ordinary file.")
        if path.stat().st_size > _LARGEST_FILE:
            raise InputError(f"it is over the limit of {_LARGEST_FILE // 2**30} GiB.")
        # Read once and whole, so that what is hashed is what is loaded, and so that no tensor
        # changes under us when the file is copied over.
        content = path.read_bytes()
        if content.startswith(b"version https://git-lfs"):
            raise InputError("it is a Git LFS pointer. Run `git lfs pull` to get the real file.")
        # A safetensors file begins with a length, which may be any bytes, and then with JSON.
        is_torch = content.startswith(_TORCH_MAGIC) and content[8:9] != b"{"
        checkpoint = _read_state_dict(content) if is_torch else _read_safetensors(content)
        checkpoint.agent()
    except OSError as error:
        raise InputError(f"Cannot read the checkpoint {path}: {error.strerror or error}.") from None
    except InputError as error:
        raise InputError(f"Cannot use the checkpoint {path}: {error}") from None
    return checkpoint


def _read_safetensors(content: bytes) -> Checkpoint:
    try:
        tensors = safetensors.torch.load(content)
    except (safetensors.SafetensorError, KeyError) as error:
        raise InputError(f"it is cut short, or is not a checkpoint at all ({error}).") from None
    header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
    metadata = header.get("__metadata__") or {}
    if _METADATA_KEY not in metadata:
        raise InputError("it is a safetensors file, but `passboard train` did not write it.")
    try:
        description = json.loads(metadata[_METADATA_KEY])
        if description["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"it has format version {description['format_version']}, and this passboard "
                f"reads up to {FORMAT_VERSION}. Upgrade passboard."
            )
        options = options_for(description["agent"], description["options"])
        if description["observation"] != options.observation:
            raise InputError(
                f"it names the observation {description['observation']!r}, "
                f"but {options.title} takes {options.observation!r}."
            )
        trained_on = description["trained_on"]
        return Checkpoint(
            options,
            tensors,
            TrainedOn(dict(trained_on["programs"]), trained_on["earlier"]),
            description["best_run"],
            description["training"],
            description.get("track", DEFAULT_TRACK),
            bool(description.get("cautious")),
        )
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"its description is damaged ({error!r}).") from None


def _read_state_dict(content: bytes) -> Checkpoint:
    published = hashlib.sha256(content).hexdigest() == _PUBLISHED_SHA256
    if not published and TorchVersion(torch.__version__) < _FIRST_SAFE_TORCH:
        raise InputError(
            f"it is a pickle, and PyTorch {torch.__version__} can be made to run code in one "
            f"(CVE-2026-24747). Upgrade with: pip install 'torch>={_FIRST_SAFE_TORCH}'. Until "
            "then only safetensors checkpoints and the published PPO weights are loaded."
        )
    try:
        with warnings.catch_warnings(action="ignore"):
            weights = torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)
    except Exception:  # PyTorch raises a dozen kinds for a damaged or hostile file.
        raise InputError(
            "it is cut short, or it holds more than weights. Pickled code is never loaded."
        ) from None
    first = weights.get("features.0.weight") if isinstance(weights, dict) else None
    if first is None or not all(isinstance(t, Tensor) and t.dim() for t in weights.values()):
        raise InputError(
            "it is a PyTorch file, but not the state dict of a PPO network "
            "(features.0, features.2, features.4, action_lin, v_lin)."
        )
    return Checkpoint(
        PpoOptions(hidden_size=len(first)),
        {f"0.network.{name}": tensor for name, tensor in weights.items()},
        TrainedOn(earlier="cbench" if published else "unknown"),
    )


def _canonical(uri: str) -> str:
    return uri.replace("://crc32-v1/", "://cbench-v1/")
