"""Starting Reel and its peers, and building the C++ programs among them."""

import contextlib
import hashlib
import importlib.metadata
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "reel-bench"
COMPILE = [os.environ.get("CXX", "c++"), "-std=c++20", "-O2"]
PEERS = ["torch", "tuned", "compiled", "graphs", "libtorch", "jax"]

# Without these, glibc hands large blocks back to the system, and every step pays for their page faults again.
# The threshold for mmap is limited to 32 MiB, so mmap is turned off as well.
KEEP_MEMORY = {"MALLOC_TRIM_THRESHOLD_": str(1 << 34), "MALLOC_MMAP_THRESHOLD_": str(1 << 25), "MALLOC_MMAP_MAX_": "0"}
PEER_SETTINGS = {
    "TORCHINDUCTOR_CACHE_DIR": str(CACHE / "inductor"),
    "JAX_COMPILATION_CACHE_DIR": str(CACHE / "jax"),
    "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",  # the others need the GPU's memory too
}


class Failure(Exception):
    """A contender could not do a row."""


def note(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def peak_bytes(status: str) -> float:
    """From the text of /proc/PID/status. A child's rusage would count the memory of the Python that forked it."""
    return 1024 * float(status.partition("VmHWM:")[2].split()[0])


def version(package: str) -> str:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        raise Failure(f"{package} is not installed for {sys.executable}") from None


def libtorch_flags() -> tuple[list[str], list[str]]:
    """For compiling and for linking against the torch wheel."""
    version("torch")
    torch = Path(str(importlib.metadata.distribution("torch").locate_file("torch")))
    headers = [f"-I{torch}/include", f"-I{torch}/include/torch/csrc/api/include"]
    return headers, [f"-L{torch}/lib", f"-Wl,-rpath,{torch}/lib", "-Wl,--no-as-needed", "-ltorch_cpu", "-lc10"]


def reel_flags(reel: Path) -> tuple[list[str], list[str]]:
    libraries = reel.resolve().parent.parent / "lib"
    headers = [f"-I{ROOT / part}/include" for part in ("core", "nn", "optim", "data")]
    return headers, [f"-L{libraries}", f"-Wl,-rpath,{libraries}", "-lreel_core", "-lfmt"]


def compile_source(source: Path, output: Path, flags: list[str]) -> None:
    done = subprocess.run([*COMPILE, source, "-o", output, *flags], capture_output=True, text=True, check=False)
    if done.returncode != 0:
        lines = [line for line in done.stderr.splitlines() if "error" in line]
        raise Failure(f"{source.name} does not build: {lines[0] if lines else done.stderr}")


def libtorch_program(source: Path) -> Path:
    """Built once for each text of the source and each release of PyTorch."""
    headers, libraries = libtorch_flags()
    key = hashlib.sha256(repr((source.read_text(), version("torch"), COMPILE, headers, libraries)).encode())
    program = CACHE / f"{source.stem}-{key.hexdigest()[:16]}"
    if not program.exists():
        note(f"building {source.name}, once")
        CACHE.mkdir(parents=True, exist_ok=True)
        unfinished = program.with_suffix(f".{os.getpid()}")
        compile_source(source, unfinished, headers + libraries)
        unfinished.rename(program)
    return program


class Contender:
    """A process that takes the orders of peers/worker.py."""

    def __init__(self, command: list[str], settings: dict[str, str], log: Path) -> None:
        self.log = log
        with log.open("w") as errors:
            self.process = subprocess.Popen(
                command,
                env=os.environ | settings,
                text=True,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
            )

    def ask(self, order: str) -> dict[str, Any]:
        assert self.process.stdin and self.process.stdout
        try:
            os.write(self.process.stdin.fileno(), f"{order}\n".encode())
            line = self.process.stdout.readline()
        except BrokenPipeError:
            line = ""
        if not line:
            last_words = self.log.read_text(errors="replace").strip().rpartition("\n")[2]
            raise Failure(f"it ended with status {self.process.wait()}: {last_words}")
        try:
            reply: dict[str, Any] = json.loads(line)
        except json.JSONDecodeError:
            self.stop()  # its later answers would be out of step
            raise Failure(f"it answered {line[:200]!r}") from None
        self.wait_until_idle()
        if "error" in reply:
            raise Failure(reply["error"].strip().partition("\n")[0])
        return reply

    def wait_until_idle(self) -> None:
        """OpenMP's threads spin for a while after their work, which would slow down whoever is next."""
        for _ in range(300):
            with contextlib.suppress(OSError):  # a thread has just ended
                threads = Path(f"/proc/{self.process.pid}/task").glob("*/stat")
                if not any(") R " in thread.read_text() for thread in threads):
                    return
            time.sleep(0.001)

    def stop(self) -> None:
        with self.process:  # closes the pipes and waits
            self.process.kill()


class Field:
    """The contenders, each started when it is first needed, and again after it has crashed."""

    def __init__(self, reel_command: list[str], device: str, threads: int, folder: Path) -> None:
        self.reel_command, self.device, self.threads, self.folder = reel_command, device, threads, folder
        self.running: dict[str, Contender] = {}
        self.unavailable: dict[str, Failure] = {}

    def command(self, name: str) -> list[str]:
        folder, threads = str(self.folder), str(self.threads)
        if name == "reel":
            return [*self.reel_command, "--device", self.device, "--threads", threads, "--serve", folder]
        if name == "libtorch":
            return [str(libtorch_program(HERE / "peers/libtorch_peer.cpp")), folder, threads]
        version("jax" if name == "jax" else "torch")
        script = HERE / "peers" / ("jax_peer.py" if name == "jax" else "torch_peer.py")
        return [sys.executable, "-B", str(script), folder, self.device, threads, name]

    def start(self, name: str, keep_memory: bool = True) -> Contender:
        if name in self.unavailable:
            raise self.unavailable[name]
        try:
            settings = {} if name == "reel" else PEER_SETTINGS | (KEEP_MEMORY if keep_memory else {})
            if self.device == "cpu":
                settings["OMP_PROC_BIND"] = "true"  # else threads that wake for a short turn may share one core
                settings["TORCHINDUCTOR_COMPILE_THREADS"] = "1"  # no pool of compilers starts beside the timings
            return Contender(self.command(name), settings, self.folder / f"{name}.log")
        except (Failure, OSError) as error:
            self.unavailable[name] = Failure(str(error))
            raise self.unavailable[name] from None

    def __getitem__(self, name: str) -> Contender:
        if name not in self.running or self.running[name].process.poll() is not None:
            self.running[name] = self.start(name)
        return self.running[name]

    def stop(self) -> None:
        while self.running:
            self.running.popitem()[1].stop()
