"""Checks the rules of docs/architecture.md that a compiler does not: check_structure.py BUILD_FOLDER"""

import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).parent.parent

# What each folder may include, beside itself, base/ and the public headers.
MAY_INCLUDE: dict[str, set[str]] = {
    "base": set(),
    "gguf": set(),
    "sampling": set(),
    "grammar": set(),
    "image": set(),
    "text": {"gguf", "grammar"},
    "hub": {"gguf"},
    "graph": {"gguf"},
    "models": {"gguf", "graph"},
    "backends": {"gguf", "graph"},
    "speculate": {"graph", "sampling"},
    "distributed": {"graph", "backends"},
    "engine": {"graph", "sampling", "speculate", "distributed"},
}
CORE = set(MAY_INCLUDE)
MAY_INCLUDE |= {
    "runtime": CORE,
    "api": CORE | {"runtime"},
    "teach": CORE | {"runtime"},
    "bench": CORE | {"runtime"},
    "server": set(),
    "cli": {"server", "bench"},
}

SYSTEM_HEADERS = (
    r"<((sys|arpa|net|netinet)/\w+|unistd|fcntl|poll|pwd|spawn|strings|dlfcn|dirent|netdb|ifaddrs|pthread|termios"
    r"|iconv|malloc|histedit|windows|winsock2|ws2tcpip|io)\.h>|<csignal>"
)

# The second's files bind shared libraries and try a driver in a child process, for the Linux packages alone.
SYSTEM_CALLERS = ("src/base/os/", "src/backends/ggml/packaged_")
# The second sets the rounding mode, as a C library would.
INTRINSICS_USERS = ("src/backends/cpu/kernels/", "src/base/os/windows/float_mode.cc")

# Text that only some folders may hold.
CONFINED = [
    (r"intrin\.h|arm_neon\.h|\b_mm\d*_|__builtin_ia32", "intrinsics", INTRINSICS_USERS),
    (r'"/?(proc|sys)/|\bsched_|getauxval|O_TMPFILE|MADV_', "Linux's own calls", ("src/base/os/posix/",)),
    (SYSTEM_HEADERS + r"|\b_WIN32\b|__MINGW|__linux__|__APPLE__", "the system's calls", SYSTEM_CALLERS),
    (r"<ggml", "ggml", ("src/backends/ggml/",)),
    (r"<(png|jpeglib|gif_lib)\.h|<webp/", "the libraries of image formats", ("src/image/",)),
    (r"<grpc", "gRPC", ("src/distributed/grpc/network.cc",)),
    (r"\b(get|set|unset)env\b", "the C library's environment", ("src/base/os/",)),
    (r"\bos::(set_)?variable\(", "the environment", ("src/cli/",)),
    (r'"([^"\n]* )?(--[a-z]{2}|-(m|md|ngl)\b)', "a flag in a message", ("src/cli/", "src/server/")),
    (r"std::(exp|log|pow|sin|cos|tanh)\w*\(", "libm's transcendental functions", ("src/speculate/", "src/text/jinja/")),
]


def source_faults() -> Iterator[str]:
    for path in sorted([*ROOT.glob("src/**/*"), *ROOT.glob("include/**/*")]):
        if path.suffix not in (".h", ".cc"):
            continue
        name = path.relative_to(ROOT)
        folder = name.parts[1]
        allowed = {"hunch"} if folder == "hunch" else {"hunch", "base", folder} | MAY_INCLUDE[folder]
        text = path.read_text()
        for included in re.findall(r'#include "([^"]+)"', text):
            if included.split("/")[0] not in allowed:
                yield f"{name}: {folder} may not include {included}"
        for pattern, what, folders in CONFINED:
            if re.search(pattern, text) and not str(name).startswith(folders):
                yield f"{name}: only {' and '.join(folders)} may use {what}"


def binding_faults() -> Iterator[str]:
    for path in sorted(ROOT.glob("python/native/*")):
        for included in re.findall(r'#include "([^"]+/[^"]+)"', path.read_text()):
            if not included.startswith("hunch/"):
                yield f"{path.relative_to(ROOT)}: the bindings may include only the public API, not {included}"


def kernel_faults(build: Path) -> Iterator[str]:
    """The linker keeps one copy of a shared inline function, which must never be one built for a newer CPU."""
    for path in build.glob("src/backends/**/kernels/*/*.o"):
        if path.parent.name == "portable":
            continue
        symbols = subprocess.run(["nm", "-C", "--defined-only", path], capture_output=True, text=True, check=True)
        for line in symbols.stdout.splitlines():
            _, kind, symbol = line.split(maxsplit=2)
            if kind == "W" and f"::{path.parent.name}::" not in symbol:
                yield f"{path}: {symbol} could be shared with code for other CPUs"


if __name__ == "__main__":
    sys.exit("\n".join([*source_faults(), *binding_faults(), *kernel_faults(Path(sys.argv[1]))]) or None)
