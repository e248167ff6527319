// EACH_ROW runs ROW(ky) for every row of the filter, in any of the four languages. It is pasted out, or a loop that the
// compiler may unroll, or a loop that it is told to keep, for which the source defines NO_UNROLL.

#if FILTER != 3 && FILTER != 5 && FILTER != 7 && FILTER != 9
#error The filter must be 3, 5, 7 or 9 high
#endif

#define ROWS_3 ROW(0) ROW(1) ROW(2)
#define ROWS_5 ROWS_3 ROW(3) ROW(4)
#define ROWS_7 ROWS_5 ROW(5) ROW(6)
#define ROWS_9 ROWS_7 ROW(7) ROW(8)

#if KEEP_LOOP
#define EACH_ROW NO_UNROLL for (int row = 0; row < FILTER; row++) ROW(row)
#elif !PASTE_ROWS
#define EACH_ROW for (int row = 0; row < FILTER; row++) ROW(row)
#elif FILTER == 3
#define EACH_ROW ROWS_3
#elif FILTER == 5
#define EACH_ROW ROWS_5
#elif FILTER == 7
#define EACH_ROW ROWS_7
#else
#define EACH_ROW ROWS_9
#endif
