/* Prints, as JSON, the constants and structures that Python shares with the libraries here. The
   build runs it, and launch/layouts.py reads the result. */
#include "common/clock_reads.h"
#include "common/python_frames.h"
#include "counter/layout.h"
#include "counter/tracing/layout.h"
#include "files/journal.h"
#include "files/paths.h"
#include "sampler/layout.h"
#include <stddef.h>
#include <stdio.h>

#define NUMBER(name) printf("\"%s\": %d,\n", #name, name)
#define TEXT(name) printf("\"%s\": \"%s\",\n", #name, name)

#define BEGIN(type) printf("\"%s\": {\"size\": %zu, \"fields\": {", #type, sizeof(struct type))
#define END() printf("\"\": null}},\n")

/* Its offset, the bytes of an element, and the number of elements; or 0 if it is no array. */
#define ENTRY(type, name, element_bytes, count)                                                    \
    printf("\"%s\": [%zu, %zu, %zu], ", #name, offsetof(struct type, name), element_bytes, count)
#define SIZE_OF(type, member) sizeof(((struct type *)0)->member)
#define FIELD(type, name) ENTRY(type, name, SIZE_OF(type, name), (size_t)0)
#define ARRAY(type, name)                                                                          \
    ENTRY(type, name, SIZE_OF(type, name[0]), SIZE_OF(type, name) / SIZE_OF(type, name[0]))

static void print_files(void) {
    TEXT(REMOVED_MARK);
    TEXT(SOURCE_MARK);
    TEXT(SOURCE_NAME);
    NUMBER(ABSENT);
    NUMBER(PRESENT);
    NUMBER(MOVED);
    NUMBER(SWAPPED);
    NUMBER(KEPT);
    NUMBER(WRITTEN);
    NUMBER(EMPTIED);
    NUMBER(COPIED);

    BEGIN(journal_entry);
    FIELD(journal_entry, kind);
    FIELD(journal_entry, mode);
    FIELD(journal_entry, has_other_names);
    FIELD(journal_entry, device);
    FIELD(journal_entry, inode);
    FIELD(journal_entry, size);
    FIELD(journal_entry, modified);
    FIELD(journal_entry, path_bytes);
    FIELD(journal_entry, data_bytes);
    END();
    NUMBER(JOURNAL_WINDOW);
}

static void print_sampler(void) {
    NUMBER(CHUNK_BYTES);
    NUMBER(WINDOW_BITS);
    NUMBER(SAMPLE_CHUNK);
    NUMBER(SNAPSHOT_CHUNK);
    NUMBER(MAPS_CHUNK);
    NUMBER(FRAME_CHUNK);
    NUMBER(NO_FRAME);
    NUMBER(BROKEN_OFF);
    NUMBER(INTERPRETER_CALL);
    NUMBER(POOL_WORKER);
    NUMBER(IN_KERNEL);
    NUMBER(ASLEEP);
    NUMBER(AWAITING_THREAD);
    NUMBER(AWAITING_CHILD);

    BEGIN(clock_reads);
    ARRAY(clock_reads, by_gap);
    END();

    BEGIN(samples_header);
    FIELD(samples_header, most_samples);
    FIELD(samples_header, samples);
    FIELD(samples_header, lost);
    FIELD(samples_header, calls);
    FIELD(samples_header, stopped_processes);
    FIELD(samples_header, stop_nanoseconds);
    FIELD(samples_header, has_several_callers);
    END();

    BEGIN(chunk_header);
    FIELD(chunk_header, kind);
    FIELD(chunk_header, used);
    FIELD(chunk_header, image);
    FIELD(chunk_header, process);
    FIELD(chunk_header, parent);
    FIELD(chunk_header, preempted_nanoseconds);
    FIELD(chunk_header, resident_pages);
    FIELD(chunk_header, page_faults);
    END();

    BEGIN(frame);
    FIELD(frame, key);
    FIELD(frame, caller);
    FIELD(frame, value);
    END();

    BEGIN(position);
    FIELD(position, address);
    FIELD(position, caller);
    FIELD(position, python_frame);
    FIELD(position, epoch);
    FIELD(position, state);
    END();

    BEGIN(sample);
    FIELD(sample, position);
    FIELD(sample, nanoseconds);
    FIELD(sample, microseconds);
    FIELD(sample, thread);
    END();

    BEGIN(snapshot);
    FIELD(snapshot, nanoseconds);
    FIELD(snapshot, thread);
    ARRAY(snapshot, registers);
    FIELD(snapshot, subnormal_doubles);
    FIELD(snapshot, subnormal_floats);
    END();
}

static void print_counter_constants(void) {
    NUMBER(LINE_BITS);
    NUMBER(CLASSES);
    NUMBER(FILTER_LINES);
    NUMBER(TALLY_BITS);
    NUMBER(PHASE_LINE_BIT);
    NUMBER(MOST_CPUS);
    NUMBER(MOST_L3_CACHES);
    NUMBER(SIMULATED);
    NUMBER(SENTINEL);
    NUMBER(BEFORE_SIMULATED);
    NUMBER(ADOPTED);
    NUMBER(READ);
    NUMBER(WRITE);
    NUMBER(NON_TEMPORAL);
    NUMBER(WHOLE_LINES);
    NUMBER(KIND_SHIFT);
    NUMBER(STREAM_SHIFT);
}

static void print_counter_tallies(void) {
    BEGIN(routines);
    FIELD(routines, access);
    FIELD(routines, gather);
    FIELD(routines, string);
    FIELD(routines, tile);
    FIELD(routines, jump);
    FIELD(routines, context);
    FIELD(routines, enter_phase);
    FIELD(routines, leave_phase);
    FIELD(routines, count_call);
    FIELD(routines, consider_window);
    FIELD(routines, trace_block);
    FIELD(routines, trace_access);
    END();

    BEGIN(stream);
    FIELD(stream, sampled);
    FIELD(stream, l2);
    FIELD(stream, llc);
    FIELD(stream, dram_read);
    FIELD(stream, dram_written);
    FIELD(stream, accesses);
    FIELD(stream, bytes);
    FIELD(stream, varying_bits);
    FIELD(stream, adopted);
    END();

    BEGIN(thread);
    FIELD(thread, announcement);
    FIELD(thread, seen);
    FIELD(thread, phase_limit);
    FIELD(thread, is_tracing);
    FIELD(thread, is_used);
    FIELD(thread, executions);
    FIELD(thread, fresh_blocks);
    FIELD(thread, fresh_bytes);
    ARRAY(thread, filter);
    END();
}

static void print_counter_plans(void) {
    BEGIN(plan);
    FIELD(plan, objects);
    FIELD(plan, tallies);
    FIELD(plan, contexts);
    FIELD(plan, phase_context);
    FIELD(plan, phase_calls);
    FIELD(plan, has_workers);
    FIELD(plan, follows_generated_code);
    ARRAY(plan, sets);
    ARRAY(plan, ways);
    ARRAY(plan, l3_of_cpu);
    END();

    BEGIN(object_plan);
    FIELD(object_plan, size);
    FIELD(object_plan, device);
    FIELD(object_plan, inode);
    FIELD(object_plan, file_bytes);
    FIELD(object_plan, modified);
    FIELD(object_plan, lowest);
    FIELD(object_plan, highest);
    FIELD(object_plan, relocations);
    FIELD(object_plan, bodies);
    FIELD(object_plan, jumps);
    FIELD(object_plan, instructions);
    FIELD(object_plan, code_bytes);
    FIELD(object_plan, body_bytes);
    END();

    BEGIN(code_request);
    FIELD(code_request, entry);
    FIELD(code_request, start);
    END();
}

static void print_tracing_constants(void) {
    NUMBER(DEPENDENCE_SLOTS);
    NUMBER(STARTS_ITERATION);
    NUMBER(ENDS_ITERATION);
    NUMBER(STARTS_FUNCTION);
    NUMBER(FOLLOWS_CALL);
    NUMBER(ENDS_IN_CALL);
    NUMBER(ENDS_IN_RETURN);
    NUMBER(ENDS_IN_CHOICE);
    NUMBER(CALLS_PURE_FUNCTION);
    NUMBER(HAS_HIDDEN_ACCESSES);
    NUMBER(READ_AFTER_WRITE);
    NUMBER(WRITE_AFTER_READ);
    NUMBER(WRITE_AFTER_WRITE);
}

static void print_tracing(void) {
    BEGIN(trace_header);
    FIELD(trace_header, targets);
    FIELD(trace_header, loops);
    FIELD(trace_header, blocks);
    FIELD(trace_header, accesses);
    FIELD(trace_header, later_nanoseconds);
    END();

    BEGIN(target);
    FIELD(target, first_events);
    FIELD(target, later_events);
    FIELD(target, countdown_index);
    FIELD(target, callers);
    END();

    BEGIN(traced_loop);
    FIELD(traced_loop, parent);
    FIELD(traced_loop, function);
    FIELD(traced_loop, iterations);
    FIELD(traced_loop, most_in_a_row);
    FIELD(traced_loop, whole_runs);
    FIELD(traced_loop, fewest_trips);
    FIELD(traced_loop, most_trips);
    FIELD(traced_loop, blind_spots);
    END();

    BEGIN(traced_block);
    FIELD(traced_block, loop);
    FIELD(traced_block, function);
    FIELD(traced_block, flags);
    FIELD(traced_block, end_in_page);
    FIELD(traced_block, runs);
    FIELD(traced_block, predicted);
    FIELD(traced_block, mispredicted);
    END();

    BEGIN(steps);
    FIELD(steps, loop);
    FIELD(steps, count);
    FIELD(steps, repeats);
    FIELD(steps, usual);
    FIELD(steps, last_step);
    END();

    BEGIN(traced_access);
    FIELD(traced_access, size);
    FIELD(traced_access, reads);
    FIELD(traced_access, writes);
    FIELD(traced_access, count);
    FIELD(traced_access, straddles);
    FIELD(traced_access, jumps);
    FIELD(traced_access, rises);
    FIELD(traced_access, tlb_misses);
    FIELD(traced_access, fresh_lines);
    FIELD(traced_access, lone_lines);
    FIELD(traced_access, first_address);
    ARRAY(traced_access, steps);
    END();

    BEGIN(dependence);
    FIELD(dependence, kind);
    FIELD(dependence, loop);
    FIELD(dependence, earlier);
    FIELD(dependence, later);
    FIELD(dependence, count);
    FIELD(dependence, adjacent);
    FIELD(dependence, misplaced);
    END();
}

int main(void) {
    printf("{\n");
    print_files();
    print_sampler();
    print_counter_constants();
    print_counter_tallies();
    print_counter_plans();
    print_tracing_constants();
    print_tracing();
    printf("\"\": null}\n");
    return 0;
}
