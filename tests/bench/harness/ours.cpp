#include "tests/bench/harness/ours.h"
#include "compiler/rdslc.h"

#include <fstream>
#include <map>
#include <sstream>

namespace {

using Words = std::vector<std::string>;

struct Settings {
    Words compiling;
    std::string launching;
};

void require(rdsl_status status, const rdsl_error &error) {
    if (status != RDSL_OK) throw Failure(error.message);
}

// Launching keys go to the handle, so that variants which differ only in those share a module.
Settings split_by_stage(const std::string &list) {
    std::map<std::string, std::string> by_key;
    std::istringstream items(list);
    for (std::string item; std::getline(items, item, ',');)
        if (!item.empty()) by_key[item.substr(0, item.find('='))] = item;
    Settings settings;
    for (const auto &[key, item] : by_key) {
        const rdslc_setting *setting = rdslc_setting_find(key.c_str());
        if (setting && setting->stage == RDSLC_STAGE_LAUNCHING) {
            settings.launching += (settings.launching.empty() ? "" : ",") + item;
        } else {
            settings.compiling.push_back(item);
        }
    }
    return settings;
}

std::vector<const char *> pointers(const Words &words) {
    std::vector<const char *> result;
    for (const std::string &word : words) result.push_back(word.c_str());
    return result;
}

std::string compile(const std::string &path, int architecture, const Words &defines, const Words &settings) {
    std::ifstream file(path);
    if (!file) throw Failure("cannot read " + path);
    std::string source(std::istreambuf_iterator<char>(file), {});
    auto define_list = pointers(defines), setting_list = pointers(settings);

    rdslc_options options{};
    options.size = sizeof options;
    options.path = path.c_str();
    options.arch = rdslc_arch_for(architecture);
    options.defines = define_list.data();
    options.define_count = define_list.size();
    options.settings = setting_list.data();
    options.setting_count = setting_list.size();

    rdslc_result *result;
    rdslc_status status = rdslc_compile(source.data(), source.size(), &options, &result);
    if (!result) throw Failure(rdslc_status_string(status));
    std::string text = status == RDSLC_OK ? rdslc_result_output(result) : rdslc_result_report(result, 0);
    rdslc_result_free(result);
    if (status != RDSLC_OK) throw Failure(text);
    return text;
}

rdsl_module *load(rdsl_context *context, const std::string &text) {
    static std::map<std::string, rdsl_module *> loaded;
    rdsl_module *&module = loaded[text];
    rdsl_error error;
    if (!module) require(rdsl_module_load(context, text.c_str(), &module, &error), error);
    return module;
}

rdsl_arg to_arg(const Argument &argument, int set) {
    const void *data = &argument.value;
    if (argument.data) data = argument.data + set * argument.stride_bytes;
    return {argument.type, int(argument.shape.size()), data, argument.shape.data(),
            nullptr,       argument.item_bytes};
}

} // namespace

OurKernel::OurKernel(rdsl_context *context, const std::string &folder, const Row &row,
                     const std::string &variant)
    : arguments(row.sets) {
    Settings settings = split_by_stage(row.settings + "," + variant);
    std::string text = compile(folder + "/" + row.kernel + ".rdsl",
                               rdsl_context_device(context)->architecture, row.defines, settings.compiling);
    rdsl_kernel *created;
    rdsl_error error;
    require(rdsl_kernel_create(load(context, text), nullptr, settings.launching.c_str(), &created, &error),
            error);
    kernel.reset(created);
    for (int set = 0; set < row.sets; set++)
        for (const Argument &argument : row.arguments) arguments[set].push_back(to_arg(argument, set));
}

void OurKernel::launch(int set) {
    rdsl_call call{arguments[set].data(), arguments[set].size(), nullptr, 0};
    rdsl_error error;
    require(rdsl_launch(kernel.get(), device.stream, &call, &error), error);
}

void OurKernel::wait() {
    rdsl_error error;
    require(rdsl_wait(kernel.get(), device.stream, &error), error);
}
