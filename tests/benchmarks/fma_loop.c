/* Prints the FP64 operations that an x86 core does in a cycle. It needs no clock: a chain of integer
   multiplies, each of three cycles, counts the cycles. */
#include <stdint.h>
#include <stdio.h>
#include <x86intrin.h>

enum { CHAINS = 12, STEPS = 200000, TRIES = 200, MULTIPLY_CYCLES = 3 };
typedef double vector __attribute__((vector_size(VECTOR_BITS / 8)));

static uint64_t time_multiplies(void) {
  uint64_t product = 3, start = __rdtsc();
  for (int step = 0; step < STEPS; step++) __asm__ volatile("imul %0, %0" : "+r"(product));
  return __rdtsc() - start;
}

static uint64_t time_multiply_adds(void) {
  vector sums[CHAINS] = {0}, factor = {0};
  uint64_t start = __rdtsc();
  for (int step = 0; step < STEPS; step++) {
#pragma GCC unroll 12
    for (int chain = 0; chain < CHAINS; chain++)
      __asm__ volatile("vfmadd231pd %1, %1, %0" : "+v"(sums[chain]) : "v"(factor));
  }
  return __rdtsc() - start;
}

int main(void) {
  uint64_t multiplies = UINT64_MAX, multiply_adds = UINT64_MAX;
  for (int try = 0; try < TRIES; try++) {
    uint64_t first = time_multiplies(), second = time_multiply_adds();
    if (first < multiplies) multiplies = first;
    if (second < multiply_adds) multiply_adds = second;
  }
  double cycles_a_step = (double)MULTIPLY_CYCLES * multiply_adds / multiplies;
  printf("%f\n", 2.0 * CHAINS * (VECTOR_BITS / 64) / cycles_a_step);
}
