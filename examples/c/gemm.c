/* One tile of D = A*B on the accelerator, with nothing but its generated header. */
#include <stdio.h>

#include "dstc_accelerator.h"
#include "platform.h"

enum { T = DSTC_TILE, K = 4 * DSTC_BLOCK_STEPS };

/* The job's memory. Each part gets room to spare, and starts on a line. */
enum { A = 0x0000, B = 0x1000, D = 0x2000, PROGRAM = 0x3000, SIZE = 0x4000 };

/* 0 to 3 in the design's operand type. */
#if DSTC_OPERAND_BITS == 16 && DSTC_VARIANT == 0
static const dstc_operand NUMBERS[] = {0, 0x3C00, 0x4000, 0x4200}; /* fp16 */
#elif DSTC_OPERAND_BITS == 16
static const dstc_operand NUMBERS[] = {0, 0x3F80, 0x4000, 0x4040}; /* bf16 */
#elif DSTC_VARIANT == 2
static const dstc_operand NUMBERS[] = {0, 0x38, 0x40, 0x44}; /* fp8e4m3 */
#elif DSTC_VARIANT == 3
static const dstc_operand NUMBERS[] = {0, 0x3C, 0x40, 0x42}; /* fp8e5m2 */
#else
static const dstc_operand NUMBERS[] = {0, 1, 2, 3};
#endif

static int a(int row, int k) { return (row + k) % 3 ? 0 : 1 + (row + 2 * k) / 3 % 3; }
static int b(int column, int k) { return (column * k + k / 2) % 4; }

/* A slab of K pieces in which every block is stored. */
static void encode(uint8_t *slab, int (*element)(int, int)) {
    dstc_slab_header *header = (dstc_slab_header *)slab;
    uint8_t *bitmaps = slab + DSTC_LINE_BYTES;
    int bitmap_lines = (K * T / 8 + DSTC_LINE_BYTES - 1) / DSTC_LINE_BYTES;
    dstc_operand *values = (dstc_operand *)(bitmaps + bitmap_lines * DSTC_LINE_BYTES);
    header->blocks = (1u << K / DSTC_BLOCK_STEPS) - 1;
    for (int bit = 0; bit < K * T; bit++) {
        int value = element(bit % T, bit / T);
        if (value) {
            bitmaps[bit / 8] |= 1 << bit % 8;
            values[header->count++] = NUMBERS[value];
        }
    }
}

int main(void) {
    uint32_t base;
    uint8_t *memory = platform_memory(SIZE, &base);
    if (platform_read(DSTC_REG_ID) != DSTC_ID_VALUE) return 2;

    encode(memory + A, a);
    encode(memory + B, b);
    dstc_instruction *program = (dstc_instruction *)(memory + PROGRAM);
    uint32_t length = 0;
    program[length++] = dstc_target(DSTC_VERSION_VALUE, T, DSTC_OPERAND_BITS);
    program[length++] = dstc_load(DSTC_PAD_A0, 0, A, 0, 0);
    program[length++] = dstc_load(DSTC_PAD_B, 0, B, 0, 0);
    program[length++] = dstc_wait(0, DSTC_ANY, 0);
    program[length++] = dstc_spwmma(DSTC_PAD_A0, 0, 0, 0, 0);
    program[length++] = dstc_store(0, 0, 0, D);

    platform_write(DSTC_REG_BASE, base);
    platform_write(DSTC_REG_PROGRAM, PROGRAM);
    platform_write(DSTC_REG_LENGTH, length);
    platform_write(DSTC_REG_OUTPUT_START, D);
    platform_write(DSTC_REG_OUTPUT_END, D + DSTC_TILE_BYTES);
    platform_write(DSTC_REG_CONTROL, DSTC_CONTROL_START);
    uint32_t status;
    do status = platform_read(DSTC_REG_STATUS);
    while (!(status & DSTC_STATUS_DONE));

    const dstc_sum *d = (const dstc_sum *)(memory + D);
    int right = 0;
    for (int at = 0; at < T * T; at++) {
        int sum = 0;
        for (int k = 0; k < K; k++) sum += a(at / T, k) * b(at % T, k);
        right += d[at] == (dstc_sum)sum;
    }
    unsigned fault = (status & DSTC_STATUS_FAULT) >> DSTC_STATUS_FAULT_SHIFT;
    printf("%d of %d sums right, fault %u, %u products in %u cycles\n", right, T * T, fault,
           (unsigned)platform_read(DSTC_REG_PRODUCTS), (unsigned)platform_read(DSTC_REG_CYCLES));
    return right != T * T || fault != DSTC_FAULT_NONE;
}
