/* From dstc; Apache-2.0. */
#include "dstc_runtime.h"

enum { NEEDED_VERSION = 3, AXES = 4 };

/* Orders all earlier accesses to memory and to devices before all later ones. The fences for threads
 * of RISC-V and Arm leave devices out. With a compiler unlike GCC and Clang, define it yourself. */
#ifndef DSTC_RT_BARRIER
#if !defined(__GNUC__)
#define DSTC_RT_BARRIER() ((void)0)
#elif defined(__riscv)
#define DSTC_RT_BARRIER() __asm__ volatile("fence iorw, iorw" ::: "memory")
#elif defined(__ARM_ARCH_PROFILE)
#define DSTC_RT_BARRIER() __asm__ volatile("dsb sy" ::: "memory")
#else
#define DSTC_RT_BARRIER() __atomic_thread_fence(__ATOMIC_SEQ_CST)
#endif
#endif

/* Volatile, so that no access moves past one to a register, and no loop becomes a call. */
typedef volatile uint8_t shared_byte;
typedef volatile dstc_operand shared_operand;
typedef volatile dstc_sum shared_sum;

static uint32_t get(const dstc_rt_device *device, uint32_t offset) {
    return device->read(device->context, offset);
}

static void set(const dstc_rt_device *device, uint32_t offset, uint32_t value) {
    device->write(device->context, offset, value);
}

static void *at(const dstc_rt_device *device, uint32_t address) {
    return (uint8_t *)device->memory + address;
}

static void clean(const dstc_rt_device *device, uint32_t address, uint32_t bytes) {
    if (device->clean) device->clean(device->context, at(device, address), bytes);
}

static uint32_t adler32(const uint8_t *bytes, size_t count) {
    enum { MODULUS = 65521 };
    uint32_t low = 1, high = 0;
    while (count--) {
        if ((low += *bytes++) >= MODULUS) low -= MODULUS;
        if ((high += low) >= MODULUS) high -= MODULUS;
    }
    return high << 16 | low;
}

dstc_rt_status dstc_rt_check(const dstc_rt_device *device, const dstc_rt_model *model) {
    if (get(device, DSTC_REG_ID) != DSTC_ID_VALUE) return DSTC_RT_NO_ACCELERATOR;
    if (get(device, DSTC_REG_VERSION) > NEEDED_VERSION ||
        get(device, DSTC_REG_NEWEST) < NEEDED_VERSION ||
        get(device, DSTC_REG_ARRAY) != model->array || get(device, DSTC_REG_BUILD) != model->build ||
        get(device, DSTC_REG_A_SIZE) != model->a_size ||
        get(device, DSTC_REG_B_SIZE) != model->b_size)
        return DSTC_RT_OTHER_HARDWARE;
    if (!device->memory || device->memory_bytes < model->memory_bytes ||
        ((uintptr_t)device->memory | device->bus_address) % DSTC_LINE_BYTES ||
        device->bus_address > UINT32_MAX - (model->memory_bytes - 1))
        return DSTC_RT_BAD_MEMORY;
    return get(device, DSTC_REG_STATUS) & DSTC_STATUS_BUSY ? DSTC_RT_BUSY : DSTC_RT_OK;
}

dstc_rt_status dstc_rt_load(const dstc_rt_device *device, const dstc_rt_model *model,
                            const void *image, size_t image_bytes) {
    const uint8_t *next = (const uint8_t *)image;
    dstc_rt_status status = dstc_rt_check(device, model);
    if (status != DSTC_RT_OK) return status;
    if (image_bytes != model->image_bytes || adler32(next, image_bytes) != model->image_checksum)
        return DSTC_RT_BAD_IMAGE;
    for (const dstc_rt_part *part = model->parts; part < model->parts + model->part_count; part++) {
        shared_sum *inputs = (dstc_sum *)at(device, part->base);
        shared_byte *place = (uint8_t *)at(device, part->base + part->output_end);
        /* Loads read whole lines, so the gaps after the inputs get a value too. */
        for (uint32_t n = 0; n < part->output_start / sizeof(dstc_sum); n++) inputs[n] = 0;
        for (uint32_t n = 0; n < part->image_bytes && place != next; n++) place[n] = next[n];
        next += part->image_bytes;
    }
    clean(device, 0, model->memory_bytes);
    return DSTC_RT_OK;
}

/* Walks a tensor in the order of the caller's array. */
typedef struct {
    uint32_t index[AXES], element;
} cursor;

static void to_first(cursor *place) {
    place->index[0] = place->index[1] = place->index[2] = place->index[3] = place->element = 0;
}

static void advance(cursor *place, const dstc_rt_tensor *tensor) {
    for (int axis = AXES - 1; axis >= 0; axis--) {
        place->element += tensor->strides[axis];
        if (++place->index[axis] < tensor->sides[axis]) return;
        place->element -= tensor->sides[axis] * tensor->strides[axis];
        place->index[axis] = 0;
    }
}

static int32_t within(int32_t value, int32_t low, int32_t high) {
    return value < low ? low : value > high ? high : value;
}

#ifdef DSTC_FRACTION_BITS /* the operands are floats */

enum {
    SIGN_SHIFT = DSTC_OPERAND_BITS - 1,
    BIAS = (1 << (SIGN_SHIFT - DSTC_FRACTION_BITS - 1)) - 1,
    FP32_FRACTION_BITS = 23,
    FP32_BIAS = 127
};
#define FP32_INFINITY 0x7F800000u
#define FP32_NAN 0x7FC00000u
#define FP32_MAGNITUDE 0x7FFFFFFFu

typedef union {
    float value;
    uint32_t bits;
    int32_t signed_bits;
} fp32;

/* An integer in the order of the floats, with -0 below +0. It is its own inverse. */
static int32_t rank(int32_t bits) { return bits < 0 ? bits ^ INT32_MAX : bits; }

/* From an FP32's magnitude to an operand's, to nearest even. It may pass the largest. */
static uint32_t narrowed(uint32_t magnitude) {
    int32_t field = within((int32_t)(magnitude >> FP32_FRACTION_BITS), 1, 255);
    uint32_t significand = magnitude - ((uint32_t)(field - 1) << FP32_FRACTION_BITS);
    int32_t exponent = field - FP32_BIAS + BIAS, subnormal = exponent < 1 ? 1 - exponent : 0;
    int32_t dropped = within(FP32_FRACTION_BITS - DSTC_FRACTION_BITS + subnormal, 1, 31);
    significand += (UINT32_C(1) << (dropped - 1)) - 1 + (significand >> dropped & 1);
    return ((uint32_t)(exponent + subnormal - 1) << DSTC_FRACTION_BITS) + (significand >> dropped);
}

static dstc_operand to_operand(const dstc_rt_tensor *input, float value, uint32_t *lost) {
    fp32 sum = {value};
    if ((sum.bits & FP32_MAGNITUDE) > FP32_INFINITY) return ++*lost, DSTC_OPERAND_NAN;
    int32_t given = rank(sum.signed_bits), kept = within(given, rank(input->low), rank(input->high));
    sum.signed_bits = rank(kept);
    uint32_t magnitude = narrowed(sum.bits & FP32_MAGNITUDE);
    *lost += magnitude > DSTC_OPERAND_LARGEST || (kept != given && input->saturates[kept < given]);
    if (magnitude > DSTC_OPERAND_LARGEST) magnitude = DSTC_OPERAND_LARGEST + 1;
    if (magnitude == DSTC_OPERAND_NAN) return DSTC_OPERAND_NAN; /* a type with no infinity */
    return (dstc_operand)(sum.bits >> 31 << SIGN_SHIFT | magnitude);
}

static dstc_sum to_sum(dstc_operand operand) {
    uint32_t magnitude = operand & ((1u << SIGN_SHIFT) - 1);
    int32_t field = within((int32_t)(magnitude >> DSTC_FRACTION_BITS), 1, 255);
    uint32_t significand = magnitude - ((uint32_t)(field - 1) << DSTC_FRACTION_BITS);
    fp32 sum = {.bits = (uint32_t)(field - BIAS + FP32_BIAS) << FP32_FRACTION_BITS};
    if (magnitude <= DSTC_OPERAND_LARGEST)
        sum.value *= (float)significand / (1 << DSTC_FRACTION_BITS);
    else if (magnitude == DSTC_OPERAND_LARGEST + 1 && magnitude != DSTC_OPERAND_NAN)
        sum.bits = FP32_INFINITY;
    else
        sum.bits = FP32_NAN;
    return operand >> SIGN_SHIFT ? -sum.value : sum.value;
}

#else /* the operands are integers */

#define FARTHEST 0x1p30f

static int32_t to_nearest_even(float value) {
    if (!(value > -FARTHEST && value < FARTHEST))
        return value > 0 ? (int32_t)FARTHEST : value < 0 ? -(int32_t)FARTHEST : 0;
    int32_t whole = (int32_t)value;
    float rest = value - (float)whole;
    if (rest > 0.5f || (rest >= 0.5f && whole % 2)) return whole + 1;
    if (rest < -0.5f || (rest <= -0.5f && whole % 2)) return whole - 1;
    return whole;
}

static dstc_operand to_operand(const dstc_rt_tensor *input, float value, uint32_t *lost) {
    int32_t given = to_nearest_even(value) + input->zero;
    int32_t kept = within(given, input->low, input->high);
    *lost += value != value || (kept != given && input->saturates[kept < given]);
    return (dstc_operand)kept;
}

static dstc_sum to_sum(dstc_operand operand) { return operand; }

#endif

uint32_t dstc_rt_write_checked_input(const dstc_rt_device *device, const dstc_rt_tensor *input,
                                     const float *values) {
    shared_operand *elements = (dstc_operand *)at(device, input->address);
    int scaled = input->scale != 1;
    uint32_t lost = 0;
    cursor place;
    to_first(&place);
    for (uint32_t n = 0; n < input->count; n++, advance(&place, input)) {
        volatile float value = values[n]; /* so that each step rounds, and none is fused */
        if (input->gains) {
            value = value * input->gains[place.index[input->channel_axis]];
            value = value + input->offsets[place.index[input->channel_axis]];
        }
        if (scaled) value = value / input->scale;
        elements[place.element] = to_operand(input, value, &lost);
    }
    clean(device, input->address, input->bytes);
    return lost;
}

void dstc_rt_write_input(const dstc_rt_device *device, const dstc_rt_tensor *input,
                         const float *values) {
    dstc_rt_write_checked_input(device, input, values);
}

dstc_rt_status dstc_rt_write_quantised(const dstc_rt_device *device, const dstc_rt_tensor *input,
                                       const void *values) {
    if (input->type == DSTC_RT_REAL) return DSTC_RT_NOT_QUANTISED;
    shared_operand *elements = (dstc_operand *)at(device, input->address);
    cursor place;
    to_first(&place);
    for (uint32_t n = 0; n < input->count; n++, advance(&place, input)) {
        int32_t own = input->type == DSTC_RT_INT8 ? ((const int8_t *)values)[n]
                                                  : ((const uint8_t *)values)[n];
        elements[place.element] = (dstc_operand)within(own + input->offset, input->low, input->high);
    }
    clean(device, input->address, input->bytes);
    return DSTC_RT_OK;
}

dstc_rt_status dstc_rt_start(const dstc_rt_device *device, const dstc_rt_model *model,
                             uint32_t part) {
    dstc_rt_status status = dstc_rt_check(device, model);
    if (status != DSTC_RT_OK) return status;
    if (part >= model->part_count) return DSTC_RT_NO_SUCH_PART;
    const dstc_rt_part *own = &model->parts[part];
    set(device, DSTC_REG_CONTROL, DSTC_CONTROL_ACKNOWLEDGE);
    set(device, DSTC_REG_INTERRUPT, device->sleep ? DSTC_INTERRUPT_ENABLE : 0);
    set(device, DSTC_REG_BASE, device->bus_address + own->base);
    set(device, DSTC_REG_PROGRAM, own->program);
    set(device, DSTC_REG_LENGTH, own->length);
    set(device, DSTC_REG_OUTPUT_START, own->output_start);
    set(device, DSTC_REG_OUTPUT_END, own->output_end);
    DSTC_RT_BARRIER(); /* the inputs are in memory, and the last job's outputs have been read */
    set(device, DSTC_REG_CONTROL, DSTC_CONTROL_START);
    DSTC_RT_BARRIER(); /* no read of STATUS overtakes the start */
    return DSTC_RT_OK;
}

dstc_rt_status dstc_rt_poll(const dstc_rt_device *device) {
    uint32_t status = get(device, DSTC_REG_STATUS);
    if (status & DSTC_STATUS_BUSY) return DSTC_RT_BUSY;
    if (!(status & DSTC_STATUS_DONE)) return DSTC_RT_NO_JOB;
    set(device, DSTC_REG_INTERRUPT, 0);
    DSTC_RT_BARRIER(); /* no access to an output or an input comes before the job's end */
    return status & DSTC_STATUS_FAULT ? DSTC_RT_FAULT : DSTC_RT_OK;
}

dstc_rt_status dstc_rt_wait(const dstc_rt_device *device) {
    dstc_rt_status status;
    while ((status = dstc_rt_poll(device)) == DSTC_RT_BUSY)
        if (device->sleep) device->sleep(device->context);
    return status;
}

dstc_rt_status dstc_rt_wait_for(const dstc_rt_device *device, uint32_t (*now)(void *context),
                                uint32_t ticks) {
    uint32_t last = now(device->context);
    for (;;) {
        /* The clock is read first, so that a job which ends in time is never called late. */
        uint32_t passed = now(device->context) - last;
        dstc_rt_status status = dstc_rt_poll(device);
        if (status != DSTC_RT_BUSY) return status;
        if (passed >= ticks) return DSTC_RT_TIMEOUT;
        last += passed, ticks -= passed;
    }
}

void dstc_rt_abandon(const dstc_rt_device *device) {
    set(device, DSTC_REG_CONTROL, DSTC_CONTROL_RESET);
    DSTC_RT_BARRIER();
}

static void invalidate(const dstc_rt_device *device, const dstc_rt_tensor *output) {
    if (device->invalidate)
        device->invalidate(device->context, at(device, output->address), output->bytes);
    DSTC_RT_BARRIER();
}

void dstc_rt_read_output(const dstc_rt_device *device, const dstc_rt_tensor *output, float *values) {
    void *elements = at(device, output->address);
    cursor place;
    to_first(&place);
    invalidate(device, output);
    for (uint32_t n = 0; n < output->count; n++, advance(&place, output)) {
        dstc_sum sum = output->element_bytes == sizeof sum
                           ? ((shared_sum *)elements)[place.element]
                           : to_sum(((shared_operand *)elements)[place.element]);
        values[n] = (float)(sum - (dstc_sum)output->zero) * output->scale;
    }
}

dstc_rt_status dstc_rt_read_quantised(const dstc_rt_device *device, const dstc_rt_tensor *output,
                                      void *values) {
    if (output->type == DSTC_RT_REAL) return DSTC_RT_NOT_QUANTISED;
    shared_operand *elements = (dstc_operand *)at(device, output->address);
    cursor place;
    to_first(&place);
    invalidate(device, output);
    for (uint32_t n = 0; n < output->count; n++, advance(&place, output))
        ((uint8_t *)values)[n] = (uint8_t)(elements[place.element] - output->offset);
    return DSTC_RT_OK;
}

uint64_t dstc_rt_clipped(const dstc_rt_device *device) {
    return dstc_rt_counter(device, DSTC_REG_CLIPPED);
}

uint32_t dstc_rt_fault(const dstc_rt_device *device) {
    return (get(device, DSTC_REG_STATUS) & DSTC_STATUS_FAULT) >> DSTC_STATUS_FAULT_SHIFT;
}

uint64_t dstc_rt_counter(const dstc_rt_device *device, uint32_t offset) {
    return get(device, offset) | (uint64_t)get(device, offset + 4) << 32;
}
