"""Every threshold that decides a row, a warning or a piece of advice, with its reason.

A share runs from 0 to 1. Limits on the size of a table or a file are not here.
"""

# --- How far the samples can be trusted

# A time that rests on fewer sampling periods is marked. Chance alone moves it by 14% or more.
ROUGH_TICKS = 50
# With fewer samples, chance moves a rate by half, and none is shown.
SAMPLES_FOR_A_RATE = 5
# With fewer, chance moves a time by a third, which is enough to name the wrong obstacle.
SAMPLES_FOR_ADVICE = 10
# Of the busiest thread's time. A thread with less only starts or watches the others.
TEAM_MEMBER_SHARE = 0.02
# Samples are cut off at thread starts and ends, so the top 1% of their overlaps are spurious.
TEAM_QUANTILE = 0.99
# Of the time that threads wanted a CPU. From here on, rates are visibly low.
PREEMPTED_SHARE = 0.1
# Of the CPU time. Starting and ending a process always escapes the sampler, but never so much.
UNSAMPLED_CPU_SHARE = 0.3
UNSAMPLED_CPU_SECONDS = 0.1

# --- How far the counts can be trusted

# Of a part's time. With more in uncounted code, its rate would be too low by more than the noise.
UNCOUNTED_SHARE = 0.05
# Of a part's instructions. Counts are promised to 1%.
UNDECODED_SHARE = 0.01
# The counted run's CPU time over the timed run's. The same work is never counted more quickly.
LEAST_SLOWDOWN = {"native": 0.6, "valgrind": 3}
# CPU time is accounted in ticks, so two of them may be missing.
CPU_TIME_SLACK_SECONDS = 0.02
# Of the timed run's reads of the clock. Locks and time-outs make their number vary a little.
MISSING_CLOCK_READS_SHARE = 0.05
# Of the run, between the missing reads. It is a lower bound, and may be half of the true share.
MISSING_WORK_SHARE = 0.01
# Python's own locks and imports read the clock a varying number of times, up to about this.
PYTHONS_OWN_CLOCK_READS = 200
# Even so few missing reads show less work, if this much of the run lies between them.
FEWEST_MISSING_CLOCK_READS = 3
MUCH_MISSING_WORK_SHARE = 0.1
# Of a library's time, in functions that Valgrind never saw. With more, it ran other kernels there.
OTHER_KERNELS_SHARE = 0.1
# For each CPU second. With fewer, a library's work was done elsewhere, or was not seen.
LEAST_INSTRUCTIONS_A_SECOND = 1e7
# Percent of a roof. Any row above 100 is marked, but up to here, sampling and the roof's own noise
# can explain the excess, and there is no warning.
WELL_ABOVE_A_ROOF = 120
# Of a call's counts. With less divided among callers by time, they are within the promised 1%.
SHARED_COUNTS_SHARE = 0.01

# --- What is looked into

# Of all instructions. A function that no sample fell in gets a row only if it ran so many.
UNSAMPLED_FUNCTION_SHARE = 0.001
# Of the samples. Finding a library's loops is slow, and with less they would get no row.
SHARE_FOR_LOOPS = 0.002
# Of the CPU time. A loop with less gets no advice, and so is not watched in the counted run.
SHARE_FOR_TRACING = 0.007
# Finding loops in more code would take seconds.
LARGEST_FUNCTION_BYTES = 200_000
# Of a machine loop's work, which its source loop must hold. Stray lines come from moved code.
LOOPS_WORK = 0.8
# Estimates of a loop's trips that differ by less are taken for the same.
TRIPS_AGREEMENT = 0.03
# Of those estimates. With no more in agreement, the trips are in doubt and are not shown.
AGREEING_SHARE = 0.5
# Instructions in one iteration. Following more would take seconds.
LONGEST_PATH = 3000
# Bytes from one iteration's address to the next. A larger step comes from a made-up value.
LARGEST_STEP = 2**30
# Of the time. The coldest functions that together have so much are the first to go uncounted.
TAIL_SHARE = 0.02
# Of the time. A function with more has a row in the table, and is never among those.
SHARE_OF_A_COLD_FUNCTION = 0.003
# Of the time under the user's lines of Python. Counting an interpreter that has less would slow
# every import down, for next to no flops.
BUSY_INTERPRETER_SHARE = 0.1
# Of the run. Nothing that has less can slow a program noticeably, so it is not diagnosed or gated.
SHARE_THAT_MATTERS = 0.01
# Of the run. Advice on a part with less is on the page, but would crowd the terminal.
SHARE_WORTH_ADVICE = 0.03
# Of the run. For a loop with more, the user is told how to get its file and line.
SHARE_WORTH_A_REBUILD = 0.1
# Of the run, in a BLAS's plain loops. An optimised one is several times faster at those.
PLAIN_BLAS_SHARE = 0.1
# Of the run. The calls of a function with less would say too little of the whole.
TIME_STEP_SHARE = 0.2
# Of the time in which a program worked. With less diagnosed, finding nothing shows nothing.
DIAGNOSED_SHARE = 0.5
# In a row. Fewer could all be the special first ones, and would not show a distance of 2 or 3.
ITERATIONS_FOR_INDEPENDENCE = 4

# --- Which limit is the obstacle. These are shares of a loop's own time

# A limit that needs so much is taken for the obstacle. Real loops seldom get nearer to a limit.
EXPLAINING_SHARE = 0.4
# A loop with no branch and no scattered access has little else to wait for. But its core may be
# shared with another hardware thread, which can halve its rate.
EXPLAINING_SHARE_IF_PLAIN = 0.25
# A limit that needs so much leaves no room for an obstacle that no limit measures.
CONCLUSIVE_SHARE = 0.75
# A chain cannot take longer than its loop. If it seems to, successive starts of the loop overlap.
OVERLAPPED_CHAIN_SHARE = 1.25
# So much time in the kernel, in libm or in Python's interpreter is an obstacle in itself.
LARGE_SHARE = 0.25
# A smaller gain is within the error of the model, and is not promised.
WORTHWHILE_GAIN = 1.15
# Of the roof of L3 or DRAM, which other work shares. A mended loop seldom gets nearer.
USUAL_SHARE_OF_A_SHARED_ROOF = 0.7
# The model cannot tell larger gains apart, since what is left of the time is then unknown.
LARGEST_GAIN = 100
# Of a loop's time. With so much in mispredicted branches or in misses, they are its obstacle.
WAITING_SHARE = 0.3

# --- Obstacles in the core

# Of a loop's time. If simulated mispredictions would take more, the real predictor does better.
OVERRATED_BRANCHES_SHARE = 1.7
# In one call. The call itself, with its arguments and the work that it hides, then costs as much.
TINY_FUNCTION_INSTRUCTIONS = 40
# Of a loop's instructions, which call, return or use the stack.
CALL_OVERHEAD_SHARE = 0.15
# With fewer trips, a vector loop's start and its remainder take most of the gain.
TRIPS_FOR_VECTORS = 16
# Of an integer loop's instructions. A vector loop has a few scalar ones, to count and branch.
VECTOR_INSTRUCTIONS_SHARE = 0.25
# Of a loop's code, which an iteration runs on average. With less, its branches skip too much.
BOTH_ARMS_SHARE = 0.5
# Any recent core has so many instructions in flight, so a shorter loop's starts overlap.
INSTRUCTION_WINDOW = 200
# With fewer trips, a vector loop's body hardly runs.
SHORT_LOOP_TRIPS = 8
# Of its instructions. A short loop with more useful ones could gain under 2 by unrolling.
USEFUL_INSTRUCTIONS_SHARE = 0.5
# Of its instructions. With fewer flops, vectors and fused multiply-adds are beside the point.
ARITHMETIC_SHARE = 0.01
# Of its flops. Beside a vector body, a loop has a scalar remainder, so the majority decides.
VECTORISED_SHARE = 0.5
# Of a chain's time. Keeping the value in a register then gains at least 1.5.
CHAIN_IN_MEMORY_SHARE = 1 / 3
# Of the snapshots. Registers that a loop does not use may look subnormal in a few.
SUBNORMAL_SHARE = 0.3
# Times an ordinary multiplication. Some CPUs, such as Zen 5, have no penalty at all.
SLOW_SUBNORMALS = 2
# Times a plain load, for each element. Plain loads also cost more instructions.
SLOW_GATHERS = 1.3

# --- Obstacles in memory

# Of the lines that a nest touches now. An order that touches more gains too little for its risks.
BETTER_ORDER = 0.55
# Of a loop's time. If the core needs more, tiles cost as much as they save.
CORE_SHARE_FOR_TILES = 0.3
# A longer step is taken for one along a column, and not for one from record to record.
LARGEST_RECORD_BYTES = 512
# Of a loop's traffic. If an outer loop fetches less than this again, blocks gain under 1.5.
REUSED_TRAFFIC_SHARE = 0.35
# Of a loop's accesses. Each straddle costs one access more.
STRADDLING_SHARE = 0.2
# That one core can wait for at once, on any recent CPU.
MISSES_IN_FLIGHT = 10
# A shorter loop ends before its prefetches arrive.
TRIPS_FOR_PREFETCHING = 200
# Sorting or transposing costs as much as several runs of the loop, so it must run more often.
STARTS_FOR_SORTING = 20
# Of the scattered accesses.
TLB_MISS_SHARE = 0.3
# Times the latency of memory on huge pages. With less, this machine gives none, or gains nothing.
SLOW_SMALL_PAGES = 1.05
# Bytes fetched for each that is used: two, less the error of the simulation.
WASTEFUL_FETCHING = 1.9
# Of a loop's traffic at L2. With less waste, its other accesses matter more.
WASTED_TRAFFIC_SHARE = 0.5
# Of its time, which its traffic would need at full bandwidth. No prefetcher follows wasteful
# accesses, so they hold a loop long before it reaches a roof.
WASTE_NEEDS_SHARE = 0.03
# Bytes of the widest scalar, a complex double. A longer step for each iteration skips data.
LARGEST_ELEMENT_BYTES = 16
# Of the program's time. Page faults are spread over many loops, and none may have a large share.
PROGRAM_FAULTING_SHARE = 0.1
# Faults for each page. A page that is read and then written has two, without ever being freed.
FAULTS_OF_A_FIRST_TOUCH = 2
# After each fault, the program's own code restarts cold. This is from two examples.
COLD_RESTART_FACTOR = 1.15

# --- Threads

# In each start of a nest. Waking a team, and moving data to it, takes several microseconds.
LEAST_SECONDS_FOR_THREADS = 50e-6
# Of a loop's time. If the kernel has the rest, threads would only queue there.
OWN_WORK_SHARE = 0.5
# From this gain, imbalance comes before a loop's other obstacles, since its remedy is so easy.
SEVERE_IMBALANCE = 1.4

# --- Ranks

# In a row, in one call of MPI or outside MPI. Chance seldom gives so many where steps are short.
SAMPLES_OF_A_LONG_STAY = 6
# Of the run. Ranks that do equal work differ by about so much.
RANK_IMBALANCE_SHARE = 0.03
# Times the mean waiting. Where ranks take turns at being late, each waits about the mean.
LATE_RANKS_WAITING = 1.25

# --- Python

# A line that runs so often, for so little each time, pays more for its calls than for their work.
MANY_EXECUTIONS = 200
BRIEF_LINE_SECONDS = 50e-6
# Of a brief line's time. With more in arithmetic, stacking its calls could gain under 2.
KERNEL_SHARE = 0.5
# Of brief lines' time. With less in the interpreter, the cost is in the calls that they make.
INTERPRETED_LINES_SHARE = 0.7
# Of a function's time, where no line is brief.
INTERPRETED_FUNCTION_SHARE = 0.5
# Of a function's time. Where a loop has less, compiling the whole function gains more.
STACKED_SHARE = 0.7
# With fewer, the larger calls would cost about as much as the loop does.
LEAST_TRIPS_TO_STACK = 8
# Importing it and reading its cache took 1.1 s in each run, on a Zen 3.
SECONDS_TO_LOAD_NUMBA = 1.5
# To start one of NumPy's operations on small arrays, in NumPy 2 on a Zen 3.
CYCLES_A_NUMPY_CALL = 1500
# For each power. On fewer, the added calls would cost more than pow does.
LEAST_ELEMENTS_FOR_PRODUCTS = 100
# Slices are to fill no more than a part of a cache, which other data and other cores use too.
CACHE_HEADROOM = 2
# Of a statement's time. Slices that are modelled to save less may as well lose.
SLICED_SAVING = 0.15
# Of the time in huge pages' faults. Clearing a page also brings it into the caches.
HUGE_PAGE_SAVING = 0.55
# Of an operator's flops or bytes. If more were shared out by time, its rates are marked.
SHARED_OPERATOR_SHARE = 0.1
# In one call. For less, a BLAS keeps to one thread by itself.
LEAST_FLOPS_FOR_THREADS = 4e6
# Twice that of a loop, since compiling an interpreted loop can gain so much.
LARGEST_PYTHON_GAIN = 200
