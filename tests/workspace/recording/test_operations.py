"""Each way to change a file is recorded with its before and after state."""

import os
import shlex
import shutil
import stat
import subprocess
import sys

import pytest

from tests.workspace.recording.harness import DIRECTORY, NOT_COPIED, get_exact_changes, write_files

INITIAL_FILES = {"a": "A", "b": "B", "d/x": "X", "e/y": "Y"}
A_OVERWRITTEN = {"a": ("A", "new")}
X_OVERWRITTEN = {"d/x": ("X", "new")}


def build_python_command(code):
    prelude = "import ctypes, mmap, os, struct; libc = ctypes.CDLL(None, use_errno=True)\n"
    return shlex.join([sys.executable, "-ISBc", prelude + code])


CASES = {
    "read only": ("cat a d/x > /dev/null", {}),
    "overwrite": ("printf new > a", A_OVERWRITTEN),
    "repeated append": ("for i in 1 2 3; do printf $i >> a; done", {"a": ("A", "A123")}),
    "same content": ("printf A > a; touch b", {}),
    "create": ("mkdir n; printf new > n/f", {"n": (None, DIRECTORY), "n/f": (None, "new")}),
    "temporary file": ("printf new > t; rm t", {}),
    "remove": ("rm -r a d", {"a": ("A", None), "d/x": ("X", None), "d": (DIRECTORY, None)}),
    "remove and create": ("rm a; printf new > a", A_OVERWRITTEN),
    "replace by rename": ("sed -i s/A/new/ a", A_OVERWRITTEN),
    "rename": ("mv a b", {"a": ("A", None), "b": ("B", "A")}),
    "rename while open": ("exec 3> t; mv t a; printf new >&3", A_OVERWRITTEN),
    "rename directory and write": (
        "mv d n; printf new >> n/x",
        {"d": (DIRECTORY, None), "d/x": ("X", None), "n": (None, DIRECTORY), "n/x": (None, "Xnew")},
    ),
    "rename out of the root": ("mv d ../out; printf new > ../out/x", {"d": (DIRECTORY, None), "d/x": ("X", None)}),
    "rename into the root": (
        "mkdir ../in; printf new > ../in/f; mv ../in n",
        {"n": (None, DIRECTORY), "n/f": (None, "new")},
    ),
    "failed rename": ("mv -T d e 2> /dev/null; rmdir d 2> /dev/null", {}),
    "failed rename over a file": (
        build_python_command("libc.rename(b'd', b'a'); open('a', 'w').write('new')"),
        A_OVERWRITTEN,
    ),
    "exchange files": (
        build_python_command("libc.renameat2(-100, b'a', -100, b'b', 2)"),
        {"a": ("A", "B"), "b": ("B", "A")},
    ),
    "exchange directories": (
        build_python_command("libc.renameat2(-100, b'd', -100, b'e', 2)"),
        {"d/x": ("X", None), "d/y": (None, "Y"), "e/x": (None, "X"), "e/y": ("Y", None)},
    ),
    "dot components": ("cd e; printf new > ./../d//x", X_OVERWRITTEN),
    "dirfd": (
        build_python_command("os.write(os.open('x', os.O_WRONLY, dir_fd=os.open('d', os.O_PATH)), b'new')"),
        X_OVERWRITTEN,
    ),
    "symlink to a file": ("ln -s $PWD/a s; printf new > s", {"s": (None, "-> {root}/a"), **A_OVERWRITTEN}),
    "symlink from outside": ("ln -s root/d ../s; printf new > ../s/x", X_OVERWRITTEN),
    "symlink to outside": ("ln -s ../out s; printf new > s; rm s", {}),
    "symlink loop": ("ln -s s s; { printf new > s; } 2> /dev/null; rm s", {}),
    "/proc/self/fd": ("exec 3< a; printf new > /proc/self/fd/3", A_OVERWRITTEN),
    "/dev/fd": ("exec 3< d; printf new > /dev/fd/3/x", X_OVERWRITTEN),
    "hard link": ("ln a h; printf new > h", {"h": (None, "new"), **A_OVERWRITTEN}),
    "hard link from outside": ("ln a ../h; printf new > ../h", A_OVERWRITTEN),
    "write after unlink": ("exec 3>> a; rm a; printf new >&3", {"a": ("A", None)}),
    "truncate": (build_python_command("os.truncate('a', 0)"), {"a": ("A", "")}),
    "creat": (build_python_command("os.write(libc.creat(b'a', 0o644), b'new')"), A_OVERWRITTEN),
    "openat2": (
        build_python_command("os.write(libc.syscall(437, -100, b'a', struct.pack('3Q', 1, 0, 0), 24), b'new')"),
        A_OVERWRITTEN,
    ),
    "mmap after close": (
        build_python_command("f = os.open('a', 2); m = mmap.mmap(f, 1, trackfd=False); os.close(f); m[0] = 90"),
        {"a": ("A", "Z")},
    ),
    "O_TMPFILE": (
        build_python_command(
            "f = os.open('.', os.O_TMPFILE | 1); os.write(f, b'new')\n"
            "libc.linkat(-100, b'/proc/self/fd/%d' % f, -100, b'n', 0x400)"
        ),
        {"n": (None, "new")},
    ),
    "invalid pointer": (build_python_command("libc.unlink(None)"), {}),
    "non-UTF-8 name": (r"printf new > $'\xff\n'", {os.fsdecode(b"\xff\n"): (None, "new")}),
}


def build_sandbox_prefix(source, target, working_directory):
    """Return a prefix that runs a command in new namespaces, with `source` mounted at `target`."""
    prefix = ["unshare", "--map-root-user", "--mount", "--pid", "--fork", "--mount-proc"]
    if not shutil.which("unshare") or subprocess.run([*prefix, "true"], check=False).returncode:
        pytest.skip("user namespaces are unavailable")
    script = 'mount -n --bind "$1" "$2" && cd "$3" && shift 3 && exec "$@"'
    return [*prefix, "sh", "-c", script, "sh", source, target, working_directory]


@pytest.mark.parametrize("is_sandboxed", [False, True], ids=["plain", "sandboxed"])
@pytest.mark.parametrize(("script", "expected"), CASES.values(), ids=CASES)
def test_operation_is_recorded(start_command, root, script, expected, is_sandboxed):
    write_files(root, INITIAL_FILES)
    prefix = build_sandbox_prefix(root.parent, root.parent, root) if is_sandboxed else []
    segment = start_command(script, prefix=prefix).finish_command()
    expected = {path: (before, after and after.format(root=root)) for path, (before, after) in expected.items()}
    assert get_exact_changes(segment, root) == expected


def test_root_mounted_at_another_path_is_recorded_under_its_host_path(start_command, root, tmp_path):
    write_files(root, INITIAL_FILES)
    write_files(tmp_path, {"workspace/a": "original"})
    workspace = tmp_path / "workspace"
    script = f"ln -s {workspace}/a s; printf new > s; rm s {workspace}/b"
    prefix = build_sandbox_prefix(root, workspace, workspace)
    segment = start_command(script, prefix=prefix).finish_command()
    assert get_exact_changes(segment, root) == {**A_OVERWRITTEN, "b": ("B", None)}
    assert (workspace / "a").read_text() == "original"


def test_directory_mounted_over_the_root_is_not_recorded(start_command, root, tmp_path):
    write_files(root, INITIAL_FILES)
    write_files(tmp_path, {"copy/a": "copy"})
    prefix = build_sandbox_prefix(tmp_path / "copy", root, root)
    command = start_command("printf new > a", prefix=prefix, protected_patterns=["a"])
    assert get_exact_changes(command.finish_command(), root) == {}
    assert (tmp_path / "copy/a").read_text() == "new"


@pytest.mark.parametrize("script", ["chmod 700 a", build_python_command("os.fchmod(os.open('a', 0), 0o700)")])
def test_mode_change_is_recorded(start_command, root, script):
    write_files(root, INITIAL_FILES)
    (root / "a").chmod(0o640)
    [change] = start_command(script).finish_command().changes
    assert (stat.S_IMODE(change.before.mode), stat.S_IMODE(change.after.mode)) == (0o640, 0o700)


def test_file_over_max_after_bytes_keeps_its_previous_content(start_command, root):
    write_files(root, {"a": "previous"})
    segment = start_command("printf new >> a", max_after_bytes=4).finish_command()
    assert get_exact_changes(segment, root) == {"a": ("previous", NOT_COPIED)}
    assert segment.changes[0].after.mtime_ns == (root / "a").stat().st_mtime_ns


def test_io_uring_is_reported_as_absent(start_command):
    script = build_python_command("libc.syscall(425, 1, None); print(os.strerror(ctypes.get_errno()))")
    start_command(script).finish_command(expected_output="Function not implemented\n")


def test_concurrent_recordings_see_only_their_own_writes(start_command, root):
    commands = {name: start_command(f"printf new > {name}") for name in "abc"}
    for name, command in commands.items():
        assert get_exact_changes(command.finish_command(), root) == {name: (None, "new")}


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="the machine code is for x86")
def test_32_bit_call_is_reported_as_a_gap(start_command):
    # push rbx; mov eax, 5 (open); xor ebx, ebx; int 0x80; pop rbx; ret
    script = build_python_command(
        "m = mmap.mmap(-1, 16, prot=7); m.write(bytes.fromhex('53 b805000000 31db cd80 5b c3'))\n"
        "ctypes.CFUNCTYPE(None)(ctypes.addressof(ctypes.c_char.from_buffer(m)))()"
    )
    if subprocess.run(script, shell=True, capture_output=True, check=False).returncode:
        pytest.skip("the kernel has no 32-bit ABI")
    assert start_command(script).finish_command().gaps == ["a 32-bit program ran, and its writes are not recorded"]
