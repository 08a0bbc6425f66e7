/* Building paths without allocating, so that it is safe after vfork and in a signal handler. */
#pragma once
#include <stdint.h>
#include <string.h>

/* Returns 0 if the parts do not fit, and then leaves as much as does. The first part may be the
   buffer itself. */
static inline int join_parts(char *buffer, size_t size, const char *const *parts) {
    size_t used = 0;
    for (; *parts; parts++) {
        const size_t length = strlen(*parts);
        const size_t fitting = length < size - used ? length : size - used - 1;
        memmove(buffer + used, *parts, fitting);
        used += fitting;
        buffer[used] = 0;
        if (fitting < length)
            return 0;
    }
    return 1;
}

#define JOIN_INTO(buffer, size, ...)                                                               \
    join_parts(buffer, size, (const char *const[]){__VA_ARGS__, NULL})
#define JOIN(array, ...) JOIN_INTO(array, sizeof(array), __VA_ARGS__)

static inline int starts_with(const char *text, const char *start) {
    return !strncmp(text, start, strlen(start));
}

/* Whether `path` is that folder, or lies anywhere in it. */
static inline int is_within(const char *path, const char *folder) {
    const size_t length = strlen(folder);
    return !strncmp(path, folder, length) && (!path[length] || path[length] == '/');
}

static inline const char *base_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

struct numeral {
    char digits[21];
};

static inline struct numeral decimal(uint64_t number) {
    struct numeral numeral = {{0}};
    int length = 1;
    for (uint64_t rest = number; rest >= 10; rest /= 10)
        length++;
    for (; length--; number /= 10)
        numeral.digits[length] = '0' + number % 10;
    return numeral;
}

struct descriptor_path {
    char text[40];
};

/* Opening it opens the same file again, even one that has been deleted. */
static inline struct descriptor_path path_of_descriptor(int descriptor) {
    struct descriptor_path path;
    JOIN(path.text, "/proc/self/fd/", decimal(descriptor).digits);
    return path;
}

/* Reads lower-case digits, and steps over the character that ends them. */
static inline uint64_t take_hexadecimal(const char **text) {
    uint64_t value = 0;
    for (char digit; (digit = *(*text)++) >= '0';)
        value = 16 * value + (digit > '9' ? digit - 'a' + 10 : digit - '0');
    return value;
}
