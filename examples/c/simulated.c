/* platform.h on the simulated Verilog. The clock runs during register accesses. */
#include <stdlib.h>

#include "platform.h"

/* From dstc_verif/accelerator/driver.cpp. */
struct Memory {
    uint8_t *bytes;
    int64_t base, size, writable_start, writable_end, latency, stall_percent, seed;
    int64_t cycles, stray_writes, broken_rules;
};
struct System *open_accelerator(const char *wave_path);
void attach_memory(struct System *, struct Memory *);
uint32_t read_register(struct System *, uint32_t offset);
void write_register(struct System *, uint32_t offset, uint32_t value);

static struct System *accelerator;
static struct Memory memory = {.base = 0x10000000, .latency = 40};

uint8_t *platform_memory(uint32_t size, uint32_t *bus_address) {
    memory.bytes = calloc(size, 1);
    memory.size = memory.writable_end = size;
    accelerator = open_accelerator("");
    attach_memory(accelerator, &memory);
    *bus_address = (uint32_t)memory.base;
    return memory.bytes;
}

uint32_t platform_read(uint32_t offset) { return read_register(accelerator, offset); }

void platform_write(uint32_t offset, uint32_t value) { write_register(accelerator, offset, value); }
