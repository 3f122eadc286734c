// Whole algorithms, beside the same steps from cuSPARSE, CUB and small kernels. A size is the non-zeros.
#include "tests/bench/workloads/lengths.h"
#include "tests/bench/workloads/reductions.cuh"
#include "tests/bench/workloads/workloads.h"

namespace {

constexpr int STEPS = 20, MOST_SETS = 4;
constexpr double DAMPING = 0.85;

using Vector = Array<double>;

// The peers' and references' own vectors: one serves every set.
template <class Item> Vector scratch(int64_t size, Item item) {
    Vector vector = generate<double>(size, item);
    vector.stride = 0;
    return vector;
}

Vector filled(int64_t size, double value) {
    return scratch(size, [=] ANYWHERE(int64_t) { return value; });
}

Check check_near(Vector got, Vector expected, double scale) {
    return [=](int set) {
        return compare(got.size, [=] ANYWHERE(int64_t i) {
            return Comparison{got.of(set)[i], expected[i], 1e-9 * (scale + fabs(expected[i]))};
        });
    };
}

template <class Entry> Vector row_totals(Array<int32_t> offsets, int64_t entries, Entry entry) {
    return fold_segments<double>(
        entries, offsets.size - 1, [=] ANYWHERE(int64_t r) { return offsets[r]; }, entry);
}

struct Graph {
    Array<int32_t> offsets, source, degree;
};

// Edges in follow the power law. Edges out are skewed too, and some vertices have none.
Graph make_graph(int64_t edges) {
    Array<int32_t> offsets = make_offsets({Lengths::power_law, 0}, edges);
    int64_t vertices = offsets.size - 1;
    auto source = generate<int32_t>(edges, [=] ANYWHERE(int64_t j) {
        double u = random_unit(j, 3);
        return int32_t(random_bits(int64_t(u * u * u * vertices), 4) % vertices);
    });
    auto degree = generate<int32_t>(vertices, [] ANYWHERE(int64_t) { return 0; });
    for_each(edges, [=] ANYWHERE(int64_t j) {
#ifdef __CUDA_ARCH__
        atomicAdd(&degree[source[j]], 1);
#else
        degree[source[j]]++;
#endif
    });
    return {offsets, source, degree};
}

Vector reference_ranks(Graph graph) {
    int64_t n = graph.degree.size;
    Vector rank = filled(n, 1.0 / n);
    for (int step = 0; step < STEPS; step++) {
        Vector lost =
            fold_evenly<double>(1, n, [=] ANYWHERE(int64_t v) { return graph.degree[v] ? 0 : rank[v]; });
        Vector incoming = row_totals(graph.offsets, graph.source.size, [=] ANYWHERE(int64_t j) {
            return rank[graph.source[j]] / graph.degree[graph.source[j]];
        });
        for_each(n, [=] ANYWHERE(int64_t v) {
            rank[v] = (1 - DAMPING) / n + DAMPING * (incoming[v] + lost[0] / n);
        });
    }
    return rank;
}

// The matrix of shares is made beforehand, and is not timed.
Call peer_pagerank(Graph graph, Vector rank, int sets) {
    int64_t n = rank.size;
    auto share = generate<double>(
        graph.source.size, [=] ANYWHERE(int64_t j) { return 1.0 / graph.degree[graph.source[j]]; }, sets);
    Vector incoming = filled(n, 0), lost = filled(1, 0);
    Call multiply = cusparse_multiply(Csr<double>{graph.offsets, graph.source, share}, rank, incoming, sets);
    Call sum_lost = cub_sum_where_zero(graph.degree, rank, lost);
    return [=](int set) {
        double *ranks = rank.of(set), even = 1.0 / n;
        for_each(n, [=] ANYWHERE(int64_t v) { ranks[v] = even; });
        for (int step = 0; step < STEPS; step++) {
            sum_lost(set);
            multiply(set);
            for_each(n, [=] ANYWHERE(int64_t v) {
                ranks[v] = (1 - DAMPING + DAMPING * lost[0]) * even + DAMPING * incoming[v];
            });
        }
    };
}

Row pagerank(int64_t edges) {
    Graph first = make_graph(edges);
    int64_t n = first.degree.size;
    Row row(4.0 * edges + 16.0 * n, MOST_SETS);
    Graph graph{replicate(first.offsets, row.sets), replicate(first.source, row.sets),
                replicate(first.degree, row.sets)};
    Vector rank = make_array<double>(n, row.sets);
    row.kernel = "pagerank";
    row.arguments = {in(graph.offsets), in(graph.source), in(graph.degree), value(STEPS), out(rank)};
    row.check = check_near(rank, reference_ranks(graph), 0);
    row.peers = {{"cuSPARSE+CUB", [=, sets = row.sets] { return peer_pagerank(graph, rank, sets); }}};
    return row;
}

// The five-point Laplacian of a square grid that wraps round, with a heavier diagonal so that it is definite.
Csr<double> make_laplacian(int64_t side, int sets) {
    int64_t n = side * side;
    auto offsets = generate<int32_t>(
        n + 1, [] ANYWHERE(int64_t i) { return int32_t(5 * i); }, sets);
    auto column = generate<int32_t>(
        5 * n,
        [=] ANYWHERE(int64_t j) {
            int64_t i = j / 5, steps[] = {-side, -1, 0, 1, side};
            return int32_t((i + steps[j % 5] + n) % n);
        },
        sets);
    auto value = generate<double>(
        5 * n, [] ANYWHERE(int64_t j) { return j % 5 == 2 ? 4.05 : -1.0; }, sets);
    return {offsets, column, value};
}

double reference_dot(Vector a, Vector b) {
    return fold_evenly<double>(1, a.size, [=] ANYWHERE(int64_t i) { return a[i] * b[i]; }).fetch(0);
}

Vector reference_solution(Csr<double> matrix, Vector b) {
    Vector x = filled(b.size, 0), r = replicate(b, 1), p = replicate(b, 1);
    for (int step = 0; step < STEPS; step++) {
        Vector q = row_totals(matrix.offsets, matrix.value.size,
                              [=] ANYWHERE(int64_t j) { return matrix.value[j] * p[matrix.column[j]]; });
        double rho = reference_dot(r, r), alpha = rho / reference_dot(p, q);
        for_each(b.size, [=] ANYWHERE(int64_t i) { x[i] += alpha * p[i], r[i] -= alpha * q[i]; });
        double beta = reference_dot(r, r) / rho;
        for_each(b.size, [=] ANYWHERE(int64_t i) { p[i] = r[i] + beta * p[i]; });
    }
    return x;
}

// All scalars stay on the device. The two values of rho take turns.
Call peer_solve(Csr<double> matrix, Vector b, Vector x, int sets) {
    int64_t n = b.size;
    Vector r = filled(n, 0), p = filled(n, 0), q = filled(n, 0);
    Vector curvature = filled(1, 0), rho = make_array<double>(1, 2);
    Call multiply = cusparse_multiply(matrix, p, q, sets);
    Call find_curvature = cub_dot(p, q, curvature), find_rho = cub_dot(r, r, rho);
    return [=](int set) {
        double *solution = x.of(set), *wanted = b.of(set);
        for_each(n, [=] ANYWHERE(int64_t i) { solution[i] = 0, r[i] = p[i] = wanted[i]; });
        find_rho(0);
        for (int step = 0; step < STEPS; step++) {
            double *old = rho.of(step % 2), *next = rho.of(1 - step % 2);
            multiply(set);
            find_curvature(0);
            for_each(n, [=] ANYWHERE(int64_t i) {
                double alpha = *old / curvature[0], direction = p[i], change = q[i], from = solution[i],
                       rest = r[i];
                solution[i] = from + alpha * direction;
                r[i] = rest - alpha * change;
            });
            find_rho(1 - step % 2);
            for_each(n, [=] ANYWHERE(int64_t i) { p[i] = r[i] + *next / *old * p[i]; });
        }
    };
}

Row conjugate_gradients(int64_t entries) {
    int64_t side = std::lround(std::sqrt(entries / 5.0)), n = side * side;
    Row row(80.0 * n, MOST_SETS);
    Csr<double> matrix = make_laplacian(side, row.sets);
    Vector b = make_items<Sum<double>>(n, row.sets), x = make_array<double>(n, row.sets);
    row.kernel = "conjugate_gradients";
    row.arguments = {in(matrix.offsets), in(matrix.column), in(matrix.value), in(b), value(STEPS), out(x)};
    row.check = check_near(x, reference_solution(matrix, b), 1);
    row.peers = {{"cuSPARSE+CUB", [=, sets = row.sets] { return peer_solve(matrix, b, x, sets); }}};
    return row;
}

void add(Cases &cases, const char *workload, Row (*make)(int64_t)) {
    cases.push_back({workload, "10^4", {faster(1.5, "cuSPARSE+CUB")}, [=] { return make(10'000); }});
    cases.push_back({workload, "10^7", {at_most(1, "cuSPARSE+CUB")}, [=] {
                         return make(std::min<int64_t>(10'000'000, items(24)));
                     }});
}

} // namespace

void add_algorithms(Cases &cases) {
    add(cases, "pagerank", pagerank);
    add(cases, "conjugate_gradients", conjugate_gradients);
}
