#include "x86_decoding.h"
#include <string.h>

enum { LONGEST = 15, REX_B = 1, REX_X = 2, REX_R = 4, REX_W = 8 };

/* What follows each opcode, sixteen to a line:
     .  nothing             m  a ModRM byte, with its address
     b  an 8-bit immediate  B  both
     z  16 or 32 bits       Z  both
     w  16 bits             v  16, 32 or 64 bits
     o  a 64-bit address    t  a ModRM byte, and an immediate if it is a `test`
     p  it is a prefix      x  it is invalid, or is decoded elsewhere */
static const char one_byte_forms[] = "mmmmbzxxmmmmbzxx"
                                     "mmmmbzxxmmmmbzxx"
                                     "mmmmbzpxmmmmbzpx"
                                     "mmmmbzpxmmmmbzpx"
                                     "pppppppppppppppp"
                                     "................"
                                     "xxxmppppzZbB...."
                                     "bbbbbbbbbbbbbbbb"
                                     "BZxBmmmmmmmmmmmm"
                                     "..........x....."
                                     "oooo....bz......"
                                     "bbbbbbbbvvvvvvvv"
                                     "BBw.xxBZx.x.xbxx"
                                     "mmmmxxx.mmmmmmmm"
                                     "bbbbbbbbzzxb...."
                                     "pxppx.tt......mm";
static const char two_byte_forms[] = "mmmmx.....xxxm.B"
                                     "mmmmmmmmmmmmmmmm"
                                     "mmmmxxxxmmmmmmmm"
                                     "......x.xxxxxxxx"
                                     "mmmmmmmmmmmmmmmm"
                                     "mmmmmmmmmmmmmmmm"
                                     "mmmmmmmmmmmmmmmm"
                                     "BBBBmmm.mmmmmmmm"
                                     "zzzzzzzzzzzzzzzz"
                                     "mmmmmmmmmmmmmmmm"
                                     "...mBmxx...mBmmm"
                                     "mmmmmmmmmxBmmmmm"
                                     "mmBmBBBm........"
                                     "mmmmmmmmmmmmmmmm"
                                     "mmmmmmmmmmmmmmmm"
                                     "mmmmmmmmmmmmmmmx";

struct decoder {
    const uint8_t *next;
    int rex;
    int has_16_bit_operands;
};

static int64_t take_number(struct decoder *decoder, int bytes) {
    if (!bytes)
        return 0;
    uint64_t number = 0;
    memcpy(&number, decoder->next, bytes);
    decoder->next += bytes;
    const int unused_bits = 64 - 8 * bytes;
    return (int64_t)(number << unused_bits) >> unused_bits;
}

static void take_prefixes(struct decoder *decoder) {
    for (int count = 0; count < LONGEST && one_byte_forms[*decoder->next] == 'p'; count++) {
        const uint8_t prefix = *decoder->next++;
        decoder->rex = prefix >> 4 == 4 ? prefix : 0;
        decoder->has_16_bit_operands |= prefix == 0x66;
    }
}

/* For VEX and EVEX, whose prefix names one of the maps of opcodes. Returns the form. */
static char take_vector_opcode(struct decoder *decoder, int prefix_bytes, int map) {
    decoder->next += prefix_bytes;
    const uint8_t opcode = *decoder->next++;
    if (map == 3)
        return 'B';
    const char form = two_byte_forms[opcode];
    return map == 1 && (form == 'B' || opcode == 0x77) ? form : 'm';
}

/* Returns the form. */
static char take_opcode(struct decoder *decoder, struct instruction *instruction) {
    const uint8_t first = *decoder->next++;
    instruction->opcode = VECTOR;
    if (first == 0xC5)
        return take_vector_opcode(decoder, 1, 1);
    if (first == 0xC4 || first == 0x62)
        return take_vector_opcode(decoder, first == 0xC4 ? 2 : 3, *decoder->next & 7);
    if (first != 0x0F) {
        instruction->opcode = first;
        return one_byte_forms[first];
    }
    const uint8_t second = *decoder->next++;
    if (second == 0x38 || second == 0x3A)
        return take_vector_opcode(decoder, 0, second == 0x38 ? 2 : 3);
    instruction->opcode = TWO_BYTE + second;
    return two_byte_forms[second];
}

static int extended(int number, int rex, int bit) {
    return (number & 7) + (rex & bit ? 8 : 0);
}

static void take_operands(struct decoder *decoder, struct instruction *instruction) {
    const uint8_t modrm = *decoder->next++;
    const int mode = modrm >> 6;
    instruction->reg = extended(modrm >> 3, decoder->rex, REX_R);
    if (mode == 3) {
        instruction->direct = extended(modrm, decoder->rex, REX_B);
        return;
    }
    const int has_sib = (modrm & 7) == 4;
    const uint8_t base_byte = has_sib ? *decoder->next++ : modrm;
    const int has_index = has_sib && extended(base_byte >> 3, decoder->rex, REX_X) != 4;
    const int has_base = mode != 0 || (base_byte & 7) != 5;
    instruction->displacement = take_number(decoder, mode == 2 || !has_base ? 4 : mode);
    instruction->is_relative = !has_base && !has_sib;
    if (has_base && !has_index)
        instruction->base = extended(base_byte, decoder->rex, REX_B);
}

static int immediate_bytes(char form, const struct decoder *decoder,
                           const struct instruction *instruction) {
    const int usual = decoder->has_16_bit_operands && !instruction->is_wide ? 2 : 4;
    switch (form) {
    case 'b':
    case 'B':
        return 1;
    case 'w':
        return 2;
    case 'z':
    case 'Z':
        return usual;
    case 'v':
        return instruction->is_wide ? 8 : usual;
    case 'o':
        return 8;
    case 't':
        if (instruction->reg % 8 > 1)
            return 0;
        return instruction->opcode == 0xF6 ? 1 : usual;
    default:
        return 0;
    }
}

int decode(struct reader *reader, uint64_t address, struct instruction *instruction) {
    uint8_t bytes[3 * LONGEST] = {0}; /* so that nonsense cannot lead beyond them */
    if (!read_bytes(reader, address, bytes, 1))
        return 0;
    read_bytes(reader, address, bytes, LONGEST);
    struct decoder decoder = {bytes};
    *instruction = (struct instruction){.direct = NO_REGISTER, .base = NO_REGISTER};
    take_prefixes(&decoder);
    instruction->is_wide = (decoder.rex & REX_W) != 0;
    const char form = take_opcode(&decoder, instruction);
    instruction->opcode_register = extended(instruction->opcode, decoder.rex, REX_B);
    if (form == 'm' || form == 'B' || form == 'Z' || form == 't')
        take_operands(&decoder, instruction);
    instruction->immediate = take_number(&decoder, immediate_bytes(form, &decoder, instruction));
    instruction->next = address + (decoder.next - bytes);
    return form != 'x' && form != 'p';
}
