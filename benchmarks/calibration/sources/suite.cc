// Forty entries under Google Benchmark: eight kernels, five times each. EXTRA is the percentage of more work.
#include <benchmark/benchmark.h>

#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <string>

using Kernel = uint64_t(const uint32_t *, uint32_t mask, uint32_t steps);
extern "C" Kernel chain, stream, branchy, tight;

// Data and not code, so that more work moves no function.
static volatile uint32_t percent = 100 + EXTRA;

static void add(const char *name, Kernel *kernel, uint32_t kib, uint32_t steps) {
    static auto data = static_cast<uint32_t *>(std::aligned_alloc(4096, 512 << 10));
    for (uint32_t at = 0, state = 1; at < 128 << 10; at++) data[at] = state = state * 1664525 + 1013904223;
    steps += steps / 100 * (percent - 100);
    for (int copy = 0; copy < 5; copy++) {
        benchmark::RegisterBenchmark((name + ("/" + std::to_string(copy))).c_str(), [=](benchmark::State &state) {
            for (auto _ : state) benchmark::DoNotOptimize(kernel(data, kib * 256 - 1, steps));
        });
    }
}

int main(int argc, char **argv) {
    benchmark::Initialize(&argc, argv);
    add("chain_1us", chain, 4, 1'200);
    add("chain_30us", chain, 4, 36'000);
    add("chain_1ms", chain, 4, 1'200'000);
    add("stream_16KiB", stream, 16, 4'000);
    add("stream_512KiB", stream, 512, 50'000);
    add("branchy_256", branchy, 1, 10'000);
    add("tight_2us", tight, 4, 4'000);
    add("tight_100us", tight, 16, 200'000);
    benchmark::RunSpecifiedBenchmarks();
}
