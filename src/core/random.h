/* Seeded random numbers that are the same on every machine: the SplitMix64 generator. */
#ifndef PHI_CORE_RANDOM_H
#define PHI_CORE_RANDOM_H

#include <math.h>
#include <stdint.h>

typedef struct phi_random {
    uint64_t state;
} phi_random;

static inline uint64_t phi_random_bits(phi_random *random)
{
    uint64_t z = random->state += UINT64_C(0x9e3779b97f4a7c15);
    z = (z ^ (z >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
    z = (z ^ (z >> 27)) * UINT64_C(0x94d049bb133111eb);
    return z ^ (z >> 31);
}

/* Different streams of one seed are independent. */
static inline phi_random phi_random_of(uint64_t seed, uint64_t stream)
{
    phi_random random = {seed};
    random.state = phi_random_bits(&random) ^ stream;
    random.state = phi_random_bits(&random);
    return random;
}

/* In [0, 1). */
static inline double phi_random_uniform(phi_random *random)
{
    return (double)(phi_random_bits(random) >> 11) * 0x1p-53;
}

/* In [0, count). */
static inline int64_t phi_random_below(phi_random *random, int64_t count)
{
    return (int64_t)(phi_random_uniform(random) * (double)count);
}

static inline double phi_random_normal(phi_random *random)
{
    const double radius = sqrt(-2 * log(1 - phi_random_uniform(random)));
    return radius * cos(2 * M_PI * phi_random_uniform(random));
}

static inline void phi_shuffle(phi_random *random, int64_t *items, int64_t count)
{
    for (int64_t i = count - 1; i > 0; i--) {
        const int64_t j = phi_random_below(random, i + 1), item = items[i];
        items[i] = items[j];
        items[j] = item;
    }
}

/* Where one of `count` items goes in a shuffle, found without the others: a Feistel network on the
 * next power of 4, applied until the place is in range. */
static inline int64_t phi_shuffled_place(phi_random key, int64_t place, int64_t count)
{
    enum { ROUNDS = 6 };
    int half = 2;
    while ((count - 1) >> half >> half) half++;
    const uint64_t mask = (UINT64_C(1) << half) - 1;
    uint64_t bits = (uint64_t)place;
    do {
        for (uint64_t round = 0; round < ROUNDS; round++) {
            phi_random mixer = {key.state ^ (round << 32 | (bits & mask))};
            bits = (bits & mask) << half | (((bits >> half) ^ phi_random_bits(&mixer)) & mask);
        }
    } while (bits >= (uint64_t)count);
    return (int64_t)bits;
}

#endif
