/* Remembers who last wrote and read each address, and so finds the dependences between iterations.
 */
#pragma once
#include "layout.h"

/* Returns 0 if there is no memory for it. */
int prepare_shadow(void);

/* Frees the room of earlier windows. */
void clear_shadow(void);

/* Returns 0 once it has no more room. */
int note_use(struct dependence *found, const struct traced_access *access, uint16_t number,
             uint64_t address);
