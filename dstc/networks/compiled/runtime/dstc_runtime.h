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

    /* Optional. `clean` writes cached data back to memory, and `invalidate` drops cached data.
     * All ranges are whole lines of 64 bytes. */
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

/* The type of a tensor in the model. */
typedef enum { DSTC_RT_REAL, DSTC_RT_INT8, DSTC_RT_UINT8 } dstc_rt_type;

/* An input or an output. The caller's array holds `count` numbers, in the model's order. In the
 * shared memory they are a plain array of elements: dstc_operand, or in some outputs dstc_sum. */
typedef struct {
    const char *name;
    uint32_t count;
    uint32_t address; /* of its elements, from the start of the memory */
    uint32_t bytes;
    uint32_t images, channels, height, width, period_y, period_x; /* both periods are 1 */
    float scale; /* an element stands for scale * (element - zero) */
    int32_t zero;

    /* The caller's array[i][j][k][l] has these sides. That number's element is at the index
     * i * strides[0] + j * strides[1] + k * strides[2] + l * strides[3]. */
    uint32_t sides[4], strides[4];
    uint32_t element_bytes;

    /* Unless the type is DSTC_RT_REAL, an element is the model's own integer plus `offset`. */
    dstc_rt_type type;
    int32_t offset;

    /* An input is clipped to these: integers, or the bits of floats. A bound that `saturates` is
     * only the end of the compiler's range, and no clip of the model's. */
    int32_t low, high;
    uint8_t saturates[2];

    /* If not null, an input's values first become value * gains[c] + offsets[c]. The channel c is
     * the index along `channel_axis`. */
    const float *gains, *offsets;
    uint32_t channel_axis;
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
    DSTC_RT_FAULT,          /* the job failed; dstc_rt_fault says why */
    DSTC_RT_NO_JOB,         /* none was started, it was abandoned, or the registers read as zero */
    DSTC_RT_TIMEOUT,        /* the job still runs */
    DSTC_RT_NOT_QUANTISED   /* the tensor's type is DSTC_RT_REAL; use the calls for floats */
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

/* The same. It returns how many values were out of the program's range, or NaN. */
uint32_t dstc_rt_write_checked_input(const dstc_rt_device *device, const dstc_rt_tensor *input,
                                     const float *values);

/* The same from a quantised model's own int8_t or uint8_t, with no floating-point arithmetic. */
dstc_rt_status dstc_rt_write_quantised(const dstc_rt_device *device, const dstc_rt_tensor *input,
                                       const void *values);

dstc_rt_status dstc_rt_start(const dstc_rt_device *device, const dstc_rt_model *model,
                             uint32_t part);

/* DSTC_RT_BUSY until the job has ended, and then how, until the next one starts. It lowers irq by
 * disabling it. The answer comes from `done` in STATUS, so do not acknowledge that yourself. */
dstc_rt_status dstc_rt_poll(const dstc_rt_device *device);

/* dstc_rt_poll until the job has ended. */
dstc_rt_status dstc_rt_wait(const dstc_rt_device *device);

/* The same for at most `ticks` of the board's clock `now`, which counts up and may wrap at 2^32.
 * It never calls `sleep`, as the interrupt may be what fails. */
dstc_rt_status dstc_rt_wait_for(const dstc_rt_device *device, uint32_t (*now)(void *context),
                                uint32_t ticks);

/* Stop the job. dstc_rt_poll says DSTC_RT_BUSY until memory has answered its open bursts. */
void dstc_rt_abandon(const dstc_rt_device *device);

/* An output as real numbers, or as a quantised model's own int8_t or uint8_t. */
void dstc_rt_read_output(const dstc_rt_device *device, const dstc_rt_tensor *output, float *values);
dstc_rt_status dstc_rt_read_quantised(const dstc_rt_device *device, const dstc_rt_tensor *output,
                                      void *values);

/* How many values the last job overflowed, or clipped where the model does not. Unless it is 0,
 * the outputs may be far from the model's: compile again with samples like this input. */
uint64_t dstc_rt_clipped(const dstc_rt_device *device);

/* Of the last job: one of DSTC_FAULT_*, and a counter such as DSTC_REG_CYCLES. */
uint32_t dstc_rt_fault(const dstc_rt_device *device);
uint64_t dstc_rt_counter(const dstc_rt_device *device, uint32_t offset);

#ifdef __cplusplus
}
#endif

#endif
