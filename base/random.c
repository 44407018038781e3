#include "base/random.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>
#include <uuid/uuid.h>

/* Jitter is drawn for every table, so each thread fetches many numbers with one system call. */
static uint64_t random_bits(void)
{
    static _Thread_local uint64_t store[32];
    static _Thread_local size_t left;

    if (left == 0) {
        if (getentropy(store, sizeof store) != 0) {
            perror("sinter: cannot get random numbers");
            abort();
        }
        left = sizeof store / sizeof *store;
    }
    return store[--left];
}

struct uuid random_uuid(void)
{
    uuid_t binary;
    struct uuid uuid;

    uuid_generate_random(binary);
    uuid_unparse_lower(binary, uuid.text);
    return uuid;
}

int64_t random_below(int64_t bound)
{
    return bound > 0 ? (int64_t)(random_bits() % (uint64_t)bound) : 0;
}
