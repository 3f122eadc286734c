#include "tests/generator/processes.h"

#include "tests/support/suite.h"

#include <string.h>

/* NVIDIA's racecheck loses track of launches that several threads make at once, and hangs. */
static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;

static void begin_turn(void) {
    if (testing_under_compute_sanitizer()) pthread_mutex_lock(&turn);
}

static void end_turn(void) {
    if (testing_under_compute_sanitizer()) pthread_mutex_unlock(&turn);
}

static int all_gather(void *user, const void *send, void *receive, size_t bytes) {
    Process *own = user;
    Group *group = own->group;
    own->sent = send;
    own->sent_bytes = bytes;
    end_turn();
    pthread_barrier_wait(&group->meeting);
    bool sizes_agree = true;
    for (int rank = 0; rank < group->count; rank++) {
        sizes_agree &= group->at[rank].sent_bytes == bytes;
        if (sizes_agree) memcpy((char *)receive + (size_t)rank * bytes, group->at[rank].sent, bytes);
    }
    pthread_barrier_wait(&group->meeting);
    begin_turn();
    return !sizes_agree;
}

rdsl_status open_group(Group *group, int count, const Fixture *fixture, const char *settings,
                       rdsl_error *error) {
    ck_assert_int_le(count, MOST_PROCESSES);
    ck_assert_int_eq(pthread_barrier_init(&group->meeting, NULL, (unsigned)count), 0);
    rdsl_status status = RDSL_OK;
    for (group->count = 0; group->count < count && status == RDSL_OK; group->count++) {
        Process *process = &group->at[group->count];
        *process = (Process){*fixture, .group = group};
        rdsl_kernel **kernel = &process->fixture.kernel;
        status = rdsl_kernel_create(fixture->module, NULL, settings, kernel, error);
        if (status == RDSL_OK && count > 1)
            status = rdsl_kernel_set_processes(*kernel, group->count, count, all_gather, process, error);
    }
    return status;
}

void close_group(Group *group) {
    for (int rank = 0; rank < group->count; rank++) rdsl_kernel_free(group->at[rank].fixture.kernel);
    pthread_barrier_destroy(&group->meeting);
}

static void *run_process(void *argument) {
    Process *process = argument;
    begin_turn();
    process->status = fixture_try(&process->fixture, process->sizes, process->args, &process->error);
    end_turn();
    return NULL;
}

void run_group(Group *group) {
    pthread_t threads[MOST_PROCESSES];
    int count = group->count;
    for (int rank = 1; rank < count; rank++)
        ck_assert_int_eq(pthread_create(&threads[rank], NULL, run_process, &group->at[rank]), 0);
    run_process(&group->at[0]);
    for (int rank = 1; rank < count; rank++) pthread_join(threads[rank], NULL);
}
