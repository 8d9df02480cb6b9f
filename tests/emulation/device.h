/* Short forms of the CUDA calls that these tests make, each of which must succeed. */
#ifndef PHIRISK_TESTS_EMULATION_DEVICE_H
#define PHIRISK_TESTS_EMULATION_DEVICE_H

#include "emulator.h"
#include "planted.h"

#include <criterion/criterion.h>

#define SUCCEEDS(call) cr_assert_eq((int)(call), 0, "%s", #call)

enum { VALUE_COUNT = 1000, VALUE_SUM = VALUE_COUNT * (VALUE_COUNT + 1) / 2 };

void set_order(phi_emulator_order order);
phi_emulator_counters read_counters(void);

void *upload(const void *host, size_t bytes);
void download(void *host, const void *device, size_t bytes);

/* 1, 2, ... VALUE_COUNT on the device. */
float *upload_values(void);
float *upload_zero(void);
float download_float(const float *device);

/* The kernel's answer for VALUE_SUM. */
float sum_values(planted_fault fault);

/* Runs `misuse` in a child process, which must die having printed `message`. */
void expect_death(void (*misuse)(void), const char *message);

#endif
