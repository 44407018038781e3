#include "base/memory.h"

#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void *checked(void *block)
{
    if (!block) {
        fputs("sinter: out of memory\n", stderr);
        abort();
    }
    return block;
}

void *memory_zeroed(size_t size)
{
    return checked(calloc(1, size ? size : 1));
}

void *memory_resize(void *block, size_t size)
{
    return checked(realloc(block, size ? size : 1));
}

char *memory_strdup(const char *text)
{
    return checked(strdup(text));
}

void memory_replace_text(char **slot, const char *text)
{
    char *copy = text ? memory_strdup(text) : NULL;

    free(*slot);
    *slot = copy;
}

void memory_tune(void)
{
    /* Left alone, glibc raises this threshold up to 64 MB. That much would stay at the end of each thread's
     * heap, where malloc_trim() does not reach. */
    mallopt(M_TRIM_THRESHOLD, (int)MIB);
    /* Setting the first threshold pins this one at 128 KB, and every larger block would cost two system
     * calls. */
    mallopt(M_MMAP_THRESHOLD, (int)(32 * MIB));
}

void memory_give_back(void)
{
    malloc_trim(0);
}
