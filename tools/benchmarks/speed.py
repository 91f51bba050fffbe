"""Makes large captures, runs wmk and its peer on each in turn, and prints the ratios against their targets."""

import argparse
import json
import shutil
import statistics
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import live
from inputs.store import Inputs
from timing import Command, Cost, floor_seconds, in_turn, output

HERE = Path(__file__).resolve().parent
TOOLS = Path(sys.executable).parent

# The work, wmk's figure, the peer's, the ratio, the target, and whether it is met.
Row = tuple[str, str, str, str, str, bool]


def against(work: str, ours: Cost, peer: Cost, speed: float, megabytes: float | None) -> Row:
    ratio = peer.seconds / ours.seconds
    target = f"{speed:g}x" + (f", under {megabytes:.0f} MB" if megabytes else "")
    return work, str(ours), str(peer), f"{ratio:.1f}x", target, ratio >= speed and ours.megabytes < (megabytes or 1e9)


def floor(path: Path, peer: Cost) -> Row:
    """No reader can be further ahead of the peer than this."""
    seconds = floor_seconds(path)
    return "Only reading that file, on all cores", f"{seconds:.3g} s", "", f"{peer.seconds / seconds:.1f}x", "", True


@dataclass
class Bench:
    wmk: Path
    inputs: Inputs

    def onnxruntime(self) -> Iterator[Row]:
        path = self.inputs.ort_profile()
        ours, peer = self.with_duckdb_on_ort_profile(path)
        yield against("ONNX Runtime profile, against DuckDB", ours, peer, 10, 90)
        yield floor(path, peer)
        ours, peer = self.with_duckdb_on_ort_profile(self.inputs.ort_profile_of_many_lengths())
        yield against("One of 500 sequence lengths, against DuckDB", ours, peer, 2, None)

    def with_duckdb_on_ort_profile(self, path: Path) -> list[Cost]:
        columns = "{cat: 'VARCHAR', name: 'VARCHAR', dur: 'BIGINT', args: 'STRUCT(op_name VARCHAR)'}"
        query = f"""SELECT args.op_name, count(*), sum(dur) FROM read_json('{path}', format='array', columns={columns})
            WHERE cat = 'Node' AND name LIKE '%_kernel_time' GROUP BY 1 ORDER BY 3 DESC LIMIT 10"""
        return in_turn([[self.wmk, "analyze", path], [duckdb(), "-c", query]], 15)

    def iree(self) -> Iterator[Row]:
        path = self.inputs.iree_bundle()
        ours, peer = in_turn([[self.wmk, "analyze", path, "--explain"], [native("iree-profile"), "explain", path]], 31)
        yield against("IREE bundle, against iree-profile explain", ours, peer, 2, peer.megabytes / 2)
        yield floor(path, peer)

    def csv(self) -> Iterator[Row]:
        path = self.inputs.ascend_tasks()
        query = f"""SELECT Name, count(*), sum("Duration(us)") FROM read_csv('{path}', nullstr='N/A')
            GROUP BY 1 ORDER BY 3 DESC LIMIT 10"""
        ours, peer = in_turn([[self.wmk, "analyze", path], [duckdb(), "-c", query]], 15)
        yield against("kernel_details.csv, against DuckDB", ours, peer, 2, 150)
        yield floor(path, peer)

    def pytorch(self) -> Iterator[Row]:
        folder = self.inputs.pytorch_trace()
        # A trace is one JSON object, which DuckDB has to hold whole.
        columns = "{traceEvents: 'STRUCT(cat VARCHAR, name VARCHAR, dur DOUBLE)[]'}"
        trace = f"read_json('{folder}/rank0.json', maximum_object_size=1000000000, columns={columns})"
        query = f"""SELECT e.name, count(*), sum(e.dur) FROM (SELECT unnest(traceEvents) AS e FROM {trace})
            WHERE e.cat = 'kernel' GROUP BY 1 ORDER BY 3 DESC LIMIT 10"""
        analyze: Command = [self.wmk, "analyze", folder]
        ours, peer = in_turn([analyze, [duckdb(), "-c", query]], 5)
        yield against("PyTorch trace, against DuckDB", ours, peer, 3, 200)
        # One round, since this peer takes minutes.
        ours, peer = in_turn([analyze, [sys.executable, HERE / "hta_breakdown.py", folder]], 1)
        yield against("PyTorch trace, against Holistic Trace Analysis", ours, peer, 10, 200)

    def cluster(self) -> Iterator[Row]:
        path, results = self.inputs.ascend_ranks(4, 3000), self.inputs.folder / "msprof"
        shutil.rmtree(results, ignore_errors=True)
        results.mkdir()
        msprof: Command = [TOOLS / "msprof-analyze", "cluster", "-d", path, "-o", results, "--force"]
        ours, peer = in_turn([[self.wmk, "analyze", path], msprof], 3)
        if not any(results.glob("*/cluster_step_trace_time.csv")):
            sys.exit("msprof-analyze wrote no step table, so its time is not that of the same work")
        yield against("4 Ascend ranks, against msprof-analyze cluster", ours, peer, 50, None)

    def ranks(self) -> Iterator[Row]:
        path = self.inputs.ascend_ranks(1000, 1000)
        limited: Command = ["sh", "-c", 'ulimit -n 128; exec "$0" "$@"', self.wmk, "analyze", path]
        [ours] = in_turn([limited], 3)
        yield "1,000 Ascend ranks, 128 open files", str(ours), "", "", "all read", "1,000 profiles" in output(limited)

    def live(self) -> Iterator[Row]:
        perf = live.perf(self.wmk, self.inputs)
        loop: Command = [sys.executable, HERE / "bare_loop.py", *self.inputs.minilm(), str(live.WARMUP), str(live.RUNS)]
        ours, bare = [], []
        for _ in range(live.LATENCY_PAIRS):
            ours.append(live.latency_seconds(perf) * 1e3)
            bare.append(float(output(loop)) / 1e6)
        change = statistics.median(a / b for a, b in zip(ours, bare, strict=True)) - 1
        figures = f"{statistics.median(ours):.2f} ms", f"{statistics.median(bare):.2f} ms", f"{change:+.1%}"
        yield "MiniLM's latency, against a bare loop", *figures, "within 3%", abs(change) <= 0.03

        own = statistics.median(live.own_seconds(perf) for _ in range(5))
        yield "wmk's own time around perf --profile", f"{own:.3f} s", "", "", "under 0.3 s", own < 0.3
        [listing] = in_turn([[self.wmk, "plugin", "list"]], 21)
        yield "wmk plugin list", f"{listing.seconds * 1000:.1f} ms", "", "", "under 50 ms", listing.seconds < 0.05

    def tenfold(self) -> Iterator[Row]:
        for name, paths in self.inputs.tenfold().items():
            small, large = in_turn([[self.wmk, "analyze", path] for path in paths], 3)
            reports = [json.loads(output([self.wmk, "analyze", path, "--format=json"])) for path in paths]
            few, many = (sum(track["events"] for track in it["profiles"][0]["tracks"]) for it in reports)
            growth, each = large.seconds / small.seconds, (large.megabytes - small.megabytes) * 1e6 / (many - few)
            ratio = f"{growth:.1f}x the time, {each:.0f} bytes an event"
            yield f"Ten times the {name}", str(large), str(small), ratio, "about 10x", growth <= 12


def native(name: str) -> Path:
    """A tool's own executable, without the start-up of the Python script that wraps it."""
    return min((path for path in (TOOLS.parent / "lib").rglob(name) if path.is_file()), key=lambda path: len(str(path)))


def duckdb() -> Path:
    return native("duckdb")


def main() -> None:
    cases = ["onnxruntime", "iree", "csv", "pytorch", "cluster", "ranks", "live", "tenfold"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--wmk", type=Path, required=True, help="a release build, with its plugins beside it")
    parser.add_argument("--folder", type=Path, required=True, help="for the inputs: 2 GB, or 12.5 GB with tenfold")
    parser.add_argument("--only", nargs="+", choices=cases, default=cases)
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    bench = Bench(arguments.wmk.resolve(), Inputs(arguments.folder.resolve()))
    print("| Work | wmk | Peer | Ratio | Target | Met |\n|---|---|---|---|---|---|")
    for case in arguments.only:
        for *cells, is_met in getattr(bench, case)():
            print(f"| {' | '.join(cells)} | {'yes' if is_met else 'NO'} |", flush=True)


if __name__ == "__main__":
    main()
