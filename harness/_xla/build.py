"""Compiles the adapter against the headers and libraries in the tensorflow-cpu wheel, once."""

import hashlib
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout
from rich.console import Console
from rich.text import Text

from hlocheck import hlo
from hlocheck._xla.wheel import LIBRARIES, find_wheel

_HERE = Path(__file__).parent
_SOURCES = (_HERE / "answers.cc", _HERE / "supervisor.cc")
# The definitions must be those that the wheel was built with, or classes would have another layout.
_FLAGS = ("-O1", "-w", "-std=c++17", "-DNDEBUG", "-D_GLIBCXX_USE_CXX11_ABI=1", "-DEIGEN_MAX_ALIGN_BYTES=64")
_INCLUDES = ("include", "include/external/highwayhash", "include/external/farmhash_archive/src")
_QUOTED_INCLUDE = re.compile(rb'^\s*#\s*include\s*"([^"\0]+)"', re.MULTILINE)
_SHOWN_ERROR_LINES = 25


def adapter(source: Path | None = None) -> Path:
    """The adapter's executable, in which the functions that `source` defines replace the wheel's."""
    if prebuilt := os.environ.get("HLOCHECK_XLA_ADAPTER"):
        if source is not None:
            raise hlo.HloError(
                "--xla-source cannot change the prebuilt adapter that HLOCHECK_XLA_ADAPTER names"
            )
        return Path(prebuilt).absolute()
    try:
        patch = None if source is None else _digest(_with_local_includes(source))
        return _Build(find_wheel(), _find_compiler()).executable(source, patch)
    except OSError as error:
        raise hlo.HloError(
            f"cannot build the XLA adapter: {error}\nHLOCHECK_CACHE names the folder to build in"
        ) from error


def cache_folder() -> Path:
    if chosen := os.environ.get("HLOCHECK_CACHE"):
        return Path(chosen).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "hlocheck"


class _Build:
    def __init__(self, wheel: Path, compiler: list[str]) -> None:
        self._wheel, self._compiler = wheel, compiler
        # Object files depend on the wheel's version alone, so all virtual environments share them.
        tools = [*compiler, *_FLAGS, _run([*compiler, "--version"], "run the C++ compiler")]
        wheel_identity = [str((wheel / library).stat().st_size) for library in LIBRARIES]
        sources = [path.read_bytes() for path in (*_SOURCES, _HERE / "adapter.h")]
        key = _digest([*(word.encode() for word in [*tools, *wheel_identity]), *sources])
        self._folder = cache_folder() / f"xla-{key}"

    def executable(self, source: Path | None, patch: str | None) -> Path:
        def link(output: Path) -> None:
            replacements = [] if source is None else [self._object(source, f"patch-{patch}.o")]
            objects = [self._object(path, f"{path.stem}.o") for path in _SOURCES]
            libraries = [self._wheel / library for library in LIBRARIES]
            search_path = ["-Xlinker", "-rpath", "-Xlinker", self._wheel]
            # The default linker takes six times as long to read the wheel's symbols.
            linker = ["-fuse-ld=gold"] if shutil.which("ld.gold") else []
            inputs = [*replacements, *objects, *libraries, *search_path, "-ldl"]
            command = [*self._compiler, *linker, *inputs, "-o", output]
            with _progress("Linking the XLA adapter"):
                _run(command, "link the XLA adapter")
            if source is not None:
                _report_replacements(source, replacements[0], output)

        return self._cached(f"adapter-{_digest([bytes(self._wheel)])}-{patch or 'stock'}", link)

    def _object(self, source: Path, name: str) -> Path:
        def compile_to(output: Path) -> None:
            includes = [f"-I{self._wheel / folder}" for folder in _INCLUDES]
            inputs = ["-x", "c++", "-c", source.absolute()]
            command = [*self._compiler, *_FLAGS, *includes, *inputs, "-o", output]
            with _progress(f"Compiling {source.name} against XLA's headers (once; up to a minute or two)"):
                _run(command, f"compile {source}")

        return self._cached(name, compile_to)

    def _cached(self, name: str, make: Callable[[Path], None]) -> Path:
        """A file appears under its name only when complete, so readers need no lock."""
        target = self._folder / name
        if not target.exists():
            self._folder.mkdir(parents=True, exist_ok=True)
            with _locked(self._folder / f"{name}.lock"):
                if not target.exists():
                    with tempfile.TemporaryDirectory(dir=self._folder) as scratch:
                        make(Path(scratch, name))
                        Path(scratch, name).replace(target)
        return target


def _find_compiler() -> list[str]:
    if chosen := os.environ.get("CXX", "").strip():
        try:
            candidates = [shlex.split(chosen)]
        except ValueError as error:
            raise hlo.HloError(f"cannot read CXX: {error}") from error
    else:
        candidates = [["c++"], ["g++"], ["clang++"]]
    for program, *arguments in candidates:
        if found := shutil.which(program):
            return [found, *arguments]
    problem = f"CXX is {chosen}, which was not found" if chosen else "none was found"
    raise hlo.HloError(
        f"the analysis xla needs a C++17 compiler, and {problem}\n"
        "install one with `sudo apt-get install g++` or `sudo dnf install gcc-c++`, or name yours in CXX"
    )


def _with_local_includes(source: Path) -> list[bytes]:
    """The text of a file and of what it includes from beside it: a change to any means a new build."""
    texts: dict[Path, bytes] = {}
    pending = [source]
    while pending:
        path = pending.pop().resolve()
        if path not in texts:
            try:
                texts[path] = path.read_bytes()
            except OSError as error:
                raise hlo.HloError(f"cannot read {path}: {error.strerror}") from error
            included = (path.parent / os.fsdecode(name) for name in _QUOTED_INCLUDE.findall(texts[path]))
            pending += filter(Path.is_file, included)
    return list(texts.values())


def _report_replacements(source: Path, compiled: Path, executable: Path) -> None:
    """The linker exports from an executable just those functions that its libraries also name."""
    replaced = sorted(_functions(compiled) & _functions(executable, "--dynamic"))
    if not replaced:
        raise hlo.HloError(
            f"{source} defines no function that the wheel's XLA exports, so it would change nothing\n"
            "give the namespace, class and parameter types exactly as XLA's header does"
        )
    names = list(dict.fromkeys(name.partition("(")[0] for name in replaced))
    more = f" and {len(names) - 3} more" if len(names) > 3 else ""
    print(f"{source} replaces {', '.join(names[:3])}{more}", file=sys.stderr)


def _functions(binary: Path, *flags: str) -> set[str]:
    listing = _run(["nm", "--defined-only", "--demangle", *flags, binary], "list symbols with nm")
    return set(re.findall(r"^\w+ T (.+)$", listing, re.MULTILINE))


def _run(command: Iterable[object], purpose: str) -> str:
    done = subprocess.run(
        list(map(str, command)), stdin=subprocess.DEVNULL, capture_output=True, errors="replace"
    )
    if done.returncode:
        lines = done.stderr.splitlines()
        first = next((number for number, line in enumerate(lines) if "error" in line), 0)
        shown = lines[max(0, first - 3) :][:_SHOWN_ERROR_LINES]
        raise hlo.HloError("\n".join([f"cannot {purpose} (exit status {done.returncode})", *shown]))
    return done.stdout


def _digest(parts: Iterable[bytes]) -> str:
    return hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in parts)).hexdigest()[:16]


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    lock = FileLock(path)
    try:
        lock.acquire(timeout=0)
    except Timeout:
        with _progress("Waiting for another process to build the XLA adapter"):
            lock.acquire()
    try:
        yield
    finally:
        lock.release()


@contextmanager
def _progress(activity: str) -> Iterator[None]:
    console, start = Console(stderr=True), time.monotonic()
    print(f"{activity} ...", file=sys.stderr, flush=True)
    with console.status(Text("working")):
        yield
    print(f"  done in {time.monotonic() - start:.0f} s", file=sys.stderr, flush=True)
