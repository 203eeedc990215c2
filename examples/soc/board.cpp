// What is around the chip: one RAM with a port for the processor and one for the accelerator, and a
// console. Writing to EXIT ends the simulation.
#include <cstdio>
#include <deque>

#include "harness.h"

constexpr uint32_t CONSOLE = 0x10000000, EXIT = 0x10000004;
constexpr int TRAPPED = -1, STRAYED = -2, TIMED_OUT = -3, LATENCY = 10;

struct Burst {
    uint32_t address, beats;
    int64_t due;
};

// Returns what the firmware wrote to EXIT.
EXPORT int run(uint8_t* ram, uint32_t size, int64_t most_cycles) {
    Harness chip("");
    Vtop& top = chip.top;
    std::deque<Burst> reads, writes;
    int responses = 0;
    top.m_axi_arready = top.m_axi_awready = 1;
    top.m_axi_rresp = top.m_axi_bresp = top.mem_ready = 0;
    for (int64_t now = 0; now < most_cycles; now++) {
        if (top.trap) return TRAPPED;
        top.mem_ready = top.mem_valid;
        if (top.mem_valid && top.mem_addr == EXIT) return top.mem_wdata;
        if (top.mem_valid && top.mem_addr == CONSOLE) {
            std::putchar(top.mem_wdata), std::fflush(stdout);
        } else if (top.mem_valid) {
            if (top.mem_addr >= size) return STRAYED;
            put(top.mem_rdata, ram + top.mem_addr, 4);
            for (int byte = 0; byte < 4; byte++)
                if (top.mem_wstrb >> byte & 1) ram[top.mem_addr + byte] = top.mem_wdata >> 8 * byte;
        }

        top.m_axi_rvalid = !reads.empty() && reads.front().due <= now;
        if (top.m_axi_rvalid) {
            if (reads.front().address >= size) return STRAYED;
            put(top.m_axi_rdata, ram + reads.front().address, BUS_BYTES);
            top.m_axi_rlast = reads.front().beats == 1;
        }
        top.m_axi_wready = !writes.empty();
        top.m_axi_bvalid = responses > 0;
        chip.settle();

        if (top.m_axi_rvalid && top.m_axi_rready) {
            reads.front().address += BUS_BYTES;
            if (--reads.front().beats == 0) reads.pop_front();
        }
        responses -= top.m_axi_bvalid && top.m_axi_bready;
        if (top.m_axi_wvalid && top.m_axi_wready) {
            if (writes.front().address >= size) return STRAYED;
            const auto* data = reinterpret_cast<const uint8_t*>(&top.m_axi_wdata);
            for (int byte = 0; byte < BUS_BYTES; byte++)
                if (top.m_axi_wstrb >> byte & 1) ram[writes.front().address + byte] = data[byte];
            writes.front().address += BUS_BYTES;
            if (top.m_axi_wlast) writes.pop_front(), responses++;
        }
        if (top.m_axi_arvalid) reads.push_back({top.m_axi_araddr, top.m_axi_arlen + 1u, now + LATENCY});
        if (top.m_axi_awvalid) writes.push_back({top.m_axi_awaddr, top.m_axi_awlen + 1u, now});
        chip.tick();
    }
    return TIMED_OUT;
}
