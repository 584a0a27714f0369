"""Builds a command's view of the file system in the current mount namespace."""

import os
import stat
from collections.abc import Iterable, Sequence
from contextlib import suppress

from workbench.workspace.sandbox.linux.launcher import syscalls
from workbench.workspace.sandbox.linux.launcher.monitor import FilesystemMonitor
from workbench.workspace.sandbox.linux.launcher.protocol import BindMount, Guard, Mask, Mount, OverlayMount, Pin

_DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty")
_DEVICE_SYMLINKS = {
    "/dev/fd": "/proc/self/fd",
    "/dev/stdin": "/proc/self/fd/0",
    "/dev/stdout": "/proc/self/fd/1",
    "/dev/stderr": "/proc/self/fd/2",
    "/dev/ptmx": "pts/ptmx",
}
_KERNEL_CONTROL_PATHS = ("/proc/sys", "/proc/sysrq-trigger", "/proc/irq", "/proc/bus")  # root needs no capability there
_MASK_SOURCE = "/dev/.mask"


def apply_mounts(mounts: Sequence[Mount]) -> None:
    """Attach `mounts` in order. Every source is opened first, since a mount may cover the source of another."""
    _attach_all([(mount.target, _open_mount(mount)) for mount in mounts])


def build_sandbox_filesystem(mounts: Sequence[Mount]) -> None:
    """Make everything read-only, replace `/dev` and `/proc`, and attach `mounts` on top."""
    syscalls.disable_propagation()
    detached_mounts = [
        ("/proc", syscalls.create_mount("proc")),
        ("/dev", syscalls.create_mount("tmpfs", mode="755")),
        ("/dev/pts", syscalls.create_mount("devpts", ptmxmode="666")),
        ("/dev/shm", syscalls.create_mount("tmpfs")),
        *((device, syscalls.clone_mount(device)) for device in _DEVICES),
        *((mount.target, _open_mount(mount)) for mount in mounts),
    ]
    syscalls.set_read_only(syscalls.AT_FDCWD, "/")
    _attach_all(detached_mounts)
    for path, target in _DEVICE_SYMLINKS.items():
        os.symlink(target, path)
    apply_guards(map(Pin, _KERNEL_CONTROL_PATHS), FilesystemMonitor())


def apply_guards(guards: Iterable[Guard], monitor: FilesystemMonitor) -> None:
    """Apply each guard whose target exists."""
    for guard in guards:
        with suppress(FileNotFoundError, NotADirectoryError):
            if isinstance(guard, Mask):
                _apply_mask(guard)
                if guard.content is not None and not guard.content.strip():
                    monitor.watch_mask(guard.target)
            else:
                _apply_pin(guard)


def _open_mount(mount: Mount) -> int:
    if isinstance(mount, BindMount):
        descriptor = syscalls.clone_mount(mount.source)
        if not mount.is_writable:
            syscalls.set_read_only(descriptor)
        return descriptor
    if isinstance(mount, OverlayMount):
        return _open_overlay(mount)
    return syscalls.create_mount("tmpfs", mode="755")


def _open_overlay(mount: OverlayMount) -> int:
    # Naming the layers by descriptor avoids the option's length limit and its escaping rules.
    directories = [mount.upper_directory, mount.work_directory, *mount.lower_directories]
    descriptors = [os.open(directory, os.O_PATH) for directory in directories]
    upper, work, *lowers = (f"/proc/self/fd/{descriptor}" for descriptor in descriptors)
    try:
        # Without `volatile`, unmounting syncs the whole file system that holds the upper directory.
        return syscalls.create_mount(
            "overlay", lowerdir=":".join(lowers), upperdir=upper, workdir=work, userxattr=None, volatile=None
        )
    except OSError as error:
        raise OSError(error.errno, error.strerror, f"mount an overlay on {mount.lower_directories[-1]}") from None
    finally:
        for descriptor in descriptors:
            os.close(descriptor)


def _attach_all(detached_mounts: Iterable[tuple[str, int]]) -> None:
    for target, descriptor in detached_mounts:
        if not os.path.lexists(target):
            os.makedirs(os.path.dirname(target), exist_ok=True)
            _create_entry(target, stat.S_ISDIR(os.fstat(descriptor).st_mode))
        syscalls.reject_symlinks(target)  # an earlier command may have put one in /tmp or the workspace
        syscalls.attach_mount(descriptor, target)


def _create_entry(path: str, is_directory: bool) -> None:
    if is_directory:
        os.mkdir(path)
    else:
        os.mknod(path, stat.S_IFREG | 0o600)


def _apply_pin(pin: Pin) -> None:
    descriptor = syscalls.clone_mount(pin.target)
    if pin.is_read_only:
        syscalls.set_read_only(descriptor)
    syscalls.attach_mount(descriptor, pin.target)


def _apply_mask(mask: Mask) -> None:
    original = os.lstat(mask.target)
    if stat.S_ISLNK(original.st_mode) or original.st_dev == os.stat("/dev").st_dev:
        return
    if stat.S_ISDIR(original.st_mode):
        _attach_read_only(_create_directory_mask(mask), mask.target)
        return
    _write_mask_file(_MASK_SOURCE, mask)
    try:
        _attach_read_only(syscalls.clone_mount(_MASK_SOURCE), mask.target)
    finally:
        os.unlink(_MASK_SOURCE)


def _attach_read_only(descriptor: int, target: str) -> None:
    syscalls.set_read_only(descriptor)
    syscalls.attach_mount(descriptor, target)


def _create_directory_mask(mask: Mask) -> int:
    descriptor = syscalls.create_mount("tmpfs", mode="0" if mask.content is None else "555")
    for child in mask.children:
        path = f"/proc/self/fd/{descriptor}{child.target.removeprefix(mask.target)}"
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with suppress(FileNotFoundError, NotADirectoryError):
            _write_mask_file(path, child)
    return descriptor


def _write_mask_file(path: str, mask: Mask) -> None:
    """Give `path` the mtime and executable bit of the target, and its size too if it is unreadable, for git's sake."""
    original = os.lstat(mask.target)
    with open(path, "xb") as file:
        file.write(mask.content or b"")
        file.truncate(original.st_size if mask.content is None else None)
    os.utime(path, ns=(original.st_atime_ns, original.st_mtime_ns))
    os.chmod(path, original.st_mode & (stat.S_IXUSR if mask.content is None else 0o777))
