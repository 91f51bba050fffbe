"""Generates a kernel trace with the columns of rocprofv3's, and seeded figures."""

import random
from pathlib import Path

COLUMNS = (
    "Kind,Agent_Id,Queue_Id,Stream_Id,Thread_Id,Dispatch_Id,Kernel_Id,Kernel_Name,Correlation_Id,Start_Timestamp,"
    "End_Timestamp,LDS_Block_Size,Scratch_Size,VGPR_Count,Accum_VGPR_Count,SGPR_Count,Workgroup_Size_X,"
    "Workgroup_Size_Y,Workgroup_Size_Z,Grid_Size_X,Grid_Size_Y,Grid_Size_Z"
)
KERNELS = 200


def write_kernel_trace(path: Path, rows: int) -> None:
    rng, now = random.Random(0), 300_000_000_000_000
    with path.open("w") as out:
        out.write(COLUMNS + "\n")
        for index in range(rows):
            kernel = rng.randrange(KERNELS)
            start = now + rng.randrange(5_000)
            now = start + int((kernel + 1) * 300 * rng.uniform(0.9, 1.1))
            name = f'"void layer_{kernel}<float, 256>(float const*, float*, long)"'
            launch = f"0,0,16,0,128,256,1,1,{256 * (kernel + 1)},1,1"
            out.write(
                f"KERNEL_DISPATCH,Agent 1,1,1,77,{index + 1},{kernel},{name},{index + 1},{start},{now},{launch}\n"
            )
