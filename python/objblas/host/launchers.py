"""What an MPI launcher says of this process, without starting MPI."""

import os

RANK_VARIABLES = ("PMI_RANK", "OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PALS_RANKID")
SIZE_VARIABLES = ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS")


def launched_size() -> int | None:
    """None where no launcher started it. Slurm also starts a batch script or an interactive shell
    as a lone task, which is no rank."""
    size = _first_number(*SIZE_VARIABLES, "PALS_LOCAL_SIZE")
    is_lone_task = size == 1 and "SLURM_STEP_NUM_TASKS" in os.environ
    return None if is_lone_task and "OMPI_COMM_WORLD_SIZE" not in os.environ else size


def _first_number(*names: str) -> int | None:
    values = (os.getenv(name, "") for name in names)
    return next((int(value) for value in values if value.isdecimal()), None)
