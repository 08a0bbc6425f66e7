import pytest

from machines import GB, MB, made_up
from objblas.host.limits import available_memory, default_threads
from objblas.kernels.schedule import Schedule, resolve_schedule

EIGHT = frozenset(range(8))
V1 = {"proc/self/cgroup": "4:memory:/job\n2:cpu,cpuacct:/job"}


@pytest.mark.parametrize(
    ("files", "variable", "expected"),
    [
        ({}, None, 8),
        ({}, "3,2", 3),
        ({}, "many", 8),
        ({"sys/fs/cgroup/job/step/cpu.max": "max 100000"}, None, 8),
        ({"sys/fs/cgroup/job/cpu.max": "250000 100000"}, None, 2),
        ({"sys/fs/cgroup/cpu.max": "50000 100000"}, None, 1),
        (
            V1
            | {
                f"sys/fs/cgroup/cpu,cpuacct/job/cpu.cfs_{k}_us": v
                for k, v in (("quota", 400), ("period", 100))
            },
            None,
            4,
        ),
        (
            V1
            | {
                f"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_{k}_us": v
                for k, v in (("quota", -1), ("period", 100))
            },
            None,
            8,
        ),
    ],
)
def test_default_threads(tmp_path, monkeypatch, files, variable, expected):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    if variable:
        monkeypatch.setenv("OMP_NUM_THREADS", variable)
    assert default_threads(made_up(tmp_path, 8, more=files), EIGHT) == expected


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"sys/fs/cgroup/job/memory.max": "max"}, 64 * GB),
        (
            {
                "sys/fs/cgroup/job/memory.max": GB,
                "sys/fs/cgroup/job/memory.current": 600 * MB,
                "sys/fs/cgroup/job/memory.stat": f"anon 5\ninactive_file {100 * MB}",
            },
            524 * MB,
        ),
        ({"sys/fs/cgroup/job/memory.max": 3 * GB, "sys/fs/cgroup/job/memory.high": GB}, GB),
        (
            {
                "proc/self/limits": f"Max data size none\nMax address space {2 * GB} unlimited",
                "proc/self/status": "VmSize:  1048576 kB\nVmData: 5 kB",
            },
            768 * MB,
        ),
        (V1 | {"sys/fs/cgroup/memory/job/memory.limit_in_bytes": 2 * GB}, 2 * GB),
    ],
)
def test_available_memory(tmp_path, files, expected):
    assert available_memory(made_up(tmp_path, more=files)) == expected


def test_the_argument_wins_then_the_variable_then_static(monkeypatch):
    assert resolve_schedule(None) == Schedule("static")
    monkeypatch.setenv("OMP_SCHEDULE", "GUIDED, 4")
    assert str(resolve_schedule(None)) == "guided,4"
    assert str(resolve_schedule("monotonic : dynamic,2")) == "monotonic:dynamic,2"


@pytest.mark.parametrize(
    "text", ["", "fast", "auto,4", "static,-1", "dynamic,4294967296", "guided,1 2"]
)
def test_invalid_schedules_show_the_valid_forms(text):
    with pytest.raises(ValueError, match="such as dynamic,64"):
        resolve_schedule(text)
