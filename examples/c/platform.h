/* What gemm.c needs of a board. On a real one, each is a line or two. */
#include <stdint.h>

/* Zeroed memory that both sides see, and its address on the accelerator's bus. Call it first. */
uint8_t *platform_memory(uint32_t size, uint32_t *bus_address);

uint32_t platform_read(uint32_t offset);
void platform_write(uint32_t offset, uint32_t value);
