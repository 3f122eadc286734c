// cuSPARSE is opened at run time, so that without it only its own times are missing.
#include "tests/bench/peers/peers.h"

#include <cusparse.h>
#include <dlfcn.h>
#include <string>
#include <vector>

#define CUSPARSE(function, ...) require(reinterpret_cast<decltype(&function)>(symbol(#function))(__VA_ARGS__))

namespace {

void *symbol(const char *name) {
    static void *library =
        dlopen(("libcusparse.so." + std::to_string(CUSPARSE_VER_MAJOR)).c_str(), RTLD_LAZY);
    void *found = library ? dlsym(library, name) : nullptr;
    if (!found) throw Failure(library ? std::string("no ") + name : "the library was not found");
    return found;
}

void require(cusparseStatus_t status) {
    if (status != CUSPARSE_STATUS_SUCCESS) throw Failure("status " + std::to_string(status));
}

cusparseHandle_t handle() {
    static cusparseHandle_t handle;
    if (!handle) {
        CUSPARSE(cusparseCreate, &handle);
        CUSPARSE(cusparseSetStream, handle, device.stream);
    }
    return handle;
}

// Its few bytes of descriptors are kept until the process ends.
template <class T> class Product {
  public:
    Product(Csr<T> csr, Array<T> x, Array<T> y, int set) {
        CUSPARSE(cusparseCreateCsr, &matrix, y.size, x.size, csr.value.size, csr.offsets.of(set),
                 csr.column.of(set), csr.value.of(set), CUSPARSE_INDEX_32I, CUSPARSE_INDEX_32I,
                 CUSPARSE_INDEX_BASE_ZERO, TYPE);
        CUSPARSE(cusparseCreateDnVec, &input, x.size, x.of(set), TYPE);
        CUSPARSE(cusparseCreateDnVec, &output, y.size, y.of(set), TYPE);
        size_t bytes;
        CUSPARSE(cusparseSpMV_bufferSize, handle(), AS_IS, &ONE, matrix, input, &ZERO, output, TYPE, METHOD,
                 &bytes);
        storage = allocate(bytes);
        CUSPARSE(cusparseSpMV_preprocess, handle(), AS_IS, &ONE, matrix, input, &ZERO, output, TYPE, METHOD,
                 storage);
    }

    void run() const {
        CUSPARSE(cusparseSpMV, handle(), AS_IS, &ONE, matrix, input, &ZERO, output, TYPE, METHOD, storage);
    }

  private:
    static constexpr T ONE = 1, ZERO = 0;
    static constexpr cudaDataType TYPE = sizeof(T) == sizeof(float) ? CUDA_R_32F : CUDA_R_64F;
    static constexpr cusparseOperation_t AS_IS = CUSPARSE_OPERATION_NON_TRANSPOSE;
    static constexpr cusparseSpMVAlg_t METHOD = CUSPARSE_SPMV_CSR_ALG1;

    cusparseSpMatDescr_t matrix;
    cusparseDnVecDescr_t input, output;
    void *storage;
};

} // namespace

template <class T> Call cusparse_multiply(Csr<T> matrix, Array<T> x, Array<T> y, int sets) {
    std::vector<Product<T>> products;
    for (int set = 0; set < sets; set++) products.emplace_back(matrix, x, y, set);
    return [=](int set) { products[set].run(); };
}

template Call cusparse_multiply(Csr<float>, Array<float>, Array<float>, int);
template Call cusparse_multiply(Csr<double>, Array<double>, Array<double>, int);
