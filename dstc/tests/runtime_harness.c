/* Runs a compiled model's parts in turn, for as long as standard input has their inputs, and then
 * tries what the runtime must refuse. The processor's memory is a cache that only the hooks move. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "dstc_model.h"
#include "platform.h"

#define EXPECT(holds) \
    if (!(holds)) return fprintf(stderr, "not so: %s\n", #holds), 1

static uint8_t cache[DSTC_MODEL_MEMORY_BYTES] __attribute__((aligned(64))), *ram;
static uint8_t image[DSTC_MODEL_IMAGE_BYTES];
static float values[4096];
static unsigned writes, sleeps;

static uint32_t get(void *context, uint32_t offset) { return (void)context, platform_read(offset); }
static uint32_t get_nothing(void *context, uint32_t offset) { return (void)context, 0 * offset; }

static void set(void *context, uint32_t offset, uint32_t value) {
    ++*(unsigned *)context;
    platform_write(offset, value);
}

static void clean(void *context, const void *start, size_t bytes) {
    (void)context;
    memcpy(ram + ((const uint8_t *)start - cache), start, bytes);
}

static void invalidate(void *context, const void *start, size_t bytes) {
    ptrdiff_t offset = (const uint8_t *)start - cache;
    (void)context;
    memcpy(cache + offset, ram + offset, bytes);
}

static void doze(void *context) {
    (void)context;
    sleeps += platform_read(DSTC_REG_INTERRUPT);
    while (!(platform_read(DSTC_REG_STATUS) & DSTC_STATUS_DONE)) continue;
}

/* It wraps soon after it starts. */
static uint32_t now(void *context) {
    static uint32_t ticks = UINT32_MAX - 2;
    return (void)context, ticks++;
}

static int run(const dstc_rt_device *device, uint32_t number) {
    const dstc_rt_part *part = &dstc_model.parts[number];
    for (const dstc_rt_tensor *t = part->inputs; t < part->inputs + part->input_count; t++) {
        if (fread(values, sizeof *values, t->count, stdin) < t->count) return -1;
        dstc_rt_write_input(device, t, values);
    }
    sleeps = 0;
    EXPECT(dstc_rt_start(device, &dstc_model, number) == DSTC_RT_OK);
    EXPECT(dstc_rt_start(device, &dstc_model, number) == DSTC_RT_BUSY);
    EXPECT(dstc_rt_wait(device) == DSTC_RT_OK && sleeps == (device->sleep != NULL));
    EXPECT(dstc_rt_poll(device) == DSTC_RT_OK && dstc_rt_wait(device) == DSTC_RT_OK);
    EXPECT(!platform_read(DSTC_REG_INTERRUPT));
    for (const dstc_rt_tensor *t = part->outputs; t < part->outputs + part->output_count; t++) {
        dstc_rt_read_output(device, t, values);
        fwrite(values, sizeof *values, t->count, stdout);
    }
    unsigned cycles = (unsigned)dstc_rt_counter(device, DSTC_REG_CYCLES);
    unsigned clipped = (unsigned)dstc_rt_clipped(device);
    return fprintf(stderr, "%s: %u cycles, %u clipped\n", part->inputs[0].name, cycles, clipped), 0;
}

static int refusals(const dstc_rt_device *good) {
    dstc_rt_device bad[] = {*good, *good, *good, *good};
    bad[0].read = get_nothing, bad[1].memory_bytes--, bad[2].bus_address += 4;
    bad[3].bus_address = 0xFFFFFFC0;
    EXPECT(dstc_rt_check(&bad[0], &dstc_model) == DSTC_RT_NO_ACCELERATOR);
    for (int n = 1; n < 4; n++) EXPECT(dstc_rt_start(&bad[n], &dstc_model, 0) == DSTC_RT_BAD_MEMORY);
    EXPECT(dstc_rt_start(good, &dstc_model, dstc_model.part_count) == DSTC_RT_NO_SUCH_PART);
    EXPECT(dstc_rt_load(good, &dstc_model, image, sizeof image - 1) == DSTC_RT_BAD_IMAGE);
    image[sizeof image / 2] ^= 1;
    EXPECT(dstc_rt_load(good, &dstc_model, image, sizeof image) == DSTC_RT_BAD_IMAGE);

    EXPECT(dstc_rt_start(good, &dstc_model, 0) == DSTC_RT_OK);
    EXPECT(dstc_rt_wait_for(good, now, 5) == DSTC_RT_TIMEOUT && now(NULL) == 3);
    dstc_rt_abandon(good);
    EXPECT(dstc_rt_wait_for(good, now, UINT32_MAX) == DSTC_RT_NO_JOB);
    EXPECT(dstc_rt_start(good, &dstc_model, 0) == DSTC_RT_OK);
    EXPECT(dstc_rt_wait_for(good, now, UINT32_MAX) == DSTC_RT_OK);
    EXPECT(dstc_rt_poll(&bad[0]) == DSTC_RT_NO_JOB);

    ram[dstc_model.parts[0].program] = 0xEE;
    EXPECT(dstc_rt_start(good, &dstc_model, 0) == DSTC_RT_OK);
    EXPECT(dstc_rt_wait(good) == DSTC_RT_FAULT && dstc_rt_fault(good) == DSTC_FAULT_INSTRUCTION);
    uint8_t *in_place = cache + dstc_model.parts[0].output_end;
    if (dstc_model.part_count == 1) {
        EXPECT(dstc_rt_load(good, &dstc_model, in_place, sizeof image) == DSTC_RT_OK);
        EXPECT(dstc_rt_start(good, &dstc_model, 0) == DSTC_RT_OK && dstc_rt_wait(good) == DSTC_RT_OK);
    }
    return fprintf(stderr, "all refusals held\n"), 0;
}

int main(int count, char **arguments) {
    dstc_rt_device device = {get, set, clean, invalidate, NULL, &writes, cache, sizeof cache, 0};
    ram = platform_memory(sizeof cache, &device.bus_address);
    memset(cache, 0xA5, sizeof cache);
    EXPECT(count == 2 && fread(image, sizeof image, 1, fopen(arguments[1], "rb")));
    dstc_rt_status status = dstc_rt_load(&device, &dstc_model, image, sizeof image);
    if (status == DSTC_RT_OTHER_HARDWARE) {
        EXPECT(dstc_rt_start(&device, &dstc_model, 0) == status && !writes);
        return fprintf(stderr, "other hardware, and no register was written\n"), 0;
    }
    EXPECT(status == DSTC_RT_OK && dstc_rt_wait(&device) == DSTC_RT_NO_JOB);
    int failed = 0;
    for (uint32_t n = 0; !(failed = run(&device, n % dstc_model.part_count)); n++)
        device.sleep = device.sleep ? NULL : doze;
    return failed > 0 || refusals(&device);
}
