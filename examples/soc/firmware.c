/* Classifies each of DIGITS on the accelerator, and sleeps meanwhile. */
#include "digits.h"
#include "dstc_model.h"

#define CONSOLE (*(volatile uint32_t *)0x10000000)
#define REGISTERS ((volatile uint32_t *)0x80000000)

extern const uint8_t image[DSTC_MODEL_IMAGE_BYTES];
static uint8_t memory[DSTC_MODEL_MEMORY_BYTES] __attribute__((aligned(DSTC_LINE_BYTES)));

static uint32_t read(void *context, uint32_t offset) {
    (void)context;
    return REGISTERS[offset / 4];
}

static void write(void *context, uint32_t offset, uint32_t value) {
    (void)context;
    REGISTERS[offset / 4] = value;
}

/* PicoRV32's waitirq, which also wakes for a masked interrupt. So no handler is needed. */
static void sleep(void *context) {
    (void)context;
    __asm__ volatile(".insn r 0x0b, 4, 4, zero, zero, zero" ::: "memory");
}

static const dstc_rt_device device = {
    .read = read,
    .write = write,
    .sleep = sleep,
    .memory = memory,
    .memory_bytes = sizeof memory,
    .bus_address = (uint32_t)memory,
};

static void print(const char *text, uint32_t number) {
    while (*text) CONSOLE = *text++;
    if (number >= 10) print("", number / 10);
    CONSOLE = '0' + number % 10;
}

int main(void) {
    const dstc_rt_part *part = &dstc_model.parts[0];
    dstc_rt_status status = dstc_rt_load(&device, &dstc_model, image, sizeof image);
    int wrong = 0;
    for (uint32_t n = 0; n < sizeof DIGITS / sizeof *DIGITS && status == DSTC_RT_OK; n++) {
        float scores[DSTC_MODEL_OUTPUT_COUNT];
        dstc_rt_write_input(&device, &part->inputs[0], DIGITS[n].pixels);
        status = dstc_rt_start(&device, &dstc_model, 0);
        if (status == DSTC_RT_OK) status = dstc_rt_wait(&device);
        dstc_rt_read_output(&device, &part->outputs[0], scores);

        uint32_t best = 0, same = 0;
        for (uint32_t each = 0; each < DSTC_MODEL_OUTPUT_COUNT; each++) {
            if (scores[each] > scores[best]) best = each;
            same += scores[each] == DIGITS[n].scores[each];
        }
        wrong += best != DIGITS[n].label || same < DSTC_MODEL_OUTPUT_COUNT;
        wrong += dstc_rt_clipped(&device) > 0;
        print("digit ", DIGITS[n].label);
        print(": class ", best);
        print(", scores equal to the reference's ", same);
        print(", accelerator cycles ", (uint32_t)dstc_rt_counter(&device, DSTC_REG_CYCLES));
        CONSOLE = '\n';
    }
    return status == DSTC_RT_OK ? wrong : 100 + (int)status;
}
