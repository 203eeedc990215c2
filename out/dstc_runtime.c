/* From dstc; Apache-2.0. */
#include "dstc_runtime.h"

enum { NEEDED_VERSION = 2, TILE_SUMS = DSTC_TILE * DSTC_TILE };

#define FLOAT_SUMS ((dstc_sum)0.5f > 0)
#define FARTHEST 0x1p30f

/* Volatile, so that no access moves past one to a register, and no loop becomes a call. */
typedef volatile uint8_t shared_byte;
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
        /* The gaps in the inputs' tiles change no result, but zeros there take the least time. */
        for (uint32_t n = 0; n < part->output_start / sizeof(dstc_sum); n++) inputs[n] = 0;
        for (uint32_t n = 0; n < part->image_bytes && place != next; n++) place[n] = next[n];
        next += part->image_bytes;
    }
    clean(device, 0, model->memory_bytes);
    return DSTC_RT_OK;
}

static int32_t to_nearest_even(float value) {
    if (!(value > -FARTHEST && value < FARTHEST))
        return value > 0 ? (int32_t)FARTHEST : value < 0 ? -(int32_t)FARTHEST : 0;
    int32_t whole = (int32_t)value;
    float rest = value - (float)whole;
    if (rest > 0.5f || (rest >= 0.5f && whole % 2)) return whole + 1;
    if (rest < -0.5f || (rest <= -0.5f && whole % 2)) return whole - 1;
    return whole;
}

/* Between the caller's array and the tiles, which form a matrix: down it go the channels of each
 * phase, and across it the pixels of that phase. One of `from` and `to` is null. */
static void transfer(const dstc_rt_device *device, const dstc_rt_tensor *t, const float *from,
                     float *to) {
    shared_sum *tiles = (dstc_sum *)at(device, t->address);
    uint32_t height = (t->height - 1) / t->period_y + 1, width = (t->width - 1) / t->period_x + 1;
    uint32_t words = (t->images * height * width - 1) / DSTC_TILE + 1;
    int as_it_is = FLOAT_SUMS && t->scale == 1;
    for (uint32_t line = 0; line < t->count / t->width; line++) {
        uint32_t y = line % t->height, plane = line / t->height;
        uint32_t first_row = y % t->period_y * t->period_x * t->channels + plane % t->channels;
        uint32_t first_position = (plane / t->channels * height + y / t->period_y) * width;
        for (uint32_t x = 0; x < t->width; x++) {
            uint32_t row = first_row + x % t->period_x * t->channels;
            uint32_t position = first_position + x / t->period_x;
            shared_sum *sum = tiles + (row / DSTC_TILE * words + position / DSTC_TILE) * TILE_SUMS +
                              row % DSTC_TILE * DSTC_TILE + position % DSTC_TILE;
            if (to)
                *to++ = as_it_is ? (float)*sum : (float)(*sum - (dstc_sum)t->zero) * t->scale;
            else if (FLOAT_SUMS)
                *sum = (dstc_sum)(as_it_is ? *from++ : *from++ / t->scale);
            else
                *sum = (dstc_sum)(to_nearest_even(*from++ / t->scale) + t->zero);
        }
    }
}

void dstc_rt_write_input(const dstc_rt_device *device, const dstc_rt_tensor *input,
                         const float *values) {
    transfer(device, input, values, NULL);
    clean(device, input->address, input->bytes);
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
    set(device, DSTC_REG_CONTROL, DSTC_CONTROL_START);
    return DSTC_RT_OK;
}

dstc_rt_status dstc_rt_poll(const dstc_rt_device *device) {
    uint32_t status = get(device, DSTC_REG_STATUS);
    if (status & DSTC_STATUS_BUSY) return DSTC_RT_BUSY;
    set(device, DSTC_REG_CONTROL, DSTC_CONTROL_ACKNOWLEDGE);
    return status & DSTC_STATUS_FAULT ? DSTC_RT_FAULT : DSTC_RT_OK;
}

dstc_rt_status dstc_rt_wait(const dstc_rt_device *device) {
    dstc_rt_status status;
    while ((status = dstc_rt_poll(device)) == DSTC_RT_BUSY)
        if (device->sleep) device->sleep(device->context);
    return status;
}

void dstc_rt_read_output(const dstc_rt_device *device, const dstc_rt_tensor *output, float *values) {
    if (device->invalidate)
        device->invalidate(device->context, at(device, output->address), output->bytes);
    transfer(device, output, NULL, values);
}

uint32_t dstc_rt_fault(const dstc_rt_device *device) {
    return (get(device, DSTC_REG_STATUS) & DSTC_STATUS_FAULT) >> DSTC_STATUS_FAULT_SHIFT;
}

uint64_t dstc_rt_counter(const dstc_rt_device *device, uint32_t offset) {
    return get(device, offset) | (uint64_t)get(device, offset + 4) << 32;
}
