/* Stands in for libacme.so.1: cc -shared -fPIC -o libacme.so.1 standin.c
   ACME_STANDIN lists the cards' PCI buses, as in "4e5f", with "--" for one that is lost. Pairs are linked. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct info { char name[64], address[16], peer[16]; uint64_t memory_size; uint32_t tile_count, link_count; };

static const char *buses(void) { return getenv("ACME_STANDIN") ?: ""; }

int acmeGetCount(uint32_t *count) { return *count = strlen(buses()) / 2, 0; }

int acmeGetInfo(uint32_t index, struct info *info) {
    const char *own = buses() + 2 * index, *peer = buses() + 2 * (index ^ 1);
    if (*own == '-') return 1;
    *info = (struct info){.name = "Acme A1", .memory_size = 32ull << 30, .tile_count = 64};
    sprintf(info->address, "0000:%.2s:00.0", own);
    if (*peer && *peer != '-') sprintf(info->peer, "0000:%.2s:00.0", peer), info->link_count = 4;
    return 0;
}
