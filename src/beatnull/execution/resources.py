"""The memory and CPU limits of this process, including those of cgroups and SLURM."""

import os
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil

from beatnull.errors import InputError

PROCESS_BYTES = 400_000_000  # of Python with the libraries and the compiled models
_MEBIBYTE = 2**20
_PROCESS_CGROUPS = Path("/proc/self/cgroup")
_CGROUPS = Path("/sys/fs/cgroup")


@cache
def get_memory_limit() -> int:
    """Return the bytes that this process and its workers may hold together."""
    return min(
        psutil.virtual_memory().total,
        *_read_cgroup_limits(),
        *_read_slurm_limits(),
        *_read_process_limits(),
    )


def get_free_memory() -> int:
    """Return the bytes that are left for workers, beside this process and other programs."""
    resident_bytes = psutil.Process().memory_info().rss
    return min(psutil.virtual_memory().available, get_memory_limit() - resident_bytes)


def require_memory(n_bytes: float, subject: str, remedy: str) -> None:
    """Raise `InputError` if ``n_bytes`` plus `PROCESS_BYTES` exceeds the memory limit."""
    if (needed := n_bytes + PROCESS_BYTES) > (limit := get_memory_limit()):
        raise InputError(
            f"{subject} would take about {needed / 1e9:.1f} GB of memory, and this run may use "
            f"{limit / 1e9:.1f} GB. {remedy}, or ask for more memory."
        )


def limit_cpu_count(usable: int) -> int:
    """Limit ``usable`` to the CPUs of the SLURM task, which not every cluster enforces."""
    allocated = _read_slurm_integer("CPUS_PER_TASK") or _read_slurm_integer("CPUS_ON_NODE")
    return min(usable, allocated or usable)


def _read_cgroup_limits() -> list[int]:
    """Read the limit of this process's cgroup and of its ancestors."""
    files = []
    with suppress(OSError):
        for line in _PROCESS_CGROUPS.read_text("utf-8").splitlines():
            _, controllers, group = line.split(":", 2)
            is_version_1 = "memory" in controllers.split(",")
            root = _CGROUPS / "memory" if is_version_1 else _CGROUPS
            name = "memory.limit_in_bytes" if is_version_1 else "memory.max"
            cgroup = Path(group.lstrip("/"))
            files += [root / directory / name for directory in (cgroup, *cgroup.parents)]
    texts = [file.read_text("utf-8").strip() for file in files if os.access(file, os.R_OK)]
    return [int(text) for text in texts if text.isdigit()]


def _read_slurm_limits() -> list[int]:
    """Read the job's memory on this node, where ``--mem-per-cpu`` counts every allocated CPU."""
    cpu_count = _read_slurm_integer("CPUS_ON_NODE") or _read_slurm_integer("CPUS_PER_TASK") or 1
    sizes = _read_slurm_integer("MEM_PER_NODE"), _read_slurm_integer("MEM_PER_CPU") * cpu_count
    return [size * _MEBIBYTE for size in sizes if size]  # 0 requests the whole node


def _read_slurm_integer(name: str) -> int:
    text = os.environ.get(f"SLURM_{name}", "")
    return int(text) if text.isdigit() else 0


def _read_process_limits() -> list[int]:
    """Read ``ulimit -v``, where the system has it."""
    limit = psutil.Process().rlimit(psutil.RLIMIT_AS)[0] if hasattr(psutil, "RLIMIT_AS") else -1
    return [limit] if limit > 0 else []
