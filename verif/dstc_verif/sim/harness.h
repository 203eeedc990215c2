// What every compiled driver needs: the model, its clock and reset, and an optional waveform.
#pragma once

#include <cstdint>
#include <cstring>
#include <string>

#include "Vtop.h"
#if VM_COVERAGE
#include "verilated_cov.h"
#endif
#if VM_TRACE_FST
#include "verilated_fst_c.h"
using Wave = VerilatedFstC;
#elif VM_TRACE_SAIF
#include "verilated_saif_c.h"
using Wave = VerilatedSaifC;
#elif VM_TRACE
#include "verilated_vcd_c.h"
using Wave = VerilatedVcdC;
#endif

#define EXPORT extern "C" __attribute__((visibility("default")))

// Ports of any width are little-endian memory.
template <typename Port> void put(Port& port, const void* bytes, size_t size) {
    std::memcpy(static_cast<void*>(&port), bytes, size);
}

struct Context : VerilatedContext {
    Context() {
        threads(1);
        traceEverOn(VM_TRACE);
    }
};

struct Harness {
    Context context;
    Vtop top{&context};
#if VM_TRACE
    Wave wave;
#endif

    std::string path;  // for the waveform, or for the counts of a build with coverage

    explicit Harness(const char* wave_path) : path(wave_path) {
#if VM_TRACE
        top.trace(&wave, 99);
        wave.open(wave_path);
#endif
        reset();
    }

    ~Harness() {
        top.final();
#if VM_COVERAGE
        context.coveragep()->write(path.c_str());
#endif
    }

    void reset() {
        top.rst = 1;
        settle();
        tick();
        top.rst = 0;
    }

    // After setting the inputs: outputs then show what the next edge will sample.
    void settle() { half_cycle(0); }
    void tick() { half_cycle(1); }

  private:
    void half_cycle(bool level) {
        top.clk = level;
        top.eval();
#if VM_TRACE
        wave.dump(context.time());
#endif
        context.timeInc(5000);
    }
};
