#include "compiler/cli/progress.h"

#include <math.h>
#include <stdio.h>
#include <time.h>

#include "compiler/cli/problem.h"

#define FIRST_DELAY 0.3
#define REDRAW_DELAY 0.1

enum { BAR_WIDTH = 24 };

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

ProgressBar progress_start(void) {
    return (ProgressBar){.started = now(), .next_draw = FIRST_DELAY, .is_on = cli_is_terminal()};
}

double progress_elapsed(const ProgressBar *bar) {
    return now() - bar->started;
}

static void draw(ProgressBar *bar) {
    if (!bar->is_on || progress_elapsed(bar) < bar->next_draw) return;
    fprintf(stderr, "\r[%-*.*s] %3d%% %s\033[K", BAR_WIDTH, (int)(bar->share_done * BAR_WIDTH),
            "########################", (int)(bar->share_done * 100), bar->label);
    bar->next_draw = progress_elapsed(bar) + REDRAW_DELAY;
    bar->is_drawn = true;
}

void progress_show(ProgressBar *bar, double share_done, const char *label) {
    bar->share_done = fmin(fmax(share_done, 0), 1);
    snprintf(bar->label, sizeof bar->label, "%s", label);
    draw(bar);
}

int progress_refresh(void *bar, int64_t done, int64_t total) {
    (void)done, (void)total;
    draw(bar);
    return 0;
}

void progress_clear(ProgressBar *bar) {
    if (bar->is_drawn) fputs("\r\033[K", stderr);
    bar->is_drawn = false;
}
