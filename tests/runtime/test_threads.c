/* Threads that share a context and a module: on their own, and as the processes of an all_reduce. */
#include <pthread.h>
#include <stdatomic.h>

#include "runtime/error.h"
#include "tests/runtime/fixtures.h"
#include "tests/runtime/heap.h"

enum { THREADS = 3, COUNT = 3000, MOST_BINS = 8 };

static const char JOINED_SOURCE[] =
    "reducer digits(a: i64, b: i64) -> i64 identity 0 {\n"
    "    var shifted = a;\n"
    "    var rest = b;\n"
    "    while rest > 0 { shifted *= 10; rest /= 10; }\n"
    "    return shifted + b;\n"
    "}\n"
    "kernel joined(x: [n]i64, at: i64, path: i64, out bins: [k]sum<i64>, out order: digits) {\n"
    "    forall i in 0..n { bins[0] <- x[i + at]; }\n"
    "    order <- process_idx() + 1;\n"
    "    if path == 1 { all_reduce(order); }\n"
    "    if path != 2 { all_reduce(bins); all_reduce(order); }\n"
    "}\n";

typedef struct Job {
    int64_t count, at, path, bins;
    rdsl_type type;
} Job;

typedef struct Worker {
    rdsl_kernel *kernel;
    Job job;
    int64_t *out;
    const void *offered;
    size_t offered_bytes;
    HeapWatch heap;
    rdsl_status status;
    rdsl_error error;
} Worker;

static rdsl_context *context;
static rdsl_module *module;
static int64_t *x;
static Worker workers[THREADS];
static pthread_barrier_t meeting;
static atomic_bool counts_differed, transport_is_down;

/* compute-sanitizer's racecheck loses track of launches that overlap on the host, and then hangs. */
static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;

static void take_turn(void) {
    if (testing_under_compute_sanitizer()) pthread_mutex_lock(&turn);
}

static void end_turn(void) {
    if (testing_under_compute_sanitizer()) pthread_mutex_unlock(&turn);
}

static void run_threads(void *(*work)(void *)) {
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, work, &workers[i]), 0);
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
}

static void set_up(void) {
    context = open_test_device();
    x = upload_counting(context, COUNT);
    for (int i = 0; i < THREADS; i++) workers[i] = (Worker){.out = upload_counting(context, MOST_BINS + 1)};
    pthread_barrier_init(&meeting, NULL, THREADS);
}

static void tear_down(void) {
    for (int i = 0; i < THREADS; i++) {
        rdsl_kernel_free(workers[i].kernel);
        rdsl_free(context, workers[i].out);
    }
    rdsl_free(context, x);
    rdsl_module_free(module);
    rdsl_context_free(context);
    pthread_barrier_destroy(&meeting);
    ck_assert(!counts_differed);
}

/* ---- On their own ---- */

static rdsl_status total_with_new_handle(Worker *worker) {
    rdsl_kernel_free(worker->kernel);
    TRY(rdsl_kernel_create(module, "total", NULL, &worker->kernel, &worker->error));
    TRY(rdsl_launch(worker->kernel, NULL,
                    CALL(ARRAY(RDSL_I64, x, COUNT - (worker - workers)), SCALAR(RDSL_I64, worker->out)),
                    &worker->error));
    return rdsl_wait(worker->kernel, NULL, &worker->error);
}

static void *work_alone(void *argument) {
    Worker *worker = argument;
    for (int round = 0; round < 20 && worker->status == RDSL_OK; round++) {
        take_turn();
        worker->status = total_with_new_handle(worker);
        end_turn();
    }
    return NULL;
}

START_TEST(threads_share_a_context_and_a_module) {
    module = compile_module(context, TOTAL_SOURCE, NULL);
    run_threads(work_alone);
    for (int i = 0; i < THREADS; i++) {
        ck_assert_msg(workers[i].status == RDSL_OK, "%s", workers[i].error.message);
        ck_assert_int_eq(download_i64(context, workers[i].out), sum_up_to(COUNT - i));
    }
}
END_TEST

/* ---- As processes ---- */

static int all_gather(void *user, const void *send, void *receive, size_t bytes) {
    Worker *own = user;
    if (transport_is_down) return 17;
    own->offered = send;
    own->offered_bytes = bytes;
    end_turn();
    pthread_barrier_wait(&meeting);
    for (size_t i = 0; i < THREADS; i++) {
        if (workers[i].offered_bytes == bytes)
            memcpy((char *)receive + i * bytes, workers[i].offered, bytes);
        else
            counts_differed = true;
    }
    pthread_barrier_wait(&meeting);
    take_turn();
    return 0;
}

static void *work_together(void *argument) {
    Worker *worker = argument;
    const Job *job = &worker->job;
    const rdsl_call *call =
        CALL(ARRAY(job->type, x, job->count), SCALAR(RDSL_I64, &job->at), SCALAR(RDSL_I64, &job->path),
             ARRAY(RDSL_I64, worker->out + 1, job->bins), SCALAR(RDSL_I64, worker->out));
    watch_heap(&worker->heap);
    take_turn();
    worker->status = rdsl_launch(worker->kernel, NULL, call, &worker->error);
    end_turn();
    unwatch_heap();
    return NULL;
}

/* The first has no data at all. */
static void give_good_jobs(void) {
    for (int i = 0; i < THREADS; i++) workers[i].job = (Job){.count = 1000 * i, .bins = 4, .type = RDSL_I64};
}

static void join_workers(void) {
    for (int i = 0; i < THREADS; i++) {
        Worker *worker = &workers[i];
        rdsl_kernel_free(worker->kernel);
        ASSERT_OK(rdsl_kernel_create(module, NULL, "grid_size=2", &worker->kernel, &last_error));
        ASSERT_OK(rdsl_kernel_set_processes(worker->kernel, i, THREADS, all_gather, worker, &last_error));
    }
    give_good_jobs();
}

static void set_up_processes(void) {
    set_up();
    module = compile_module(context, JOINED_SOURCE, "block_size=64");
    join_workers();
}

static void assert_good_round(void) {
    give_good_jobs();
    run_threads(work_together);
    for (int i = 0; i < THREADS; i++) {
        ck_assert_msg(workers[i].status == RDSL_OK, "%s", workers[i].error.message);
        ck_assert_int_eq(download_i64(context, workers[i].out), 123);
        ck_assert_int_eq(download_i64(context, workers[i].out + 1), sum_up_to(1000) + sum_up_to(2000));
    }
}

static void assert_failed(const Worker *worker, rdsl_status status, const char *text) {
    last_error = worker->error;
    ASSERT_FAILS(worker->status, status, text);
}

static const struct {
    Job odd_job;
    rdsl_status own, others;
    const char *text;
} TROUBLES[] = {
    {{10, .at = 1, .bins = 4, .type = RDSL_I64}, RDSL_FAULT, RDSL_FAULT, "test.rdsl:8:"},
    {{10, .path = 1, .bins = 4, .type = RDSL_I64},
     RDSL_EXCHANGE_FAILED,
     RDSL_EXCHANGE_FAILED,
     "different all_reduce calls"},
    {{10, .path = 2, .bins = 4, .type = RDSL_I64},
     RDSL_EXCHANGE_FAILED,
     RDSL_EXCHANGE_FAILED,
     "process 1 ended without it"},
    {{10, .bins = 5, .type = RDSL_I64}, RDSL_EXCHANGE_FAILED, RDSL_EXCHANGE_FAILED, "different shapes"},
    {{10, .bins = 4, .type = RDSL_F64}, RDSL_WRONG_TYPE, RDSL_EXCHANGE_FAILED, "'x' must be of type i64"},
};

START_TEST(trouble_in_one_process_is_an_error_in_all) {
    workers[1].job = TROUBLES[_i].odd_job;
    run_threads(work_together);
    for (int i = 0; i < THREADS; i++)
        assert_failed(&workers[i], i == 1 ? TROUBLES[_i].own : TROUBLES[_i].others, TROUBLES[_i].text);
    assert_good_round();
}
END_TEST

START_TEST(a_failed_transport_is_an_error) {
    transport_is_down = true;
    run_threads(work_together);
    transport_is_down = false;
    for (int i = 0; i < THREADS; i++) assert_failed(&workers[i], RDSL_EXCHANGE_FAILED, "code 17");
    assert_good_round();
}
END_TEST

START_TEST(a_failed_allocation_in_one_process_is_an_error_in_all) {
    for (long nth = 1;; nth++) {
        join_workers();
        workers[1].heap = (HeapWatch){.fail_at = nth};
        run_threads(work_together);
        if (!workers[1].heap.did_fail) break;
        for (int i = 0; i < THREADS; i++)
            assert_failed(&workers[i], i == 1 ? RDSL_OUT_OF_MEMORY : RDSL_EXCHANGE_FAILED, "memory");
    }
    workers[1].heap = (HeapWatch){0};
    assert_good_round();
}
END_TEST

START_TEST(an_impossible_group_is_refused) {
    rdsl_kernel *kernel = workers[0].kernel;
    ASSERT_FAILS(rdsl_kernel_set_processes(kernel, 2, 2, all_gather, NULL, &last_error),
                 RDSL_INVALID_ARGUMENT, "no rank 2");
    ASSERT_FAILS(rdsl_kernel_set_processes(kernel, 0, 2, NULL, NULL, &last_error), RDSL_INVALID_ARGUMENT,
                 "all_gather");
    assert_good_round();
}
END_TEST

int main(void) {
    Suite *suite = suite_create("threads");
    TCase *alone = add_case(suite, "alone");
    tcase_add_checked_fixture(alone, set_up, tear_down);
    tcase_add_test(alone, threads_share_a_context_and_a_module);
    TCase *together = add_case(suite, "processes");
    tcase_add_checked_fixture(together, set_up_processes, tear_down);
    tcase_add_loop_test(together, trouble_in_one_process_is_an_error_in_all, 0, LENGTH(TROUBLES));
    tcase_add_test(together, a_failed_transport_is_an_error);
    tcase_add_test(together, a_failed_allocation_in_one_process_is_an_error_in_all);
    tcase_add_test(together, an_impossible_group_is_refused);
    return run_suite(suite);
}
