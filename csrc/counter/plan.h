/* The plan of a counted run, and the folder through which the runtime and the planner talk. */
#pragma once
#include "layout.h"
#include <limits.h>

extern const struct plan *plan; /* NULL in a process that is not counted */
extern char folder[PATH_MAX];

/* These are set for the ranks of an MPI job, by launch/rank.py. */
extern char shared_l3_folder[PATH_MAX]; /* empty where a process has its L3 caches to itself */
extern int is_on_other_host;
extern int may_trace;

void read_plan(void);

/* Leaves a file that tells the planner what went wrong, and with which object. */
void report_failure(const char *what, long object);

/* NULL if it cannot be read, or is empty. */
const void *map_file(const char *path);
