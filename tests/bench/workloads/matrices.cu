// Rows and columns of a matrix of about 2^26 f32. A size is the length of a row.
#include "tests/bench/workloads/reductions.cuh"
#include "tests/bench/workloads/workloads.h"

namespace {

using F32 = Sum<float>;

struct Matrix {
    int64_t height, width;

    explicit Matrix(int64_t wanted) : width(std::min(wanted, items(26) / 2)) { height = items(26) / width; }
    int64_t size() const { return height * width; }
    Argument argument_of(Array<float> array, bool is_output) const {
        return argument(array, {height, width}, is_output);
    }
};

Row matrix_row(const char *kernel, Matrix matrix, int64_t results) {
    Row row(double(matrix.size() + results) * sizeof(float));
    row.kernel = kernel;
    row.workspace_limit = shaped_workspace_limit(double(matrix.size()) * sizeof(float));
    return row;
}

Row row_sums(Matrix matrix) {
    Row row = matrix_row("row_sum", matrix, matrix.height);
    auto x = make_items<F32>(matrix.size(), row.sets);
    auto y = make_array<float>(matrix.height, row.sets);
    row.arguments = {matrix.argument_of(x, false), out(y)};
    row.check = check_against<F32>(y, fold_rows<F32>(x, matrix.width));
    row.peers = {{"CUB", [=] { return cub_row_sums(x, int(matrix.width), y); }}};
    return row;
}

Row column_sums(Matrix matrix) {
    Row row = matrix_row("column_sum", matrix, matrix.width);
    auto x = make_items<F32>(matrix.size(), row.sets);
    auto y = make_array<float>(matrix.width, row.sets);
    auto expected = fold_evenly<Total>(matrix.width, matrix.height, [=] ANYWHERE(int64_t i) {
        return Total::of(x[i % matrix.height * matrix.width + i / matrix.height]);
    });
    row.arguments = {matrix.argument_of(x, false), out(y)};
    row.check = check_against<F32>(y, expected);
    return row;
}

// The items are small enough for the reference to do without the row's maximum.
Row softmax(Matrix matrix) {
    Row row = matrix_row("softmax", matrix, matrix.size());
    auto x = generate<float>(
        matrix.size(), [] ANYWHERE(int64_t i) { return float(8 * random_unit(i)); }, row.sets);
    auto y = make_array<float>(matrix.size(), row.sets);
    auto totals = fold_evenly<double>(matrix.height, matrix.width,
                                      [=] ANYWHERE(int64_t i) { return exp(double(x[i])); });
    row.arguments = {matrix.argument_of(x, false), matrix.argument_of(y, true)};
    row.check = [=](int set) {
        return compare(y.size, [=] ANYWHERE(int64_t i) {
            return relatively(y.of(set)[i], exp(double(x[i])) / totals[i / matrix.width], 1e-5);
        });
    };
    return row;
}

} // namespace

void add_matrices(Cases &cases) {
    auto add = [&](const char *workload, Row (*make)(Matrix), std::vector<Target> targets,
                   std::vector<int> widths) {
        for (int width : widths)
            cases.push_back({workload, size_name(width), targets, [=] { return make(Matrix(width)); }});
    };
    add("rows", row_sums, {at_most(1.2, FLOOR)}, {4, 16, 128, 4096, 1 << 17, 1 << 22});
    add("columns", column_sums, {at_most(1.3, FLOOR)}, {16, 128, 4096, 1 << 17});
    add("softmax", softmax, {at_most(1.15, BEST_PEER)}, {16, 128, 4096, 1 << 17});
    cases.push_back({"softmax", "mean", {at_most(1, BEST_PEER)}, nullptr});
    add("cliff_rows", row_sums, {}, {3, 33, 1001, 50257});
    add("cliff_columns", column_sums, {}, {3, 33, 1001, 1 << 22});
    add("cliff_softmax", softmax, {}, {1001, 50257});
}
