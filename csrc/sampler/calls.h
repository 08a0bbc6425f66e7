/* Counts the calls of one function, so that sampling can stop after so many. */
#pragma once
#include "layout.h"

/* `stop` is called in a signal handler, when the call after the last wanted one begins. */
void start_counting_calls(struct samples_header *header, void (*stop)(void));
