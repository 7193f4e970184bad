"""Keep an output directory consistent with one run.

A run writes to a staging directory, whose files are published together when the run succeeds.
Results that were computed from other data or settings move to ``earlier``.
"""

import errno
import json
import shutil
from collections.abc import Collection, Mapping
from contextlib import AbstractContextManager, ExitStack, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from beatnull.errors import InputError
from beatnull.execution.files import write_text

FORMAT_VERSION = 1
MANIFEST = "run.json"
_NO_LOCK_ERRNOS = (errno.ENOSYS, errno.ENOLCK, errno.ENOTSUP)
_STAGING = ".unfinished"
_REPLACED = ".replaced"
_PROVISIONAL = "provisional"
_PROVISIONAL_FILES = "report.html", "verdicts.csv"


def get_staging_directory(directory: Path) -> Path:
    """Return the directory that holds the results of an unfinished run."""
    return directory / _STAGING


def publish_provisional_files(directory: Path, report: str, verdicts: str) -> Path:
    """Write what an unfinished run knows, apart from any earlier results. Return the report."""
    paths = [directory / _PROVISIONAL / name for name in _PROVISIONAL_FILES]
    for path in paths:
        check_replaceable(path, path.parent)
    _write_manifest(paths[0].parent, {"complete": False}, list(_PROVISIONAL_FILES))
    for path, text in zip(paths, (report, verdicts), strict=True):
        write_text(path, text)
    return paths[0]


def remove_provisional_files(directory: Path) -> None:
    """Delete the files of `publish_provisional_files`, and no others."""
    if _read_manifest(directory := directory / _PROVISIONAL).get("files") == [*_PROVISIONAL_FILES]:
        with suppress(OSError):  # a file may be open in Excel, or the user may have added one
            for name in (*_PROVISIONAL_FILES, MANIFEST):
                (directory / name).unlink(missing_ok=True)
            directory.rmdir()


def lock_workspace(workspace: Path) -> AbstractContextManager[object]:
    """Hold an exclusive lock, which the operating system releases if the process is killed."""
    try:
        return FileLock(workspace.resolve() / ".beatnull.lock", is_singleton=True).acquire(
            timeout=0
        )
    except Timeout as error:
        raise InputError(
            f"{workspace}: another run is using this folder. Wait for it, or choose another."
        ) from error
    except (OSError, NotImplementedError) as error:
        if getattr(error, "errno", errno.ENOSYS) not in _NO_LOCK_ERRNOS:
            raise
        raise InputError(
            f"{workspace}: this file system has no locks, which the cache and MLflow need. "
            "Choose a folder on a local disk."
        ) from error


def check_replaceable(path: Path, directory: Path) -> None:
    """Raise `InputError` if a result at ``path`` would overwrite a file that no run wrote."""
    listed = {directory / name for name in _list_published_files(directory)}
    for target, is_result in (
        (path, path in listed),
        (directory / MANIFEST, _read_manifest(directory)),
    ):
        if target.is_file() and not is_result:
            raise InputError(
                f"{target}: a result would replace this file. Move it, or choose another folder."
            )


def remove_staging_directory(directory: Path) -> None:
    """Delete the staging directory. The finished work of its run remains in the cache."""
    shutil.rmtree(directory / _STAGING, ignore_errors=True)


def publish_results(
    directory: Path, metadata: Mapping[str, Any], valid: Collection[Path]
) -> list[Path]:
    """Publish the staged files, write the manifest, and return all files of the result.

    Earlier files stay if they, or their directory, are in ``valid`` and were not staged.
    """
    staging = directory / _STAGING
    new = sorted(
        path.relative_to(staging).as_posix() for path in staging.rglob("*") if path.is_file()
    )
    if not new:
        return []
    for subdirectory in filter(Path.is_dir, staging.iterdir()):
        (directory / subdirectory.name).mkdir(
            exist_ok=True
        )  # also if it is empty, as without any model
    previous = [name for name in _list_published_files(directory) if name not in new]
    kept = [
        name
        for name in previous
        if any(
            path in valid and not (staging / path.relative_to(directory)).exists()
            for path in {directory / name, (directory / name).parent}
        )
    ]
    # Existing files move first, so one that Windows holds open aborts before any is replaced.
    moves = [
        (directory / name, staging / _REPLACED / name)
        for name in new
        if (directory / name).is_file()
    ]
    moves += [
        (directory / name, directory / "earlier" / name) for name in previous if name not in kept
    ]
    moves += [(staging / name, directory / name) for name in new]
    with ExitStack() as undo:
        if (directory / MANIFEST).exists():
            undo.callback(
                write_text, directory / MANIFEST, (directory / MANIFEST).read_text("utf-8")
            )
        else:
            undo.callback((directory / MANIFEST).unlink, missing_ok=True)
        # The manifest names both sets first, so a kill among the moves leaves no file unlisted.
        _write_manifest(directory, {"complete": False}, [*new, *previous])
        for source, target in moves:
            _move_file(source, target)
            undo.callback(target.replace, source)
        _write_manifest(directory, metadata, [*new, *kept])
        undo.pop_all()
    remove_staging_directory(directory)
    return [directory / name for name in (*sorted([*new, *kept]), MANIFEST)]


def _move_file(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        source.replace(target)
    except PermissionError as error:
        raise InputError(
            f"{source}: it cannot be moved, and may be open in Excel or another program. Close it "
            "and run again; the earlier results are unchanged, and nothing will be recomputed."
        ) from error


def _read_manifest(directory: Path) -> dict[str, Any]:
    try:
        contents = json.loads((directory / MANIFEST).read_bytes())
        return {"files": list(contents["files"]), "format_version": contents["format_version"]}
    except OSError, ValueError, KeyError, TypeError:
        return {}


def _list_published_files(directory: Path) -> list[str]:
    """Return the manifest's files that exist and lie inside ``directory``."""
    paths = {
        name: (directory / name).resolve() for name in _read_manifest(directory).get("files", [])
    }
    return [
        name
        for name, path in paths.items()
        if path.is_file() and path.is_relative_to(directory.resolve())
    ]


def _write_manifest(directory: Path, metadata: Mapping[str, Any], files: list[str]) -> None:
    contents = {
        "format_version": FORMAT_VERSION,
        "complete": True,
        **metadata,
        "files": sorted(files),
    }
    write_text(directory / MANIFEST, json.dumps(contents, indent=2, default=repr) + "\n")
