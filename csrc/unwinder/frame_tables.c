/* The Linux Standard Base describes the entries, and section 6.4 of DWARF 5 their instructions. */
#include "frame_tables.h"
#include <elf.h>
#include <string.h>

enum { MOST_REMEMBERED = 3, MOST_SEGMENTS = 64 };
enum { USUAL_INDEX = 0x3B031B01 }; /* version 1, with a sorted table of 32-bit offsets */

enum instruction {
    NOP = 0x00,
    ADVANCE_LOC1 = 0x02,
    ADVANCE_LOC2 = 0x03,
    ADVANCE_LOC4 = 0x04,
    OFFSET_EXTENDED = 0x05,
    RESTORE_EXTENDED = 0x06,
    SET_UNDEFINED = 0x07,
    SAME_VALUE = 0x08,
    IN_REGISTER = 0x09,
    REMEMBER_STATE = 0x0A,
    RESTORE_STATE = 0x0B,
    DEF_CFA = 0x0C,
    DEF_CFA_REGISTER = 0x0D,
    DEF_CFA_OFFSET = 0x0E,
    DEF_CFA_EXPRESSION = 0x0F,
    EXPRESSION = 0x10,
    OFFSET_EXTENDED_SF = 0x11,
    DEF_CFA_SF = 0x12,
    DEF_CFA_OFFSET_SF = 0x13,
    VAL_EXPRESSION = 0x16,
    NEGATE_RA_STATE = 0x2D,
    GNU_ARGS_SIZE = 0x2E,
    /* These three hold an operand in their low six bits. */
    ADVANCE_LOC = 0x40,
    OFFSET = 0x80,
    RESTORE = 0xC0,
};

enum expression_step { OP_DEREF = 0x06, OP_PLUS_UCONST = 0x23, OP_BREG0 = 0x70 };

struct cursor {
    struct reader *reader;
    uint64_t at;
    uint64_t end;
};

/* What several functions' entries have in common. */
struct common_entry {
    struct cursor instructions;
    uint64_t code_unit;
    int64_t data_unit;
    uint8_t address_encoding;
    uint8_t has_augmentation;
    uint8_t is_signal_frame;
};

struct program {
    const struct common_entry *common;
    struct row *row;
    struct row initial;
    struct row remembered[MOST_REMEMBERED];
    int remembered_count;
};

uint64_t find_frame_index(struct reader *reader, uint64_t elf_header) {
    Elf64_Ehdr file;
    read_bytes(reader, elf_header, &file, sizeof file);
    if (memcmp(file.e_ident, ELFMAG, SELFMAG) || file.e_phnum > MOST_SEGMENTS)
        return 0;
    uint64_t index = 0;
    uint64_t linked_header = UINT64_MAX;
    for (int number = 0; number < file.e_phnum; number++) {
        Elf64_Phdr segment;
        const uint64_t address = elf_header + file.e_phoff + number * sizeof segment;
        read_bytes(reader, address, &segment, sizeof segment);
        if (segment.p_type == PT_LOAD && linked_header == UINT64_MAX)
            linked_header = segment.p_vaddr - segment.p_offset;
        if (segment.p_type == PT_GNU_EH_FRAME)
            index = segment.p_vaddr;
    }
    return index ? index + elf_header - linked_header : 0;
}

static uint64_t take(struct cursor *cursor, int bytes) {
    uint64_t value = 0;
    if (!read_bytes(cursor->reader, cursor->at, &value, bytes))
        cursor->end = 0;
    cursor->at += bytes;
    return value;
}

static int64_t take_leb128(struct cursor *cursor, int is_signed) {
    uint64_t value = 0;
    for (int shift = 0; shift < 57; shift += 7) {
        const uint64_t byte = take(cursor, 1);
        value |= (byte & 0x7F) << shift;
        if (byte & 0x80)
            continue;
        return is_signed && byte & 0x40 ? value | UINT64_MAX << (shift + 7) : value;
    }
    return value;
}

static int64_t take_unsigned(struct cursor *cursor) {
    return take_leb128(cursor, 0);
}

static int64_t take_signed(struct cursor *cursor) {
    return take_leb128(cursor, 1);
}

/* The low bits of an encoding give a size. The others only say what the value is relative to. */
static uint64_t take_encoded(struct cursor *cursor, uint8_t encoding) {
    static const uint8_t sizes[8] = {8, 0, 2, 4, 8};
    const int size = sizes[encoding & 7];
    return size ? take(cursor, size) : (uint64_t)take_unsigned(cursor);
}

static struct cursor entry_at(struct reader *reader, uint64_t address) {
    struct cursor entry = {reader, address};
    const uint64_t length = take(&entry, 4);
    entry.end = length == UINT32_MAX ? 0 : entry.at + length;
    return entry;
}

static struct common_entry read_common_entry(struct reader *reader, uint64_t address) {
    struct common_entry common = {0};
    struct cursor entry = entry_at(reader, address);
    entry.at += 5; /* its identifier and its version */
    char letters[8] = {0};
    for (size_t count = 0; count < sizeof letters - 1; count++) {
        letters[count] = take(&entry, 1);
        if (!letters[count])
            break;
    }
    common.code_unit = take_unsigned(&entry);
    common.data_unit = take_signed(&entry);
    take_unsigned(&entry); /* the register of the return address, which the ABI fixes */
    common.has_augmentation = letters[0] == 'z';
    if (common.has_augmentation) {
        const uint64_t size = take_unsigned(&entry);
        const uint64_t end = entry.at + size;
        for (const char *letter = letters + 1; *letter; letter++) {
            if (*letter == 'R')
                common.address_encoding = take(&entry, 1);
            else if (*letter == 'P')
                take_encoded(&entry, take(&entry, 1));
            else if (*letter == 'L')
                take(&entry, 1);
            else if (*letter == 'S')
                common.is_signal_frame = 1;
        }
        entry.at = end;
    }
    common.instructions = entry;
    return common;
}

static struct rule new_rule(enum rule_kind kind, int64_t base, int64_t offset) {
    const int fits = (base < REGISTER_COUNT || base == CFA) && offset == (int32_t)offset;
    return (struct rule){offset, fits ? kind : UNKNOWN, base};
}

/* Only the form that realigned stacks and signals need: a register plus an offset, perhaps loaded,
   and perhaps with a constant added after that. */
static struct rule take_expression(struct cursor *cursor, int32_t *addend) {
    const uint64_t size = take_unsigned(cursor);
    const uint64_t end = cursor->at + size;
    const uint64_t base = take(cursor, 1) - OP_BREG0;
    const int64_t offset = take_signed(cursor);
    enum rule_kind kind = base < REGISTER_COUNT ? SUM : UNKNOWN;
    *addend = 0;
    while (cursor->at < end && kind != UNKNOWN) {
        const enum expression_step step = take(cursor, 1);
        if (step == OP_DEREF && kind == SUM && !*addend)
            kind = LOADED;
        else if (step == OP_PLUS_UCONST)
            *addend += take_unsigned(cursor);
        else
            kind = UNKNOWN;
    }
    cursor->at = end;
    return new_rule(kind, base % REGISTER_COUNT, offset);
}

static struct rule take_register_expression(struct cursor *cursor, int is_address) {
    int32_t addend;
    struct rule rule = take_expression(cursor, &addend);
    if (addend || (is_address && rule.kind != SUM))
        rule.kind = UNKNOWN;
    else if (is_address)
        rule.kind = LOADED;
    return rule;
}

static int saved_index(int64_t number) {
    for (int index = 0; index < SAVED_COUNT; index++)
        if (SAVED_REGISTERS[index] == number)
            return index;
    return -1;
}

/* For an instruction that sets the rule of one register. */
static void set_register(struct program *program, struct cursor *cursor,
                         enum instruction instruction, int64_t number) {
    const int index = saved_index(number);
    const int64_t unit = program->common->data_unit;
    struct rule rule = {.kind = UNCHANGED};
    if (instruction == OFFSET || instruction == OFFSET_EXTENDED)
        rule = new_rule(LOADED, CFA, unit * take_unsigned(cursor));
    else if (instruction == OFFSET_EXTENDED_SF)
        rule = new_rule(LOADED, CFA, unit * take_signed(cursor));
    else if (instruction == IN_REGISTER)
        rule = new_rule(SUM, take_unsigned(cursor), 0);
    else if (instruction == EXPRESSION || instruction == VAL_EXPRESSION)
        rule = take_register_expression(cursor, instruction == EXPRESSION);
    else if (instruction == SET_UNDEFINED)
        rule.kind = UNDEFINED;
    else if (instruction != SAME_VALUE && index >= 0)
        rule = program->initial.saved[index];
    if (index >= 0)
        program->row->saved[index] = rule;
}

/* An instruction may change only the register or the offset. */
static void set_cfa(struct program *program, struct cursor *cursor, enum instruction instruction) {
    struct row *row = program->row;
    int64_t base = row->cfa.base;
    int64_t offset = row->cfa.offset;
    if (instruction == DEF_CFA || instruction == DEF_CFA_SF || instruction == DEF_CFA_REGISTER)
        base = take_unsigned(cursor);
    if (instruction == DEF_CFA || instruction == DEF_CFA_OFFSET)
        offset = take_unsigned(cursor);
    if (instruction == DEF_CFA_SF || instruction == DEF_CFA_OFFSET_SF)
        offset = program->common->data_unit * take_signed(cursor);
    row->cfa = new_rule(SUM, base, offset);
    row->cfa_addend = 0;
}

/* Returns the units of code by which it moves on, or -1 if it is not understood. */
static int64_t run_instruction(struct program *program, struct cursor *cursor) {
    const uint8_t byte = take(cursor, 1);
    const enum instruction instruction = byte & 0xC0 ? byte & 0xC0 : byte;
    switch (instruction) {
    case ADVANCE_LOC:
        return byte & 0x3F;
    case ADVANCE_LOC1:
    case ADVANCE_LOC2:
    case ADVANCE_LOC4:
        return take(cursor, 1 << (instruction - ADVANCE_LOC1));
    case OFFSET:
    case RESTORE:
        set_register(program, cursor, instruction, byte & 0x3F);
        return 0;
    case OFFSET_EXTENDED:
    case OFFSET_EXTENDED_SF:
    case RESTORE_EXTENDED:
    case SET_UNDEFINED:
    case SAME_VALUE:
    case IN_REGISTER:
    case EXPRESSION:
    case VAL_EXPRESSION:
        set_register(program, cursor, instruction, take_unsigned(cursor));
        return 0;
    case DEF_CFA:
    case DEF_CFA_SF:
    case DEF_CFA_REGISTER:
    case DEF_CFA_OFFSET:
    case DEF_CFA_OFFSET_SF:
        set_cfa(program, cursor, instruction);
        return 0;
    case DEF_CFA_EXPRESSION:
        program->row->cfa = take_expression(cursor, &program->row->cfa_addend);
        return 0;
    case REMEMBER_STATE:
        if (program->remembered_count == MOST_REMEMBERED)
            return -1;
        program->remembered[program->remembered_count++] = *program->row;
        return 0;
    case RESTORE_STATE:
        if (!program->remembered_count)
            return -1;
        *program->row = program->remembered[--program->remembered_count];
        return 0;
    case GNU_ARGS_SIZE:
        take_unsigned(cursor);
        return 0;
    case NOP:
    case NEGATE_RA_STATE:
        return 0;
    default:
        return -1;
    }
}

/* Runs them until the row is that of `address`. Its range starts as the whole function's. */
static int run_instructions(struct program *program, struct cursor cursor, uint64_t address) {
    uint64_t low = program->row->low;
    while (cursor.at < cursor.end) {
        const int64_t units = run_instruction(program, &cursor);
        if (units < 0)
            return 0;
        const uint64_t next = low + units * program->common->code_unit;
        if (next > address) {
            program->row->high = next;
            break;
        }
        low = next;
    }
    program->row->low = low;
    return cursor.end != 0;
}

struct index_entry {
    int32_t function; /* both are relative to the index */
    int32_t entry;
};

/* The last function that starts at or before the address. */
static int search_index(struct reader *reader, uint64_t index, uint64_t address,
                        struct index_entry *found) {
    uint32_t head[3];
    read_bytes(reader, index, head, sizeof head);
    if (head[0] != USUAL_INDEX || !head[2])
        return 0;
    const uint64_t table = index + sizeof head;
    uint64_t low = 0;
    for (uint64_t high = head[2]; high - low > 1;) {
        const uint64_t middle = (low + high) / 2;
        read_bytes(reader, table + middle * sizeof *found, found, sizeof *found);
        if (index + found->function <= address)
            low = middle;
        else
            high = middle;
    }
    return read_bytes(reader, table + low * sizeof *found, found, sizeof *found);
}

int row_from_table(struct reader *reader, uint64_t frame_index, uint64_t address, struct row *row) {
    struct index_entry found;
    if (!frame_index || !search_index(reader, frame_index, address, &found))
        return 0;
    struct cursor entry = entry_at(reader, frame_index + found.entry);
    const uint64_t link = entry.at;
    const struct common_entry common = read_common_entry(reader, link - take(&entry, 4));
    struct program program = {&common, row};
    const uint64_t start = frame_index + found.function;
    *row = (struct row){.low = start, .function = start, .cfa.kind = UNKNOWN};
    row->is_signal_frame = common.is_signal_frame;
    /* The common instructions come first, while the reader still holds their page. */
    if (!run_instructions(&program, common.instructions, address))
        return 0;
    take_encoded(&entry, common.address_encoding);
    row->high = start + take_encoded(&entry, common.address_encoding);
    if (address < start || address >= row->high)
        return 0;
    if (common.has_augmentation) {
        const uint64_t size = take_unsigned(&entry);
        entry.at += size;
    }
    program.initial = *row;
    return run_instructions(&program, entry, address) && row->cfa.kind != UNKNOWN;
}
