"""Run folders: versioned JSON beside safetensors, written whole or not at all. Nothing is pickled."""

import hashlib
import json
import logging
import os
import secrets
import shutil
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from roadcast.core.arrays import Arrays
from roadcast.core.errors import InputError
from roadcast.io.drafts import CLOSE_IT, draft_of, is_held_open, move
from roadcast.io.migration import upgraded

FORMAT = 2
MANIFEST = "run.json"
TENSORS = "model.safetensors"
REPORT = "report.html"
log = logging.getLogger(__name__)


def versions() -> dict[str, str]:
    """Of the packages that a result depends on."""
    return {name: metadata.version(name) for name in ("roadcast", "torch", "numpy", "pandas", "scipy")}


def checkpoint_path(folder: Path) -> Path:
    """Beside the run folder, which does not exist until the run is whole."""
    folder = folder.resolve()
    return folder.with_name(f"{folder.name}.checkpoint")


def lock_path(folder: Path) -> Path:
    return checkpoint_path(folder).with_suffix(".training-lock")


def check_destination(folder: Path, overwrite: bool) -> None:
    """Refuse a place where a run would destroy something, or cannot be written. Call it before long work."""
    if (folder / MANIFEST).is_file():
        if not overwrite:
            raise InputError(f"{folder} already holds a run.", "Choose another --out, or add --overwrite.")
    elif folder.is_file() or (folder.is_dir() and any(folder.iterdir())):
        raise InputError(f"{folder} exists and is not a run, so it is left alone.", "Choose a new folder for --out.")
    if folder.resolve() == Path.cwd() or os.path.ismount(folder.resolve()):
        raise InputError(f"A run cannot replace {folder}, the current folder or a mount point.", "Name one inside it.")
    parent = next(parent for parent in folder.resolve().parents if parent.exists())
    if not parent.is_dir() or not os.access(parent, os.W_OK):
        raise InputError(f"Cannot create {folder}: {parent} is not a writable folder.", "Choose another --out.")


def write_folder(
    folder: Path, kind: str, record: Mapping[str, Any], arrays: Arrays, report: Callable[[], str], overwrite: bool
) -> None:
    """Write a run of this `kind`, and then its `report`. Other files in a run that is overwritten are kept."""
    check_destination(folder, overwrite)
    folder = folder.resolve()
    token = secrets.token_hex(4)
    draft, old = (folder.with_name(f"{folder.name}.{state}-{token}") for state in ("draft", "old"))
    try:
        draft.mkdir(parents=True)
        _write_files(draft, {"format": FORMAT, "kind": kind}, record, arrays)
        _put_in_place(draft, folder, old)
    except (OSError, SafetensorError) as error:
        remedy = CLOSE_IT if is_held_open(error) else "Make room"
        raise InputError(
            f"Cannot write the run {folder}: {getattr(error, 'strerror', error)}.",
            hint=f"{remedy}, and repeat the command with --resume to keep the training that was done.",
        ) from None
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    if old.exists():
        for path in old.iterdir():
            if path.name != REPORT and not (folder / path.name).exists():
                path.rename(folder / path.name)
        shutil.rmtree(old, ignore_errors=True)
    try:
        with draft_of(folder / REPORT) as page:
            page.write_text(report(), encoding="utf-8")
    except Exception as error:  # Whatever stops the drawing, the model is safe by now.
        log.warning("The run is saved, but its report could not be written: %s", error)


def _put_in_place(draft: Path, folder: Path, old: Path) -> None:
    """What the draft replaces goes to `old`. If a move fails, those before it are taken back."""
    moves = [(draft, folder)]
    with ExitStack() as undo:
        try:
            if folder.exists():
                folder.rename(old)
                undo.callback(move, old, folder)
        except OSError as error:
            if not is_held_open(error):
                raise
            # Some file in the folder is open, so only the run's own are exchanged, with the manifest absent meanwhile.
            old.mkdir()
            undo.callback(old.rmdir)
            moves = [(folder / name, old / name) for name in (MANIFEST, TENSORS) if (folder / name).exists()]
            moves += [(draft / name, folder / name) for name in (TENSORS, MANIFEST)]
        for source, target in moves:
            move(source, target)
            undo.callback(move, target, source)
        undo.pop_all()
    with suppress(OSError):  # It would describe the earlier run.
        (folder / REPORT).unlink()


def _write_files(folder: Path, heading: Mapping[str, Any], record: Mapping[str, Any], arrays: Arrays) -> None:
    """The arrays go straight to the file, as a large network's take gigabytes."""
    save_file({name: np.asarray(array, order="C") for name, array in arrays.items()}, folder / TENSORS)
    manifest = {**heading, "tensors_sha256": _digest(folder / TENSORS), **record}
    (folder / MANIFEST).write_bytes(json.dumps(manifest, indent=1, ensure_ascii=False, allow_nan=False).encode())
    shutil.copymode(folder / MANIFEST, folder / TENSORS)  # Safetensors may let only its owner read a file.
    for name in (TENSORS, MANIFEST):
        with (folder / name).open("r+b") as file:
            os.fsync(file.fileno())


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def read_folder(folder: Path, kind: str) -> tuple[dict[str, Any], Arrays]:
    """The record and arrays of a run of this `kind`. If it is replaced while it is read, the new one is read."""
    while True:
        before = _identity(folder)
        try:
            content = _read_once(folder, kind)
        except (InputError, FileNotFoundError):
            if _identity(folder) == before:
                raise
        else:
            if _identity(folder) == before:
                return content


def _identity(folder: Path) -> tuple[int, int] | None:
    with suppress(OSError):
        manifest = (folder / MANIFEST).stat()
        return manifest.st_ino, manifest.st_mtime_ns
    return None


def _read_once(folder: Path, kind: str) -> tuple[dict[str, Any], Arrays]:
    if not (folder / MANIFEST).is_file():
        unfinished = folder.name and checkpoint_path(folder).exists()
        raise InputError(
            f"{folder} is not a run folder: it has no {MANIFEST}.",
            hint="Finish its training with --resume." if unfinished else "Give the folder that training wrote (--out).",
        )
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        version, its_kind, digest = int(manifest.pop("format")), manifest.pop("kind"), manifest.pop("tensors_sha256")
    except (ValueError, KeyError, TypeError, AttributeError, OverflowError):
        raise damaged(folder, f"{MANIFEST} cannot be read") from None
    if version < 1:
        raise damaged(folder, f"there is no format {version}")
    if version > FORMAT:
        raise InputError(
            f"{folder} has format {version}, from a newer roadcast; this one reads up to {FORMAT}.", "Upgrade roadcast."
        )
    if its_kind != kind:
        raise InputError(f"{folder} holds a run of kind '{its_kind}', not '{kind}'.", "Give another run folder.")
    if not (folder / TENSORS).is_file():
        raise damaged(folder, f"{TENSORS} is missing")
    if _digest(folder / TENSORS) != digest:
        raise damaged(folder, f"{TENSORS} is not the file that was saved")
    try:
        return upgraded(version, kind, manifest, load_file(folder / TENSORS))
    except (KeyError, IndexError, TypeError, AttributeError, ValueError):
        raise damaged(folder, f"it lacks parts of format {version}") from None


def damaged(folder: Path, cause: str) -> InputError:
    return InputError(f"The run {folder} is damaged: {cause}.", "Copy the whole folder again, or train anew.")


def with_prefix(prefix: str, arrays: Arrays) -> Arrays:
    return {f"{prefix}/{name}": array for name, array in arrays.items()}


def under_prefix(prefix: str, arrays: Arrays) -> Arrays:
    return {name.removeprefix(f"{prefix}/"): array for name, array in arrays.items() if name.startswith(f"{prefix}/")}
