/* Transposes a matrix in tiles of which two fit the L1 cache. */
#include <stdio.h>

#include "sysdetect.h"

#ifndef SYSDETECT_CPU_L1D_CACHE_SIZE
#define SYSDETECT_CPU_L1D_CACHE_SIZE 32768
#endif

/* A tile is one cache line of doubles wide. */
enum { SIZE = 1000, WIDTH = 8, TILE = SYSDETECT_CPU_L1D_CACHE_SIZE / (2 * WIDTH * sizeof(double)) };

static double from[SIZE][SIZE], to[SIZE][SIZE];

int main(void) {
    from[1][SIZE - 1] = 1;
    for (int top = 0; top < SIZE; top += TILE)
        for (int left = 0; left < SIZE; left += WIDTH)
            for (int row = top; row < top + TILE && row < SIZE; row++)
                for (int column = left; column < left + WIDTH; column++)
                    to[column][row] = from[row][column];
    printf("tiles of %d rows\n", TILE);
    return to[SIZE - 1][1] != 1;
}
