// Streams batches through the core's Verilog. `compiled.py` declares the same structs.
#include <random>

#include "harness.h"

struct Side {
    const uint64_t* bitmap;
    const int64_t* offset;
    const uint8_t* values;
};

struct Packets {
    int64_t* starts;
    int64_t* beat;
    uint32_t* sums;
};

struct Job {
    int64_t tiles;
    const int64_t *starts, *packs;
    Side a, b;
    Packets c, d;
    int64_t d_capacity, two_four;
    int64_t stall_percent, seed, patience;
    int64_t cycles, active, stalls;
};

enum Status { DONE, STUCK, OVERRUN };

// One side of the steps from `first` to before `end`: bitmap after bitmap, and value after value.
template <typename Bitmap, typename Values>
void offer(Bitmap& bitmap_port, Values& values_port, const Side& side, int64_t first, int64_t end) {
    uint64_t bitmap[sizeof(Bitmap) / 8 + 1] = {};
    uint8_t values[2 * TILE * BYTES];
    for (int64_t step = first, bit = 0, count = 0; step < end; step++, bit += TILE) {
        bitmap[bit / 64] |= side.bitmap[step] << bit % 64;
        std::memcpy(values + count * BYTES, side.values + side.offset[step] * BYTES, TILE * BYTES);
        count += __builtin_popcountll(side.bitmap[step]);
    }
    put(bitmap_port, bitmap, sizeof(Bitmap));
    put(values_port, values, TILE * BYTES);
}

EXPORT Harness* open_core(const char* wave_path) { return new Harness(wave_path); }

EXPORT void close_core(Harness* harness) { delete harness; }

EXPORT int run_batch(Harness* harness, Job* job) {
    Vtop& top = harness->top;
    std::minstd_rand random(job->seed);
    auto willing = [&] { return !job->stall_percent || int(random() % 100) >= job->stall_percent; };

    // The core clears its sums after reset; that is no part of a job.
    for (int64_t waited = 0; !top.idle; waited++) {
        if (waited > job->patience) return STUCK;
        harness->settle();
        harness->tick();
    }

    int64_t pack = 0, step_tile = 0, c_beat = 0, c_tile = 0, d_beat = 0, d_tile = 0, quiet = 0;
    while (d_tile < job->tiles) {
        if (!top.step_valid && step_tile < job->tiles && willing()) {
            const int64_t first = job->packs[pack], end = job->packs[pack + 1];
            top.step_valid = 1;
            offer(top.step_a_bitmap, top.step_a_values, job->a, first, end);
            offer(top.step_b_bitmap, top.step_b_values, job->b, first, end);
            top.step_with_c = first == job->starts[step_tile] &&
                              job->c.starts[step_tile] < job->c.starts[step_tile + 1];
            top.step_last = end == job->starts[step_tile + 1];
#if TWO_FOUR
            top.step_two_four = job->two_four;
#endif
        }
        if (!top.c_valid && c_beat < job->c.starts[job->tiles] && willing()) {
            while (job->c.starts[c_tile + 1] <= c_beat) c_tile++;
            top.c_valid = 1;
            top.c_index = job->c.beat[c_beat];
            put(top.c_sums, job->c.sums + c_beat * BEAT_SUMS, 4 * BEAT_SUMS);
            top.c_last = c_beat + 1 == job->c.starts[c_tile + 1];
        }
        top.d_ready = willing();
        harness->settle();

        const bool step_moves = top.step_valid && top.step_ready;
        const bool c_moves = top.c_valid && top.c_ready;
        const bool d_moves = top.d_valid && top.d_ready;
        if (d_moves) {
            if (d_beat == job->d_capacity) return OVERRUN;
            job->d.beat[d_beat] = top.d_index;
            std::memcpy(job->d.sums + d_beat++ * BEAT_SUMS, &top.d_sums, 4 * BEAT_SUMS);
            if (top.d_last) job->d.starts[++d_tile] = d_beat;
        }
        job->cycles++;
        job->active += top.active;
        job->stalls += top.d_valid && !top.d_ready;
        harness->tick();

        if (step_moves) pack++, step_tile += top.step_last, top.step_valid = 0;
        if (c_moves) c_beat++, top.c_valid = 0;
        quiet = step_moves || c_moves || d_moves ? 0 : quiet + 1;
        if (quiet > job->patience) return STUCK;
    }
    return step_tile == job->tiles ? DONE : OVERRUN;
}
