// The micro-kernel's ABI, in any of the four languages. After a base and an offset for each operand come these scalars.
// Offsets into lhs and rhs count pairs of elements along K; the accumulator's offset and stride count elements.

#define N0 16

#if STRIDED
#define SCALAR_PARAMETERS int acc_stride, int k_outer, int tiles_m, int tiles_n, int tiles_k
#define ACC_STRIDE acc_stride
#else
#define SCALAR_PARAMETERS int k_outer, int tiles_m, int tiles_n, int tiles_k
#define ACC_STRIDE (M0 * N0)
#endif

// What the caller passes: constants that fold, or its own arguments, which no compiler can see through.
#if INLINE && STRIDED
#define SCALARS M0 * N0, k_outer, TILES, TILES, TILES
#elif INLINE
#define SCALARS k_outer, TILES, TILES, TILES
#elif STRIDED
#define SCALARS acc_stride, k_outer, tiles_m, tiles_n, tiles_k
#else
#define SCALARS k_outer, tiles_m, tiles_n, tiles_k
#endif

// Where the caller finds the operands of a tile, counted row by row.
#define LHS_OFFSET(tile) ((tile) / n_outer * k_outer * TILES * TILES * M0)
#define RHS_OFFSET(tile) ((tile) % n_outer * k_outer * TILES * TILES * N0)
#define ACC_OFFSET(tile) ((tile) * TILES * TILES * M0 * N0)

// Where the micro-kernel finds fragment (i, j), and its operands at step t of the outer step k.
#define LHS_FRAGMENT(k, i, t) (lhs_offset + (((k) * tiles_m + (i)) * tiles_k + (t)) * M0)
#define RHS_FRAGMENT(k, j, t) (rhs_offset + (((k) * tiles_n + (j)) * tiles_k + (t)) * N0)
#define ACC_FRAGMENT(i, j) (acc_offset + ((i) * tiles_n + (j)) * ACC_STRIDE)
