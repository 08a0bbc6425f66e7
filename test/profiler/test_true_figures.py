"""Runs and machines on which a simpler profiler's figures would be false."""

import os
from dataclasses import replace

import pytest
from pytest import approx

from objblas.host.topology import Cache
from objblas.profiler.analyse.function_parts import function_parts
from objblas.profiler.binary.functions import Function
from objblas.profiler.diagnose.profile import profile_of
from objblas.profiler.record.command import record_command
from objblas.profiler.record.native import counting
from objblas.profiler.record.native.caches import simulated_caches
from objblas.profiler.recording.contents import Samples
from objblas.profiler.recording.index import RecordingIndex
from objblas.profiler.recording.timeline import Timeline
from programs import (
    LONG,
    SUBJECTS,
    build,
    by_name,
    frozen_recording,
    needs_two_cpus,
    needs_x86,
    working,
)

CPUS = sorted(os.sched_getaffinity(0))
SMALL_CACHES = [(1, 8), (8, 8), (32, 16)]  # L3 has 2 MiB


def work_by_name(program):
    recording, failure = record_command([program])
    assert not failure
    return {part.name: part.work for part in function_parts(RecordingIndex(recording))}


@pytest.mark.quiet
def test_a_long_run_is_thinned_and_keeps_all_its_time(monkeypatch):
    monkeypatch.setattr("objblas.profiler.record.sample_files.MOST_SAMPLES", 512)
    program = working("work(30 * LONG); other(30 * LONG)", before="DEFINE(other)")
    recording, _ = record_command([program], counter="none")
    assert 200 < len(recording.samples.site) < 600 < 1000 * recording.timed.cpu_seconds / 2
    seconds = {row.kernel: row.seconds for row in profile_of(recording).rows}
    assert seconds["work"] == approx(recording.timed.cpu_seconds / 2, rel=0.15)
    assert seconds["other"] == approx(recording.timed.cpu_seconds / 2, rel=0.15)


@needs_x86
def test_polling_the_clock_for_a_moment_casts_no_doubt(cli):
    polling = "for (int n = COUNTED ? 500 : 1500; n--;) time(0)"
    done = cli("profile --json", working(f"{polling}; work(4 * LONG)", before="#include <time.h>"))
    assert "less work" not in done.said
    assert by_name(done)["work"]["flops"] == 8 * LONG


@needs_x86
def test_polling_does_not_hide_a_program_that_runs_for_a_set_time(cli):
    polling = "for (int n = COUNTED ? 500 : 1500; n--;) time(0)"
    steps = "for (int n = COUNTED ? 10 : 20; n--; time(0)) work(COUNTED ? LONG / 2 : LONG / 4)"
    assert (
        "less work"
        in cli("profile", working(f"{polling}; {steps}", before="#include <time.h>")).said
    )


@pytest.mark.parametrize(("preempted_seconds", "imbalance"), [(0, 1.25), (0.02, 1)])
def test_waiting_for_a_thread_that_lost_its_cpu_is_no_imbalance(preempted_seconds, imbalance):
    """Each thread works for 4 ms of every 5, but not in the same 4."""
    ends = [[5000 * step + 4000 + 1000 * thread for step in range(20)] for thread in (0, 1)]
    samples = Samples(
        preempted_seconds=preempted_seconds,
        site=[0] * 40,
        thread=[0] * 20 + [1] * 20,
        end_microseconds=ends[0] + ends[1],
        cpu_microseconds=[4000] * 40,
    )
    [times] = Timeline(samples, [False], 0.1).times_by([Function("", "f")]).values()
    assert (times.threads, times.imbalance) == (2, approx(imbalance))


@needs_x86
def test_a_true_imbalance_is_named_on_a_noisy_machine():
    recording = frozen_recording("triangle")
    recording.samples.preempted_seconds = 0.08 * recording.timed.cpu_seconds
    assert profile_of(recording).regions[0].row.obstacle == "imbalance"


@needs_x86
@needs_two_cpus
@pytest.mark.parametrize(("caches", "sweeps_from_dram"), [(1, 0), (2, 20)])
def test_each_l3_holds_only_what_its_own_cpus_read(monkeypatch, caches, sweeps_from_dram):
    """One array of 1 MiB is read on one CPU and then on another, and then the next array."""

    def on_separate_dies(topology, threads):
        groups = [CPUS[:1], CPUS[1:]] if caches == 2 else [CPUS]
        last = tuple(Cache(3, 2**21, frozenset(group)) for group in groups)
        return simulated_caches(replace(topology, caches=last), threads)._replace(
            shapes=SMALL_CACHES
        )

    monkeypatch.setattr(counting, "simulated_caches", on_separate_dies)
    source = f"""#define _GNU_SOURCE
        #include <pthread.h>
        #include <sched.h>
        static volatile char arrays[20][1 << 20];
        #define READ(name) void *name(void *array) {{ \\
            for (long i = 0; i < 1 << 20; i += 64) ((volatile char *)array)[i]; return 0; }}
        READ(first) READ(second)
        int main(void) {{
            for (int n = 0; n < 40; n++) {{
                pthread_t thread; pthread_attr_t bound; cpu_set_t one = {{0}};
                CPU_SET(n % 2 ? {CPUS[1]} : {CPUS[0]}, &one);
                pthread_attr_init(&bound); pthread_attr_setaffinity_np(&bound, sizeof one, &one);
                pthread_create(&thread, &bound, n % 2 ? second : first, (void *)arrays[n / 2]);
                pthread_join(thread, 0);
            }}
        }}"""
    work = work_by_name(build("dies.c", source, "-pthread", "-fno-ipa-icf"))
    assert work["first"].dram_read == approx(20 * 2**20, rel=0.01)
    assert work["second"].dram_read == approx(sweeps_from_dram * 2**20, abs=2**18)


@needs_x86
def test_valgrinds_one_l3_gives_no_advice_on_threads_that_have_several():
    recording = frozen_recording("triangle")
    topology = recording.machine.topology
    inner = [cache for cache in topology.caches if cache.level < 3]
    last = [Cache(3, 2**25, frozenset([cpu])) for cpu in topology.cpus]
    recording.machine.topology = replace(topology, caches=(*inner, *last))
    recording.counter = "valgrind"
    recording.counted = recording.counted._replace(cpu_seconds=100)
    loop = profile_of(recording).regions[0]
    assert "several L3" in loop.row.doubt
    assert not loop.findings


@needs_x86
def test_amxs_tiles_move_their_bytes(monkeypatch):
    monkeypatch.setattr(
        "objblas.profiler.record.native.caches.cache_shapes", lambda *_: SMALL_CACHES
    )
    work = work_by_name(build("tiles.c", SUBJECTS / "tiles.c"))
    size = (4096 + 64) * 2048
    for name in ("load_tiles", "store_tiles"):
        assert work[name].bytes_l1 == approx(size, abs=100)
        assert work[name].dram_read == approx(size, rel=0.01)
    assert work["load_tiles"].dram_written == 0
    assert work["store_tiles"].dram_written == approx(size - 2**21, rel=0.05)
