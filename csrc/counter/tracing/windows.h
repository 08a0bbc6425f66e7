#pragma once

/* Maps the file of layout.h, if the planner made one. */
void prepare_tracing(void);
