/* How each access moves through memory: its steps at every level, and its pages. */
#pragma once
#include "layout.h"

void note_address(struct traced_access *access, uint64_t address);
