"""How many processors the system lets this process use."""

import math
import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path, PurePosixPath


def visible() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def quota(memberships: str = "/proc/self/cgroup", mount: str = "/sys/fs/cgroup") -> int | None:
    """A container's CPU quota, rounded up to whole processors. None where there is none."""
    shares = [_share(folder) for folder in _groups(Path(memberships), Path(mount))]
    return min((math.ceil(share) for share in shares if share), default=None)


def _groups(memberships: Path, mount: Path) -> Iterator[Path]:
    """The folders of the process's control groups and of all above them, since a parent's quota binds too.

    Inside a container the top folder is the container's own group, and the others may not exist.
    """
    for line in _read(memberships).splitlines():
        _, controllers, group = line.split(":", 2)
        # Version 2 names no controller. Version 1 mounts a tree for each.
        if not controllers or "cpu" in controllers.split(","):
            top = mount / "cpu" if controllers else mount
            relative = PurePosixPath(group.lstrip("/"))
            yield from (top / each for each in (relative, *relative.parents))


def _share(group: Path) -> float | None:
    """Version 2 writes "max" for no quota, and version 1 writes -1."""
    words = _read(group / "cpu.max").split()
    words = words or [_read(group / name).strip() for name in ("cpu.cfs_quota_us", "cpu.cfs_period_us")]
    if len(words) != 2 or not all(word.isdigit() for word in words):
        return None
    return int(words[0]) / int(words[1])


def _read(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""
