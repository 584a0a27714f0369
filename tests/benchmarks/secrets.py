"""Measures redaction: its cost on 100 MB of output, and what it matches in the repositories given as arguments."""

import subprocess
import sys
import time
from pathlib import Path

from tests.support.secrets import generate_token
from workbench.core.redaction import redact_secrets, register_value
from workbench.core.secret_formats import find_formatted_secrets
from workbench.system.command_output import OutputBuffer, OutputSanitizer, OutputThrottle

OUTPUT_BYTES = 100_000_000
CHUNK_BYTES = 65_536


def measure_cpu_time(function):
    start = time.process_time()
    function()
    return time.process_time() - start


def measure_output():
    for _ in range(200):
        register_value(generate_token(32), "benchmark")
    source = b"".join(path.read_bytes() for path in sorted(Path("workbench").rglob("*.py")))
    data = (source * (OUTPUT_BYTES // len(source) + 1))[:OUTPUT_BYTES]

    def receive_output():
        sanitizer, output, throttle = OutputSanitizer(), OutputBuffer(), OutputThrottle()
        for start in range(0, len(data), CHUNK_BYTES):
            text = sanitizer.sanitize_chunk(data[start : start + CHUNK_BYTES])
            output.write(text)
            throttle.write(text)
        return output, throttle

    print(f"receiving 100 MB from a command: {measure_cpu_time(receive_output):.2f} s")
    output, throttle = receive_output()
    excerpt_s = measure_cpu_time(lambda: (output.read_excerpt(), throttle.drain_text(final=True)))
    print(f"redacting the parts that are shown: {excerpt_s * 1000:.1f} ms")
    text = data.decode(errors="replace")
    print(f"redacting all of it: {measure_cpu_time(lambda: redact_secrets(text)):.2f} s")


def list_matches(repository):
    names = subprocess.check_output(["git", "ls-files", "-z"], cwd=repository, text=True).split("\0")[:-1]
    contents = {name: (repository / name).read_bytes() for name in names if (repository / name).is_file()}
    texts = {name: data.decode(errors="replace") for name, data in contents.items() if b"\0" not in data}
    matches = {
        (name, text[start:end], label)
        for name, text in texts.items()
        for start, end, label in find_formatted_secrets(text)
    }
    size_mb = sum(map(len, texts.values())) / 1e6
    print(f"{repository.name}: {len(texts):,} text files, {size_mb:.0f} MB, {len(matches)} matches")
    for name, value, label in sorted(matches):
        print(f"  {name}: {label}: {value[:40]}")


if __name__ == "__main__":
    measure_output()
    for argument in sys.argv[1:]:
        list_matches(Path(argument))
