/* Prints, as JSON, the constants and structures that Python shares with the libraries here. The
   build runs it, and launch/layouts.py reads the result. */
#include "common/clock_reads.h"
#include "common/python_frames.h"
#include "counter/layout.h"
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

int main(void) {
    printf("{\n");
    print_files();
    print_sampler();
    print_counter_constants();
    print_counter_tallies();
    print_counter_plans();
    printf("\"\": null}\n");
    return 0;
}
