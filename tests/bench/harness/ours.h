// Our side of a row: its kernel, compiled and launched through the public interfaces.
#pragma once

#include "tests/bench/harness/row.h"

#include <memory>

class OurKernel {
  public:
    // `variant` is a list of settings, of either stage, that win over the row's own.
    OurKernel(rdsl_context *context, const std::string &folder, const Row &row, const std::string &variant);

    void launch(int set);
    void wait();
    const rdsl_launch_info &last_launch() const { return *rdsl_kernel_last_launch(kernel.get()); }

  private:
    std::unique_ptr<rdsl_kernel, void (*)(rdsl_kernel *)> kernel{nullptr, rdsl_kernel_free};
    std::vector<std::vector<rdsl_arg>> arguments; // for each set
};
