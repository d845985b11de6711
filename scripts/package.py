"""Makes the Debian packages, the tarball, the wheel or the GPU kit from a finished build. `./dev` runs it."""

import argparse
import base64
import contextlib
import hashlib
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from collections.abc import Iterable
from pathlib import Path

from bundle import UBUNTU_22_04, Bundle, BundleError, expect_old_enough, read_elf
from notices import Conda, Debian, Origin, PythonHeaders, Work, notices, works_of
from scikit_build_core.build import prepare_metadata_for_build_wheel

ROOT = Path(__file__).resolve().parent.parent
NOTICES = "THIRD-PARTY-NOTICES.txt"
PROCESSORS = {"EM_X86_64": "x86_64", "EM_AARCH64": "aarch64"}
MODULES = Path("lib/hunch")  # HUNCH_MODULE_FOLDER
KIT_BYTES = 50_000_000
# What is compiled into conda-forge's libraries, and left out of its notice: whose it is, and where from.
MIT_IN_GGML = {
    "llamafile's sgemm": "https://github.com/Mozilla-Ocho/llamafile, Copyright 2024 Mozilla Foundation",
    "YaRN": "https://github.com/jquesnelle/yarn, Copyright (c) 2023 Jeffrey Quesnelle and Bowen Peng",
}
MIT_IN_LLAMA = {
    "cpp-httplib": "https://github.com/yhirose/cpp-httplib, Copyright (c) 2017 yhirose",
    "nlohmann's JSON": "https://github.com/nlohmann/json, Copyright (c) 2013-2025 Niels Lohmann",
}


class Build:
    """A build folder, and the system that its libraries come from."""

    def __init__(self, folder: Path, sysroot: Path = Path("/")) -> None:
        self.folder = folder.resolve()
        self.settings = dict(re.findall(r"^(\w+):\w+=(.*)$", (folder / "CMakeCache.txt").read_text(), re.MULTILINE))
        if (prefix := self.settings["CMAKE_INSTALL_PREFIX"]) not in ("/usr", "/usr/local"):
            raise BundleError(f"this build looks for modules in {prefix}; set CMAKE_INSTALL_PREFIX to /usr/local")
        self.processor = PROCESSORS[read_elf(folder / "hunch").machine]
        self.debian = Debian(sysroot)
        self.search = [sysroot / each / f"{self.processor}-linux-gnu" for each in ("usr/lib", "lib")]
        self.python = PythonHeaders(self.settings.get("Python_EXECUTABLE", sys.executable))
        self.origins: list[Origin] = [self.debian, self.python, Debian()]  # The last has a cross-compiler's headers.
        self.ggml = self._ggml_to_bundle()
        if self.ggml:
            self.origins.append(Conda(self.ggml))

    def _ggml_to_bundle(self) -> Path | None:
        """Only conda-forge's, which runs on any x86-64. A user's own is built for one machine."""
        library = self.settings.get("GGML_VULKAN_LIBRARY")
        prefix = Path(library).resolve().parents[1] if library else None
        return prefix if prefix and (prefix / "conda-meta").is_dir() else None

    def bundle(self, modules: Path) -> Bundle:
        return Bundle(modules / "libs", self.search, strip=self.settings["CMAKE_STRIP"])

    def headers(self, *parts: str) -> set[Path]:
        """Those of others that were compiled into these folders of the source."""
        log = subprocess.check_output(["ninja", "-C", self.folder, "-t", "deps"], text=True)
        objects = [each for each in log.split("\n\n") if each.startswith(parts)]
        if not objects:
            raise BundleError(f"{self.folder} does not record which headers were compiled")
        names = {line.strip() for each in objects for line in each.splitlines()[1:]}
        own = [self.folder, *(ROOT / each for each in ("src", "include", "python", "bench", "tests"))]
        files = {(self.folder / name).resolve() for name in names}
        return {file for file in files if not any(map(file.is_relative_to, own))}

    def write_notices(self, target: Path, bundle: Bundle, others: Iterable[Path]) -> None:
        libraries = [source for source, _ in bundle.libraries.values() if not source.is_relative_to(self.folder)]
        works = works_of([*libraries, *others], self.origins)
        if self.ggml:
            # Its Vulkan library is compiled from these headers, which conda-forge's notice leaves out.
            apache = self.debian.root / "usr/share/common-licenses/Apache-2.0"
            source = "https://github.com/KhronosGroup/Vulkan-Headers, copyright The Khronos Group Inc."
            works.add(Work("Vulkan-Headers", "as compiled into ggml", source, (apache,)))
            (ggml,) = works_of([(self.ggml / "lib/libggml.so").resolve()], self.origins)
            has_llama = any(name.startswith("libllama") for name in bundle.libraries)
            for name, source in (MIT_IN_GGML | (MIT_IN_LLAMA if has_llama else {})).items():
                terms = f"{source}. The MIT licence's text applies, with this copyright line."
                works.add(Work(name, "as compiled into llama.cpp's libraries", terms, ggml.licences))
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_text(notices(works))


def add_gpu(build: Build, bundle: Bundle, modules: Path) -> None:
    """src/backends/ggml/packaged_module.cc explains these files."""
    if build.ggml is None:
        return
    parts, folder = build.folder / "packaged", modules / "ggml"
    libraries = {file.name: file for file in build.ggml.glob("lib/libggml*.so.*")}
    no_blas = {name: parts / "hunch-no-blas.so" for name in libraries if name.startswith("libggml-blas.")}
    bundle.chosen = libraries | no_blas
    ggml = [name for name in read_elf(build.folder / "hunch-ggml.so").needed if name in libraries]
    bundle.add(parts / "hunch-gpu.so", modules / "hunch-gpu.so")
    bundle.add(build.folder / "hunch-ggml.so", folder / "backend.so", without=ggml)
    bundle.add(parts / "hunch-empty.so", folder / "bundled.so", also=ggml, beside=["backend.so"])
    bundle.add(parts / "hunch_packaged_probe", folder / "hunch-probe")
    for name in ("ggml.h", "ggml-alloc.h", "ggml-backend.h"):
        shutil.copyfile(build.ggml / "include" / name, folder / name)


def add_modules(build: Build, bundle: Bundle, modules: Path) -> list[Path]:
    """Adds all that goes into the modules' folder, and returns the files that the certificates came from."""
    bundle.add(build.folder / "hunch-grpc.so", modules / "hunch-grpc.so")
    add_gpu(build, bundle, modules)
    # From the package's own list, so never an authority that was added to this machine.
    listed = re.findall(r"/(usr/share/ca-certificates/mozilla/.+\.crt)", build.debian.query("-L", "ca-certificates"))
    certificates = [build.debian.root / name for name in sorted(listed)]
    (modules / "mozilla-certificates.pem").write_text("".join(file.read_text() for file in certificates))
    return certificates


def make_debs(build: Build, scratch: Path, output: Path, quick: bool) -> None:
    added = scratch / "added"
    options = ["-D", "CPACK_DEBIAN_COMPRESSION_TYPE=none"] if quick else []
    if build.ggml:
        bundle = build.bundle(added / MODULES)
        bundle.limits = None  # dpkg knows what they need
        add_gpu(build, bundle, added / MODULES)
        build.write_notices(added / "share/doc/hunch" / NOTICES, bundle, build.headers("src/"))
        options += ["-D", f"HUNCH_ADDED_FILES={added}"]
    subprocess.run(["cpack", "--config", build.folder / "CPackConfig.cmake", "-B", scratch, *options], check=True)
    for file in scratch.glob("*.deb"):
        shutil.move(file, output / file.name)


def write_tarball(tree: Path, archive: Path, quick: bool) -> None:
    def anonymous(entry: tarfile.TarInfo) -> tarfile.TarInfo:
        entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "root", "root"
        entry.mode = 0o755 if entry.mode & 0o100 else 0o644
        return entry

    with tarfile.open(archive, "w:gz", compresslevel=0 if quick else 6) as tar:
        tar.add(tree, tree.name, filter=anonymous)


def make_tarball(build: Build, scratch: Path, output: Path, quick: bool) -> None:
    tree = scratch / "hunch"
    install = ["cmake", "--install", str(build.folder), "--component", "program", "--prefix", str(tree)]
    subprocess.run(install, stdout=subprocess.DEVNULL, check=True)
    bundle = build.bundle(tree / MODULES)
    bundle.add(build.folder / "hunch", tree / "bin/hunch")
    certificates = add_modules(build, bundle, tree / MODULES)
    build.write_notices(tree / "share/doc/hunch" / NOTICES, bundle, [*certificates, *build.headers("src/")])
    write_tarball(tree, output / f"hunch-linux-{build.processor}.tar.gz", quick)


def add_egl(build: Build, folder: Path) -> list[Path]:
    """NVIDIA's Vulkan driver loads these by name, and containers often lack them. Returns where they came from."""
    folder.mkdir(parents=True)
    sources = []
    for name in ("libEGL.so.1", "libGLdispatch.so.0"):
        source = next(((each / name).resolve() for each in build.search if (each / name).is_file()), None)
        if source is None:
            raise BundleError(f"the GPU kit needs {name}; install libegl1")
        expect_old_enough(source, read_elf(source).versions, UBUNTU_22_04)
        shutil.copyfile(source, folder / name)
        sources.append(source)
    return sources


def make_kit(build: Build, scratch: Path, output: Path, quick: bool) -> None:
    """With gzip, since a bare machine may lack xz. bench/gpu_kit/ has its program."""
    if build.ggml is None:
        raise BundleError("the GPU kit needs conda-forge's ggml")
    tree, built = scratch / "hunch-gpu-kit", build.folder / "tests"
    bundle = build.bundle(tree / MODULES)
    add_gpu(build, bundle, tree / MODULES)
    bundle.chosen = {**bundle.chosen, **{file.name: file for file in build.ggml.glob("lib/libllama*.so.*")}}
    peer = build.ggml / "bin/llama-batched-bench"
    for program in (built / "gpu_kit", built / "conformance_tests", peer):
        bundle.add(program, tree / "bin" / program.name)
    shutil.copytree(built / "outlines", tree / "bin/outlines")
    (tree / "run").symlink_to("bin/gpu_kit")
    shutil.copy(ROOT / "LICENSE", tree)
    shutil.copy(ROOT / "docs/gpu.md", tree)
    compiled = build.headers("src/", "bench/CMakeFiles/gpu_kit.dir/", "tests/conformance/")
    egl = add_egl(build, tree / MODULES / "egl")
    build.write_notices(tree / NOTICES, bundle, [peer, *egl, *compiled])
    archive = output / f"hunch-gpu-kit-linux-{build.processor}.tar.gz"
    write_tarball(tree, archive, quick)
    if not quick and archive.stat().st_size >= KIT_BYTES:
        raise BundleError(f"{archive} has grown to {KIT_BYTES // 10**6} MB or more")


def make_wheel(build: Build, scratch: Path, output: Path, quick: bool) -> None:
    """With the files of pip's own build (python/CMakeLists.txt) in the same places."""
    package = scratch / "hunch"
    shutil.copytree(ROOT / "python/hunch", package, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(ROOT / "python/_hunch_command.py", scratch)
    python = "".join(build.python.facts["version"].split(".")[:2])
    native = build.folder / f"python/hunch/_native.cpython-{python}-{build.processor}-linux-gnu.so"
    bundle = build.bundle(package)
    bundle.add(native, package / native.name)
    bundle.add(build.folder / "hunch", package / "hunch")
    certificates = add_modules(build, bundle, package)

    with contextlib.chdir(ROOT):
        info = scratch / prepare_metadata_for_build_wheel(str(scratch))
    build.write_notices(info / "licenses" / NOTICES, bundle, [*certificates, *build.headers("src/", "python/")])
    tag = f"cp{python}-cp{python}-manylinux_{'_'.join(map(str, UBUNTU_22_04['GLIBC']))}_{build.processor}"
    (info / "WHEEL").write_text(f"Wheel-Version: 1.0\nGenerator: hunch\nRoot-Is-Purelib: false\nTag: {tag}\n")

    record = ""
    method = zipfile.ZIP_STORED if quick else zipfile.ZIP_DEFLATED
    with zipfile.ZipFile(output / f"{info.stem}-{tag}.whl", "w", method, strict_timestamps=False) as wheel:
        for file in sorted(filter(Path.is_file, scratch.rglob("*")), key=lambda file: (info in file.parents, file)):
            wheel.write(file, file.relative_to(scratch))
            digest = base64.urlsafe_b64encode(hashlib.sha256(file.read_bytes()).digest()).decode().rstrip("=")
            record += f"{file.relative_to(scratch)},sha256={digest},{file.stat().st_size}\n"
        wheel.writestr(f"{info.name}/RECORD", f"{record}{info.name}/RECORD,,\n")


MAKERS = {"deb": make_debs, "tarball": make_tarball, "wheel": make_wheel, "kit": make_kit}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--only", nargs="+", choices=MAKERS, default=["deb", "tarball", "wheel"])
    parser.add_argument("--sysroot", type=Path, default=Path("/"), help="of a cross-build, with dpkg's records")
    parser.add_argument("--quick", action="store_true", help="do not compress")
    arguments = parser.parse_args()
    arguments.output.mkdir(parents=True, exist_ok=True)
    try:
        build = Build(arguments.build, arguments.sysroot.resolve())
        if build.ggml is None:
            print("package: these packages get no ggml, since the build does not use conda-forge's", file=sys.stderr)
        for kind in arguments.only:
            with tempfile.TemporaryDirectory() as scratch:
                MAKERS[kind](build, Path(scratch), arguments.output, arguments.quick)
    except BundleError as error:
        sys.exit(f"package: {error}")


if __name__ == "__main__":
    main()
