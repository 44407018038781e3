#include "base/random.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>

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
    unsigned long long high = (random_bits() & ~0xf000ULL) | 0x4000;
    unsigned long long low = (random_bits() >> 2) | 1ULL << 63;
    struct uuid uuid;

    snprintf(uuid.text, sizeof uuid.text, "%08llx-%04llx-%04llx-%04llx-%012llx", high >> 32,
             (high >> 16) & 0xffff, high & 0xffff, low >> 48, low & 0xffffffffffff);
    return uuid;
}

int64_t random_below(int64_t bound)
{
    return bound > 0 ? (int64_t)(random_bits() % (uint64_t)bound) : 0;
}
