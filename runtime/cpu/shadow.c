/* Shadow memory: which bytes have been written, and cells for the records of accesses. */
#include <string.h>

#include "runtime/cpu/checker.h"

static size_t page_count(const Shadow *shadow) {
    return (shadow->end + PAGE_BYTES - 1) / PAGE_BYTES - shadow->start / PAGE_BYTES;
}

Shadow cpu_new_shadow(Machine *machine, Arena *arena, uint64_t start, uint64_t bytes) {
    Shadow shadow = {.start = start, .end = start + bytes, .defined_end = start, .born = 1};
    shadow.pages = cpu_reserve(machine, arena, page_count(&shadow) * sizeof(Page *));
    return shadow;
}

void cpu_reuse_shadow(Shadow *shadow, Time born) {
    shadow->born = born;
    for (size_t i = 0; i < page_count(shadow); i++)
        if (shadow->pages[i]) memset(shadow->pages[i]->written, 0, sizeof shadow->pages[i]->written);
}

Cell *cpu_page_cells(Machine *machine, Arena *arena, Page *page, Sort sort) {
    if (!page->cells[sort])
        page->cells[sort] = cpu_reserve(machine, arena, PAGE_BYTES / page->cell_bytes * sizeof(Cell));
    return page->cells[sort];
}

static void narrow_cells(Machine *machine, Arena *arena, Page *page, unsigned bytes) {
    Page narrower = *page;
    narrower.cell_bytes = bytes;
    for (Sort sort = 0; sort < SORT_COUNT; sort++) {
        if (!page->cells[sort]) continue;
        narrower.cells[sort] = NULL;
        Cell *cells = cpu_page_cells(machine, arena, &narrower, sort);
        for (unsigned at = 0; at < PAGE_BYTES; at += bytes)
            memcpy(cells[at / bytes], page->cells[sort][at / page->cell_bytes], sizeof(Cell));
    }
    *page = narrower;
}

Page *cpu_shadow_page(Machine *machine, Arena *arena, Shadow *shadow, uint64_t address, unsigned bytes) {
    Page **page = &shadow->pages[address / PAGE_BYTES - shadow->start / PAGE_BYTES];
    if (!*page) {
        *page = cpu_reserve(machine, arena, sizeof **page);
        (*page)->cell_bytes = bytes;
    }
    if ((*page)->cell_bytes > bytes) narrow_cells(machine, arena, *page, bytes);
    return *page;
}

/* A value is aligned and has at most 8 bytes, so its bits lie in one byte. */
static uint8_t written_bits(uint64_t address, unsigned bytes) {
    return (uint8_t)(((1u << bytes) - 1) << address % 8);
}

bool cpu_is_written(const Shadow *shadow, const Page *page, uint64_t address, unsigned bytes) {
    uint8_t bits = written_bits(address, bytes);
    return (page->written[address % PAGE_BYTES / 8] & bits) == bits ||
           address + bytes <= shadow->defined_end ||
           (address >= shadow->host_start && address + bytes <= shadow->host_end);
}

void cpu_mark_written(Page *page, uint64_t address, unsigned bytes) {
    page->written[address % PAGE_BYTES / 8] |= written_bits(address, bytes);
}
