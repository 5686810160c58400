"""One measurement of one library."""

import json
import os
import shutil
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

MIB = 1 << 20
FIGURES = {"rate": "msgs_per_s", "bandwidth": "mb_per_s", "idle": "cpu_percent"}
UCX_PORT = "13901"


@dataclass(frozen=True)
class Work:
    test: str
    size: int = 8
    ranks: int = 2
    tcp: bool = False

    @property
    def more_is_better(self) -> bool:
        return self.test in ("rate", "bandwidth")


def output_of(command: list[str], variables: dict[str, str] | None = None) -> str:
    ended = subprocess.run(["timeout", "--kill-after=5", "120", *command], env=os.environ | (variables or {}),
                           stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
    if ended.returncode != 0:
        raise SystemExit(f"{' '.join(command)} ended with status {ended.returncode}:\n{ended.stderr}")
    return ended.stdout


def figure_from(work: Work, command: list[str], variables: dict[str, str] | None = None) -> float:
    began = time.monotonic()
    text = output_of(command, variables)
    if work.test == "start":
        return 1e3 * (time.monotonic() - began)
    return float(json.loads(text.splitlines()[-1])[FIGURES.get(work.test, "latency_us")])


class LogJob:
    """Each run gives its seconds from start to end, and must write the same rows."""

    def __init__(self, build: Path, folder: Path, lines: int) -> None:
        self.build, self.log, self.output, self.state = build, f"{folder}/log", folder / "rows", folder / "state"
        self.rows_by_copies: dict[int, str] = {}
        output_of([f"{build}/peers/peer-logs", "make", str(lines), self.log])
        os.sync()
        self.peer("loop")

    def seconds_of(self, command: list[str], copies: int = 1) -> float:
        self.output.unlink(missing_ok=True)
        began = time.monotonic()
        output_of(command)
        took = time.monotonic() - began
        rows = self.output.read_text()
        if rows != self.rows_by_copies.setdefault(copies, rows):
            raise SystemExit(f"{' '.join(command)} wrote other rows")
        return took

    def peer(self, kind: str) -> float:
        return self.seconds_of([f"{self.build}/peers/peer-logs", kind, self.log, str(self.output)])

    def libcomm(self, ranks: int, checkpoint_every: str = "0s", has_state: bool = False, copies: int = 1) -> float:
        shutil.rmtree(self.state, ignore_errors=True)
        return self.seconds_of([f"{self.build}/bin/comm-run", "-n", str(ranks), f"{self.build}/bin/comm-logstats",
                                "--checkpoint-every", checkpoint_every, "--output", str(self.output),
                                *(["--state", str(self.state)] if has_state else []), *[self.log] * copies], copies)


class Runners:
    def __init__(self, build: Path) -> None:
        self.build = build

    def bench_command(self, work: Work, api: str) -> list[str]:
        return [f"{self.build}/bin/comm-run", "-n", str(work.ranks), f"{self.build}/bin/comm-bench", work.test,
                "--api", api, "--bytes", str(work.size), "--json"]

    def libcomm(self, work: Work, api: str) -> float:
        # The peers do not encrypt.
        variables = {"COMM_TRANSPORTS": "tcp", "COMM_ENCRYPTION": "off"} if work.tcp else {}
        return figure_from(work, self.bench_command(work, api), variables)

    def survey(self, work: Work) -> dict[str, float]:
        figures: dict[str, float] = json.loads(output_of(self.bench_command(work, "worker")))
        return figures

    def open_mpi(self, work: Work) -> float:
        variables = {"OMPI_MCA_pml": "ob1", "OMPI_MCA_btl": "self,tcp" if work.tcp else "self,vader",
                     "OMPI_MCA_btl_tcp_if_include": "lo"}
        binding = "core" if work.ranks <= len(os.sched_getaffinity(0)) else "none"
        return figure_from(work, ["mpirun.openmpi", "--allow-run-as-root", "--oversubscribe", "--bind-to", binding,
                                  "-n", str(work.ranks), f"{self.build}/peers/peer-mpi", work.test, str(work.size)],
                           variables)

    def middleman(self, work: Work) -> float:
        return figure_from(work, [f"{self.build}/peers/peer-middleman", work.test, str(work.size)])

    @staticmethod
    def ucx(work: Work) -> float:
        variables = {"UCX_TLS": "tcp" if work.tcp else "sm,self", "UCX_NET_DEVICES": "lo", "UCX_LOG_LEVEL": "error"}
        cpus = sorted(os.sched_getaffinity(0))
        count = min(max(400 * MIB // work.size, 32), 20_000 if work.tcp else 500_000)
        with subprocess.Popen(["ucx_perftest", "-p", UCX_PORT, "-c", str(cpus[:2][-1])], env=os.environ | variables,
                              stdout=subprocess.DEVNULL) as server:
            try:
                while server.poll() is None and not output_of(["ss", "-Hltn", f"sport = :{UCX_PORT}"]):
                    time.sleep(0.01)
                text = output_of(["ucx_perftest", "127.0.0.1", "-p", UCX_PORT, "-c", str(cpus[0]), "-f", "-t",
                                  "tag_lat" if work.test == "latency" else "tag_bw", "-s", str(work.size),
                                  "-n", str(count), "-w", str(count // 10)], variables)
            finally:
                server.kill()
        # The last line has the iterations, then the median, the last and the overall time of one.
        microseconds = float(text.splitlines()[-1].split()[3])
        return {"latency": microseconds, "rate": 1e6 / microseconds}.get(work.test, work.size / microseconds)
