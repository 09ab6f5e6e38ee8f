// Linked into every C program: the entry point, an empty resource table, and the functions that GCC calls.

#include <pru.h>

// Weak, so that a program may define its own.
#define WEAK __attribute__((weak))

__asm__(
    "   .pushsection .init0, \"ax\"\n"
    "   .global _start\n"
    "_start:\n"
    "   ldi sp, _stack_top\n"
    "   call main\n"
    "   halt\n"
    "   .section .data_start, \"aw\"\n"  // so that the linker stores .data even if it is all zeros
    "   .4byte 0\n"
    "   .section .source_hash\n"
    "   .ascii \"" SONARBENCH_SOURCE_STAMP "\"\n"
    "   .popsection\n");

static struct resource_table_header empty_table __attribute__((section(".empty_resource_table"), used)) = {
    .version = 1,
};

WEAK void *memmove(void *destination, const void *source, size_t length)
{
    uint8_t *destination_bytes = destination;
    const uint8_t *source_bytes = source;
    bool is_forward = destination < source;
    for (size_t step = 0; step < length; step++) {
        size_t index = is_forward ? step : length - 1 - step;
        destination_bytes[index] = source_bytes[index];
    }
    return destination;
}

WEAK void *memcpy(void *destination, const void *source, size_t length)
{
    return memmove(destination, source, length);
}

WEAK void *memset(void *destination, int value, size_t length)
{
    while (length--)
        ((uint8_t *)destination)[length] = value;
    return destination;
}

WEAK int memcmp(const void *first, const void *second, size_t length)
{
    int difference = 0;
    for (size_t index = 0; index < length && !difference; index++)
        difference = ((const uint8_t *)first)[index] - ((const uint8_t *)second)[index];
    return difference;
}
