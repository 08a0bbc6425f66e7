/* Reads .eh_frame, the table that compilers write so that exceptions can unwind a stack. */
#pragma once
#include "../common/memory.h"
#include "rules.h"

/* The address of a loaded file's .eh_frame_hdr, from that of its ELF header. 0 if it has none. */
uint64_t find_frame_index(struct reader *reader, uint64_t elf_header);

/* Returns 0 if the table does not describe that address. */
int row_from_table(struct reader *reader, uint64_t frame_index, uint64_t address, struct row *row);
