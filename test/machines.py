"""Made-up sysfs, procfs and cgroup trees."""

KB, MB, GB = 2**10, 2**20, 2**30


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{text}\n")
    return root


def span(cpu, width):
    first = cpu // width * width
    return f"{first}-{first + width - 1}"


def made_up(
    root, cpus=2, l3=32 * MB, l3_cpus=None, smt=1, nodes=1, small_from=None, caches=True, more=()
):
    files = {
        "proc/meminfo": f"MemAvailable: {64 * GB // KB} kB",
        "proc/cpuinfo": "model name : Made-up CPU",
        "proc/self/cgroup": "0::/job/step",
    }
    for node in range(nodes):
        files[f"sys/devices/system/node/node{node}/cpulist"] = span(
            node * cpus // nodes, cpus // nodes
        )
    for cpu in range(cpus):
        folder = f"sys/devices/system/cpu/cpu{cpu}"
        files[f"{folder}/topology/thread_siblings_list"] = span(cpu, smt)
        small = small_from is not None and cpu >= small_from
        levels = [
            (1, "Data", (32 if small else 48) * KB, smt),
            (1, "Instruction", 64 * KB, smt),
            (2, "Unified", *((2 * MB, 4) if small else (MB, smt))),
            (3, "Unified", l3, l3_cpus or cpus),
        ]
        for index, (level, kind, size, width) in enumerate(levels if caches else []):
            facts = {
                "level": level,
                "type": kind,
                "size": f"{size // KB}K",
                "shared_cpu_list": span(cpu, width),
            }
            files |= {f"{folder}/cache/index{index}/{name}": text for name, text in facts.items()}
    return write(root, files | dict(more))
