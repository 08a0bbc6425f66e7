/* The file of one run's samples, which all its processes share. layouts.c exports this to Python.

   It is a row of chunks. The first is the header, and each other holds one kind of entry about one
   process. */
#pragma once
#include <stdint.h>

#ifdef __aarch64__
enum { CHUNK_BYTES = 1 << 16 }; /* a whole number of pages */
#else
enum { CHUNK_BYTES = 1 << 14 };
#endif

enum { WINDOW_BITS = 25 }; /* thinning keeps or drops 2^25 nanoseconds at a time */
enum { MOST_WATCHED = 500 };
enum chunk_kind { SAMPLE_CHUNK = 1, SNAPSHOT_CHUNK, MAPS_CHUNK, FRAME_CHUNK, CHUNK_KINDS };

/* A thread that objblas looks at from outside, to see where it sleeps. */
struct watched_thread {
    uint32_t thread; /* 0 in a free slot */
    uint32_t process;
    uint32_t image; /* 0 until the rest is written */
    uint64_t pthread;
    uint64_t identity; /* the address of its process's struct identity */
};

struct samples_header {
    uint64_t most_samples; /* that the reader wants, beyond which they are thinned */
    uint64_t samples;      /* that were stored */
    uint64_t lost;         /* entries for which there was no room */
    uint64_t chunks;
    uint64_t processes;
    /* These are of a run that is sampled only for some calls of a function. */
    uint64_t calls; /* the most that a process began, of those */
    uint64_t stopped_processes;
    uint64_t stop_nanoseconds; /* of the last one */
    uint64_t has_several_callers;
    struct watched_thread watched[MOST_WATCHED];
};
_Static_assert(sizeof(struct samples_header) <= CHUNK_BYTES, "the header is one chunk");

struct chunk_header {
    uint32_t kind;
    uint32_t used;  /* bytes, after this header */
    uint32_t image; /* a number for the process, which an exec changes */
    uint32_t process;
    uint64_t parent;
    uint64_t preempted_nanoseconds;
    uint64_t resident_pages; /* the most that the process was seen to hold */
    uint64_t page_faults;
};

/* In place of a frame's key: the stack has no more frames, or it breaks off. */
enum { NO_FRAME = 0, BROKEN_OFF = 1 };

/* Stacks share their outer frames. A key is a hash of the frame, its callers and the epoch. */
struct frame {
    uint64_t key;
    uint64_t caller; /* its key */
    uint64_t value;  /* a return address; or a line of Python, as python_frames.h has them */
};

enum thread_state { RUNNING, IN_KERNEL, ASLEEP, AWAITING_THREAD, AWAITING_CHILD };

struct position {
    uint64_t address;
    uint64_t caller;       /* the key of a frame, as is the next */
    uint64_t python_frame; /* the innermost */
    uint32_t epoch;        /* of the process's libraries */
    uint32_t state;
};

/* It stands for the thread's CPU time since its last one. For a thread that is not running, it
   stands for the time since objblas last looked. */
struct sample {
    struct position position;
    uint64_t nanoseconds; /* by the monotonic clock */
    uint32_t microseconds;
    uint32_t thread;
};

/* The registers at a sample, from which addresses and operands can be told. */
struct snapshot {
    uint64_t nanoseconds;
    uint64_t thread;
    uint64_t registers[16];
    uint32_t subnormal_doubles; /* a bit for each vector register */
    uint32_t subnormal_floats;
};
