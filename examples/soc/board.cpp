// What is around the chip: a clock, and a terminal on its UART.
#include <cstdio>

#include "harness.h"

constexpr int TRAPPED = -1, GARBLED = -2, TIMED_OUT = -3, STOP_BIT = 9;

// Returns what the firmware wrote to EXIT, once the UART has fallen silent.
EXPORT int run(int64_t most_cycles) {
    Harness chip("");
    Vtop& top = chip.top;
    int since_start = 0, byte = 0;
    for (int64_t now = 0; now < most_cycles; now++) {
        chip.settle();
        chip.tick();
        if (top.trap) return TRAPPED;
        if (!since_start && top.ended) return top.status;
        if (!since_start && top.tx) continue;
        if (++since_start % BIT_CYCLES != BIT_CYCLES / 2) continue;  // sample in a bit's middle
        if (since_start / BIT_CYCLES < STOP_BIT) {
            byte = (byte | top.tx << 8) >> 1;
        } else {
            if (!top.tx) return GARBLED;
            std::putchar(byte), std::fflush(stdout);
            since_start = 0;
        }
    }
    return TIMED_OUT;
}
