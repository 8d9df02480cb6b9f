#include "device.h"

#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

void set_order(phi_emulator_order order)
{
    phi_emulator_settings settings;
    phi_emulator_get_settings(&settings);
    settings.order = order;
    phi_emulator_set_settings(&settings);
}

phi_emulator_counters read_counters(void)
{
    phi_emulator_counters counters;
    phi_emulator_get_counters(&counters);
    return counters;
}

void *upload(const void *host, size_t bytes)
{
    void *device = NULL;
    SUCCEEDS(cudaMalloc(&device, bytes));
    SUCCEEDS(cudaMemcpy(device, host, bytes, cudaMemcpyHostToDevice));
    SUCCEEDS(cudaDeviceSynchronize());
    return device;
}

void download(void *host, const void *device, size_t bytes)
{
    SUCCEEDS(cudaMemcpy(host, device, bytes, cudaMemcpyDeviceToHost));
}

float *upload_values(void)
{
    float values[VALUE_COUNT];
    for (int i = 0; i < VALUE_COUNT; i++) values[i] = (float)(i + 1);
    return upload(values, sizeof values);
}

float *upload_zero(void)
{
    return upload(&(float){0}, sizeof(float));
}

float download_float(const float *device)
{
    float value = 0;
    download(&value, device, sizeof value);
    return value;
}

float sum_values(planted_fault fault)
{
    float *values = upload_values(), *total = upload_zero();
    SUCCEEDS(launch_sum(fault, values, VALUE_COUNT, total, 2, NULL));
    const float sum = download_float(total);
    SUCCEEDS(cudaFree(values));
    SUCCEEDS(cudaFree(total));
    return sum;
}

void expect_death(void (*misuse)(void), const char *message)
{
    FILE *log = tmpfile();
    cr_assert_not_null(log);
    const pid_t child = fork();
    cr_assert_geq(child, 0);
    if (child == 0) {
        dup2(fileno(log), STDERR_FILENO);
        misuse();
        _exit(0);
    }
    int status = 0;
    cr_assert_eq(waitpid(child, &status, 0), child);
    char printed[4096] = "";
    rewind(log);
    printed[fread(printed, 1, sizeof printed - 1, log)] = '\0';
    fclose(log);
    cr_assert_neq(status, 0, "the fault went unnoticed");
    cr_assert_not_null(strstr(printed, message), "no '%s' in: %s", message, printed);
}
