/* A branch predictor, like a recent CPU's in kind and in size. Several tables are keyed by the
   block and by ever longer histories. The longest history that was seen before decides. */
#pragma once
#include <stdint.h>

/* Learns that `next` followed `block`. Returns whether it had predicted that. */
int predict(uint16_t block, uint16_t next);
