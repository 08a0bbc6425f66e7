"""What the copies and the runtime agree on. runtime/counter.h has the same figures."""

LINE_BITS = 6
CLASSES = 64
FILTER_LINES = 1 << 14
FILTER_OFFSET = 128
TALLIES_OFFSET = FILTER_OFFSET + FILTER_LINES
SIMULATED, SCOUT, BEFORE_SIMULATED, ADOPTED = 1, 2, 4, 8
READ, WRITE, NON_TEMPORAL, WHOLE_LINES = range(4)
KIND_SHIFT, STREAM_SHIFT = 7, 9

PLACE_BITS = 22

THREAD_FIELDS = (
    *("self", "announcement", "seen", "is_used", "executions", "fresh_blocks", "fresh_bytes"),
)
STREAM_FIELDS = (
    *("sampled", "l2", "llc", "dram_read", "dram_written", "accesses", "bytes"),
    *("first_line", "varying_bits", "last_scout", "scouts", "adopted", "last_streamed"),
)
# The runtime writes their addresses at the start of each object's copies.
ROUTINES = ("access", "gather", "string", "jump", "context")
RED_ZONE = 128  # bytes under the stack pointer that a function may use without moving it
