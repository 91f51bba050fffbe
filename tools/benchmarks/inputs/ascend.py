"""Generates Ascend profiler output: the columns and habits of torch_npu's files, with seeded figures."""

import functools
import json
import random
from pathlib import Path

TASK_COLUMNS = (
    "Step Id,Device_id,Model ID,Task ID,Stream ID,Name,Type,OP State,Accelerator Core,Start Time(us),Duration(us),"
    "Wait Time(us),Block Dim,Mix Block Dim,HF32 Eligible,Input Shapes,Input Data Types,Input Formats,Output Shapes,"
    "Output Data Types,Output Formats,Context ID,aicore_time(us),aic_total_cycles,aic_mac_time(us),aic_mac_ratio,"
    "aic_scalar_time(us),aic_scalar_ratio,aic_mte1_time(us),aic_mte1_ratio,aic_mte2_time(us),aic_mte2_ratio,"
    "aic_fixpipe_time(us),aic_fixpipe_ratio,aic_icache_miss_rate,aiv_time(us),aiv_total_cycles,aiv_vec_time(us),"
    "aiv_vec_ratio,aiv_scalar_time(us),aiv_scalar_ratio,aiv_mte2_time(us),aiv_mte2_ratio,aiv_mte3_time(us),"
    "aiv_mte3_ratio,aiv_icache_miss_rate,cube_utilization(%)"
)
STEP_COLUMNS = (
    "Device_id,Step,Computing,Communication(Not Overlapped),Overlapped,Communication,Free,Stage,Bubble,"
    "Communication(Not Overlapped and Exclude Receive),Preparing"
)
CUBE_TYPES = ["MatMulV2", "MatMulV3", "BatchMatMulV2", "FlashAttentionScore"]
VECTOR_TYPES = ["Add", "Mul", "Cast", "RmsNorm", "SwiGlu", "Transpose", "Slice", "ConcatD", "Neg", "ReduceSum"]
WIDTHS = [512, 1024, 2048, 3072, 4096, 6144]
EPOCH_NS = 1_760_000_000_000_000_000
TASKS_A_COLLECTIVE = 100


def microseconds(ns: int) -> str:
    return f"{ns // 1000}.{ns % 1000:03d}"


def counters(rng: random.Random, pipes: int, length: float) -> str:
    ratios = [rng.random() for _ in range(pipes)]
    pairs = ",".join(f"{length * ratio:.3f},{ratio:.3f}" for ratio in ratios)
    return f"{length:.3f},{int(length * 33000)},{pairs},{rng.random() / 20:.3f}"


@functools.cache
def task_pool() -> list[tuple[str, int, str]]:
    """Each task's cells before its start, its duration, and its cells after its wait."""
    rng, pool = random.Random(0), []
    for _ in range(5000):
        op_type, width = rng.choice(CUBE_TYPES + VECTOR_TYPES), rng.choice(WIDTHS)
        is_cube = op_type in CUBE_TYPES
        ns = int(width * (60 if is_cube else 6) * rng.uniform(0.9, 1.1))
        inputs = f"4096,1024;1024,{width}" if is_cube else f"4096,{width};4096,{width}"
        shapes = f'"""{inputs}""",DT_BF16;DT_BF16,ND;ND,"""4096,{width}""",DT_BF16,ND'
        if is_cube:
            figures = f"{counters(rng, 5, ns / 1000)},0.0,0{',0.0' * 9},{rng.uniform(70, 99):.3f}"
        else:
            figures = f"0.0,0{',0.0' * 11},{counters(rng, 4, ns / 1000)},0.000"
        core = "AI_CORE" if is_cube else "AI_VECTOR_CORE"
        head = f"aclnn{op_type}_{op_type}AiCore_{op_type},{op_type},dynamic,{core}"
        pool.append((head, ns, f"40,0,NO,{shapes},N/A,{figures}"))
    return pool


def collective(start_ns: int, ns: int) -> dict[str, object]:
    ms = ns / 1e6
    times = {"Elapse": ms, "Transit": ms * 0.4, "Wait": ms * 0.5, "Synchronization": ms * 0.3, "Idle": ms * 0.1}
    link = {"Transit Size(MB)": 16.0, "Transit Time(ms)": ms * 0.4, "Bandwidth(GB/s)": 16 / (ms * 0.4)}
    return {
        "Communication Time Info": {
            "Start Timestamp(us)": start_ns / 1000,
            **{f"{name} Time(ms)": value for name, value in times.items()},
            "Wait Time Ratio": 0.55,
            "Synchronization Time Ratio": 0.43,
        },
        "Communication Bandwidth Info": {
            "HCCS": {**link, "Large Packet Ratio": 1.0, "Size Distribution": {"16.0": [1, ms * 0.4]}}
        },
    }


def write_tasks(path: Path, rows: int, rank: int = 0) -> tuple[list[int], dict[str, object]]:
    """Writes kernel_details.csv. Returns its computing, communication and free time, and its collectives."""
    rng, pool = random.Random(rank), task_pool()
    now, totals = EPOCH_NS, [0, 0, 0]
    collectives: dict[str, object] = {}
    with path.open("w") as out:
        out.write(TASK_COLUMNS + "\n")
        for index in range(rows):
            wait = rng.randrange(20_000) if index else 0
            now += wait
            is_collective = index % TASKS_A_COLLECTIVE == TASKS_A_COLLECTIVE - 1
            if is_collective:
                name, ns = f"hcom_allReduce__77_{index // TASKS_A_COLLECTIVE}_1", rng.randrange(1_800_000, 2_200_000)
                head = f"N/A,N/A,{name},hcom_allReduce_,N/A,COMMUNICATION"
                tail = "0" + ",N/A" * 34
                collectives[f"{name}@77"] = collective(now, ns)
            else:
                head, ns, tail = rng.choice(pool)
                head, ns = f"{index % 65536},2,{head}", ns + rng.randrange(500)
            times = f"{microseconds(now)}\t,{microseconds(ns)},{microseconds(wait)}"
            out.write(f"1,{rank % 8},4294967295,{head},{times},{tail}\n")
            totals[is_collective] += ns
            totals[2] += wait
            now += ns
    return totals, collectives


def write_cluster(folder: Path, ranks: int, rows: int) -> None:
    for rank in range(ranks):
        root = folder / f"worker_{rank}_20260101000000000_ascend_pt"
        output = root / "ASCEND_PROFILER_OUTPUT"
        output.mkdir(parents=True)
        settings = {"experimental_config": {"_profiler_level": "Level1", "_export_type": ["text"]}}
        (root / f"profiler_info_{rank}.json").write_text(json.dumps({"config": settings, "rank_id": rank}))
        totals, collectives = write_tasks(output / "kernel_details.csv", rows, rank)
        computing, communication, free, stage = (microseconds(ns) for ns in [*totals, sum(totals)])
        step = f"{rank % 8},1,{computing},{communication},0.0,{communication},{free},{stage},0,{communication},0"
        (output / "step_trace_time.csv").write_text(f"{STEP_COLUMNS}\n{step}\n")
        (output / "communication.json").write_text(json.dumps({"step1": {"p2p": {}, "collective": collectives}}))
        link = {"Transport Type": "HCCS", "Transit Size(MB)": 16.0, "Transit Time(ms)": 0.8, "Bandwidth(GB/s)": 20.0}
        links = {f"{rank}-{(rank + 1) % ranks}": {**link, "Op Name": "hcom_allReduce__77_0_1"}}
        matrix = {"step1": {"p2p": {}, "collective": {"allreduce-top1@77": links, "allreduce-total@77": links}}}
        (output / "communication_matrix.json").write_text(json.dumps(matrix))
