struct Scalars { int groups; int rounds; int shift; };

[[vk::binding(0)]] StructuredBuffer<float4> matrices;
[[vk::binding(1)]] RWStructuredBuffer<float4> sums;
[[vk::push_constant]] ConstantBuffer<Scalars> scalars;

#if WIDE
struct Data { float4x4 m; };
groupshared Data storage;

void store_row(int r, float4 row) { storage.m[r] = row; }
float4 load_row(int r) { return storage.m[r]; }
#else
groupshared float storage[20];

void store_row(int r, float4 row) {
    const int at = scalars.shift + 4 * r;
    storage[at] = row.x, storage[at + 1] = row.y, storage[at + 2] = row.z, storage[at + 3] = row.w;
}
float4 load_row(int r) {
    const int at = scalars.shift + 4 * r;
    return float4(storage[at], storage[at + 1], storage[at + 2], storage[at + 3]);
}
#endif

[numthreads(THREADS, 1, 1)]
void main(uint3 thread : SV_DispatchThreadID, uint3 group : SV_GroupID) {
    float4x4 sum = (float4x4)0;
    for (int turn = 0; turn < scalars.rounds; turn++) {
        [unroll] for (int r = 0; r < 4; r++) store_row(r, matrices[4 * (group.x * scalars.rounds + turn) + r]);
        GroupMemoryBarrierWithGroupSync();
        [unroll] for (int s = 0; s < 4; s++) sum[s] += load_row(s);
        GroupMemoryBarrierWithGroupSync();
    }
    [unroll] for (int t = 0; t < 4; t++) sums[4 * thread.x + t] = sum[t];
}
