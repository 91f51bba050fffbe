"""Records the CPU samples with torch.profiler, and writes their answers from PyTorch's own summary."""

import json
import os
import re
import tempfile
from pathlib import Path
from typing import Any

import torch
from torch import distributed, multiprocessing, nn, profiler

HERE = Path(__file__).resolve().parent
STEPS = 2


class Block(nn.Module):  # type: ignore[misc]
    def __init__(self, hidden: int) -> None:
        super().__init__()
        self.up, self.down = nn.Linear(128, hidden), nn.Linear(hidden, 128)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.down(self.up(x).relu())


def save(session: profiler.profile, path: Path) -> None:
    """Writes the trace as PyTorch does, less this machine's name and folders."""
    path.parent.mkdir(exist_ok=True)
    session.export_chrome_trace(str(path))
    text = re.sub(r'("(?:traceName|host_name)": ?)"[^"]*"', r'\1"sample"', path.read_text())
    path.write_text(re.sub(r'"/[^"]*/([^"/]+\.py\()', r'"\1', text))


def answer(session: profiler.profile) -> dict[str, Any]:
    operators = [row for row in session.key_averages() if row.key.startswith("aten::")]
    return {
        "runs": STEPS,
        "time_ns": round(sum(row.self_cpu_time_total for row in operators) * 1000),
        "top_operator": max(operators, key=lambda row: row.self_cpu_time_total).key,
    }


def record_blocks() -> dict[str, Any]:
    """Two blocks, of which the second is sixteen times as wide."""
    model, batch = nn.Sequential(Block(256), Block(4096)), torch.ones(64, 128)
    schedule = profiler.schedule(wait=0, warmup=3, active=STEPS, repeat=1)
    with torch.no_grad(), profiler.profile(schedule=schedule, record_shapes=True, with_stack=True) as session:
        for _ in range(3 + STEPS):
            model(batch)
            session.step()
    save(session, HERE / "cpu.json")
    return answer(session)


def record_rank(rank: int, folder: str) -> None:
    """Rank 1 multiplies larger matrices before each all-reduce, so rank 0 waits for it."""
    distributed.init_process_group("gloo", init_method=f"file://{folder}/store", rank=rank, world_size=2)
    matrix, gradient = torch.ones(64 + 960 * rank, 512), torch.ones(1024)
    schedule = profiler.schedule(wait=0, warmup=2, active=STEPS, repeat=1)
    with profiler.profile(schedule=schedule, record_shapes=True) as session:
        for _ in range(2 + STEPS):
            torch.mm(matrix, matrix.T)
            distributed.all_reduce(gradient)
            session.step()
    save(session, HERE / "ranks" / f"rank{rank}.json")
    rows = [row for row in session.key_averages() if row.key.startswith(("aten::", "c10d::", "gloo:"))]
    Path(folder, f"calls{rank}").write_text(str(sum(row.count for row in rows)))
    distributed.barrier()
    distributed.destroy_process_group()


def main() -> None:
    torch.set_num_threads(1)
    os.environ |= {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"}
    answers = json.loads((HERE / "answers.json").read_text())
    answers["cpu.json"] = record_blocks()
    with tempfile.TemporaryDirectory() as folder:
        multiprocessing.spawn(record_rank, (folder,), nprocs=2)
        calls = sum(int(path.read_text()) for path in Path(folder).glob("calls*"))
    answers["ranks"] = {"runs": 2 * STEPS, "calls": calls}
    (HERE / "answers.json").write_text(json.dumps(answers, indent=2) + "\n")


if __name__ == "__main__":
    main()
