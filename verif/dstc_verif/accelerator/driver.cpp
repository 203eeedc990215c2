// The accelerator's Verilog between a processor's register accesses and an AXI memory.
// `compiled.py` declares the same struct.
#include <deque>
#include <random>
#include <vector>

#include "harness.h"
#include "verilated_syms.h"

struct Memory {
    uint8_t* bytes;
    int64_t base, size;                    // any other address gets DECERR
    int64_t writable_start, writable_end;  // a write elsewhere is counted, and not made
    int64_t latency, stall_percent, seed;
    int64_t cycles, stray_writes, broken_rules;
};

struct Burst {
    int64_t address, beats, due;
    bool failed;
};

// Adds up the counters' events, and notes the sums in the very cycle in which POSITION reaches each
// mark. Reading the counters over AXI4-Lite would take many cycles, in which they run on.
struct Profiler {
    const uint32_t* position = nullptr;
    std::vector<std::pair<const uint8_t*, int64_t>> counters;  // each one's event, and its sum
    const int64_t *mark = nullptr, *end = nullptr;
    int64_t* readings = nullptr;
    uint32_t before = 0;

    void sample() {
        if (mark == end) return;
        if (*position == *mark && before + 1 == *position) {
            for (const auto& [event, sum] : counters) *readings++ = sum;
            mark++;
        }
        before = *position;
        for (auto& [event, sum] : counters) sum += *event;
    }
};

enum Outcome { INTERRUPTED, RUNNING, STUCK };
constexpr int DECERR = 3;

struct System : Harness {
    using Harness::Harness;

    Memory* memory = nullptr;
    std::minstd_rand random;
    std::deque<Burst> reads, writes, responses;
    int64_t quiet = 0;
    Profiler profiler;

    // A signal that the build has made public.
    void* peek(const char* name) {
        for (const auto& [_, scope] : *context.scopeNameMap())
            if (const VerilatedVar* signal = scope->varFind(name)) return signal->datap();
        return nullptr;
    }

    bool willing() { return !memory->stall_percent || int(random() % 100) >= memory->stall_percent; }
    bool due(const std::deque<Burst>& bursts) {
        return !bursts.empty() && bursts.front().due <= memory->cycles && willing();
    }

    uint8_t* find(int64_t address) {
        const int64_t offset = address - memory->base;
        return offset >= 0 && offset + BUS_BYTES <= memory->size ? memory->bytes + offset : nullptr;
    }

    Burst accept(int64_t address, int length) {
        memory->broken_rules += address % 4096 + (length + 1) * BUS_BYTES > 4096;
        return {address, length + 1, memory->cycles + memory->latency, false};
    }

    void offer() {
        if (!top.m_axi_rvalid && due(reads)) {
            const uint8_t* data = find(reads.front().address);
            if (data) put(top.m_axi_rdata, data, BUS_BYTES);
            top.m_axi_rresp = data ? 0 : DECERR;
            top.m_axi_rlast = reads.front().beats == 1;
            top.m_axi_rvalid = 1;
        }
        if (!top.m_axi_bvalid && due(responses)) {
            top.m_axi_bresp = responses.front().failed ? DECERR : 0;
            top.m_axi_bvalid = 1;
        }
        top.m_axi_arready = willing();
        top.m_axi_awready = willing();
        top.m_axi_wready = !writes.empty() && willing();
    }

    void write_beat() {
        Burst& burst = writes.front();
        const int64_t offset = burst.address - memory->base;
        uint8_t* data = find(burst.address);
        burst.failed |= !data;
        if (top.m_axi_wstrb) {
            const bool allowed = offset >= memory->writable_start && offset < memory->writable_end;
            const auto* bytes = reinterpret_cast<const uint8_t*>(&top.m_axi_wdata);
            memory->stray_writes += !allowed;
            for (int n = 0; n < BUS_BYTES && data && allowed; n++)
                if (uint64_t{top.m_axi_wstrb} >> n & 1) data[n] = bytes[n];
        }
        burst.address += BUS_BYTES;
        memory->broken_rules += top.m_axi_wlast != (--burst.beats == 0);
        if (burst.beats) return;
        burst.due = memory->cycles + memory->latency;
        responses.push_back(burst);
        writes.pop_front();
    }

    // One clock cycle. Returns what `signal` was just before the edge.
    bool cycle(const CData& signal) {
        offer();
        settle();
        const bool sampled = signal;
        const bool read = top.m_axi_rvalid && top.m_axi_rready;
        const bool written = top.m_axi_wvalid && top.m_axi_wready;
        const bool answered = top.m_axi_bvalid && top.m_axi_bready;
        if (written) write_beat();
        if (top.m_axi_arvalid && top.m_axi_arready)
            reads.push_back(accept(top.m_axi_araddr, top.m_axi_arlen));
        if (top.m_axi_awvalid && top.m_axi_awready)
            writes.push_back(accept(top.m_axi_awaddr, top.m_axi_awlen));
        tick();
        profiler.sample();
        if (read) {
            top.m_axi_rvalid = 0;
            reads.front().address += BUS_BYTES;
            if (--reads.front().beats == 0) reads.pop_front();
        }
        if (answered) top.m_axi_bvalid = 0, responses.pop_front();
        memory->cycles++;
        quiet = read || written ? 0 : quiet + 1;
        return sampled;
    }

    // The control port answers within a few cycles, whatever the job does.
    void await(const CData& signal) {
        int waited = 0;
        while (!cycle(signal) && waited < 100) waited++;
        memory->broken_rules += waited == 100;
    }
};

EXPORT System* open_accelerator(const char* wave_path) { return new System(wave_path); }

EXPORT void close_accelerator(System* system) { delete system; }

#ifdef MUTANTS
EXPORT void select_mutant(System* system, int mutant) {
    system->top.mutant = mutant;
    system->reset();
}
#endif

EXPORT void attach_memory(System* system, Memory* memory) {
    system->memory = memory;
    system->random.seed(memory->seed);
    system->quiet = 0;
}

// `readings` gets a row for each mark, with a column for each name. False if a signal is missing.
EXPORT bool profile(System* system, const int64_t* marks, int count, const char** names, int columns,
                    int64_t* readings) {
    Profiler& profiler = system->profiler = {nullptr, {}, marks, marks + count, readings};
    if (!count) return true;
    bool found = (profiler.position = static_cast<uint32_t*>(system->peek("position")));
    for (int n = 0; n < columns; n++)
        found &= bool(profiler.counters.emplace_back(static_cast<uint8_t*>(system->peek(names[n])), 0).first);
    return found;
}

EXPORT void write_register(System* system, uint32_t offset, uint32_t value) {
    Vtop& top = system->top;
    top.s_axil_awaddr = offset, top.s_axil_wdata = value, top.s_axil_wstrb = 0xF;
    top.s_axil_awvalid = top.s_axil_wvalid = top.s_axil_bready = 1;
    system->await(top.s_axil_awready);
    top.s_axil_awvalid = top.s_axil_wvalid = 0;
    system->await(top.s_axil_bvalid);
}

EXPORT uint32_t read_register(System* system, uint32_t offset) {
    Vtop& top = system->top;
    top.s_axil_araddr = offset;
    top.s_axil_arvalid = top.s_axil_rready = 1;
    system->await(top.s_axil_arready);
    top.s_axil_arvalid = 0;
    system->await(top.s_axil_rvalid);
    return top.s_axil_rdata;
}

// Runs until the interrupt, for at most `cycles`, and at most `patience` with no data on the bus.
EXPORT int await_interrupt(System* system, int64_t cycles, int64_t patience) {
    for (; cycles && !system->top.irq; cycles--) {
        system->cycle(system->top.irq);
        if (system->quiet > patience) return STUCK;
    }
    return system->top.irq ? INTERRUPTED : RUNNING;
}

EXPORT int open_bursts(System* system) {
    return system->reads.size() + system->writes.size() + system->responses.size();
}
