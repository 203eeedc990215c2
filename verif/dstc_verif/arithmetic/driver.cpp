// Streams cases through an arithmetic unit, one a cycle. Each gives LANES results, DELAY cycles on.
#include "harness.h"

EXPORT void run_cases(int64_t count, const uint16_t* a, const uint16_t* b, const uint32_t* sums,
                      uint32_t* results) {
    Harness harness("");
    Vtop& top = harness.top;
    for (int64_t n = 0; n < count + DELAY; n++) {
        if (n < count) {
            top.a = a[n];
            top.b = b[n];
            top.sum = sums[n];
        }
        harness.settle();
        if (n >= DELAY)
            std::memcpy(results + (n - DELAY) * LANES, &top.results, LANES * sizeof *results);
        harness.tick();
    }
}
