/* Runs a compiled model on the accelerator. Freestanding C99 with no heap and no state of its own,
 * for a little-endian processor. From dstc; Apache-2.0. */
#ifndef DSTC_RUNTIME_H
#define DSTC_RUNTIME_H

#include <stddef.h>
#include <stdint.h>

#include "dstc_accelerator.h"

#ifdef __cplusplus
extern "C" {
#endif

/* What the runtime needs of a board. Each function is given `context`. */
typedef struct {
    uint32_t (*read)(void *context, uint32_t offset); /* a register */
    void (*write)(void *context, uint32_t offset, uint32_t value);

    /* Optional. `clean` writes cached data back to memory, and orders it before later register
     * writes. `invalidate` drops cached data. All ranges are whole lines of 64 bytes. */
    void (*clean)(void *context, const void *start, size_t bytes);
    void (*invalidate)(void *context, const void *start, size_t bytes);

    /* Optional; without it, the runtime polls. With it, the irq pin is enabled, and stays high from
     * a job's end until dstc_rt_poll. It must return when irq is high, and may return sooner. */
    void (*sleep)(void *context);
    void *context;

    void *memory; /* that both sides see; aligned to 64 bytes */
    size_t memory_bytes;
    uint32_t bus_address; /* of that memory, for the accelerator */
} dstc_rt_device;

/* An input or an output. The caller's array holds `count` real numbers, in the model's order. */
typedef struct {
    const char *name;
    uint32_t count;
    uint32_t address; /* of its tiles, from the start of the memory */
    uint32_t bytes;
    uint32_t images, channels, height, width, period_y, period_x;
    float scale; /* a sum stands for scale * (sum - zero) */
    int32_t zero;
} dstc_rt_tensor;

/* What runs with no host between. Most models have one. */
typedef struct {
    uint32_t base; /* from the start of the memory */
    uint32_t program, length, output_start, output_end; /* for the registers of these names */
    uint32_t image_bytes; /* its share of image.bin, which goes at output_end */
    uint32_t input_count, output_count;
    const dstc_rt_tensor *inputs, *outputs;
} dstc_rt_part;

typedef struct {
    uint32_t array, build, a_size, b_size; /* what these registers must hold */
    uint32_t memory_bytes, image_bytes, image_checksum;
    uint32_t part_count;
    const dstc_rt_part *parts;
} dstc_rt_model;

typedef enum {
    DSTC_RT_OK,
    DSTC_RT_BUSY,           /* a job is running */
    DSTC_RT_NO_ACCELERATOR, /* the ID register is not that of dstc */
    DSTC_RT_OTHER_HARDWARE, /* the model was compiled for another design */
    DSTC_RT_BAD_MEMORY,     /* too small, not aligned, or past the end of the bus */
    DSTC_RT_BAD_IMAGE,      /* not this model's image.bin */
    DSTC_RT_NO_SUCH_PART,
    DSTC_RT_FAULT /* the job failed; dstc_rt_fault says why */
} dstc_rt_status;

/* Whether the hardware and the memory suit the model. dstc_rt_load and dstc_rt_start ask too. */
dstc_rt_status dstc_rt_check(const dstc_rt_device *device, const dstc_rt_model *model);

/* Put image.bin into the memory, once for any number of runs. That of a model with one part may be
 * there already, at the part's output_end; it is then only checked. */
dstc_rt_status dstc_rt_load(const dstc_rt_device *device, const dstc_rt_model *model,
                            const void *image, size_t image_bytes);

/* Write each input of a part before it starts. An input stays until it is written again. */
void dstc_rt_write_input(const dstc_rt_device *device, const dstc_rt_tensor *input,
                         const float *values);

dstc_rt_status dstc_rt_start(const dstc_rt_device *device, const dstc_rt_model *model,
                             uint32_t part);

/* DSTC_RT_BUSY until the job has ended, and then how. It clears the interrupt. */
dstc_rt_status dstc_rt_poll(const dstc_rt_device *device);

/* dstc_rt_poll until the job has ended. */
dstc_rt_status dstc_rt_wait(const dstc_rt_device *device);

void dstc_rt_read_output(const dstc_rt_device *device, const dstc_rt_tensor *output, float *values);

/* Of the last job: one of DSTC_FAULT_*, and a counter such as DSTC_REG_CYCLES. */
uint32_t dstc_rt_fault(const dstc_rt_device *device);
uint64_t dstc_rt_counter(const dstc_rt_device *device, uint32_t offset);

#ifdef __cplusplus
}
#endif

#endif
