// Ways to time a call. All give microseconds for one call.
#pragma once

#include <functional>
#include <optional>

// Enqueues the work once, on the device's stream, over one set of the arrays.
using Call = std::function<void(int set)>;

// The median replay of a graph of call(0) .. call(calls - 1), each replay from a flushed cache.
// Gives nothing if the call cannot be captured.
std::optional<double> time_in_graph(const Call &call, int calls, int replays);

// The median, by the host's clock, of such calls made one after another, until they have run.
double time_on_stream(const Call &call, int calls, int replays);

// The same, but only until the last has been enqueued.
double time_on_host(const Call &call, int calls, int replays);
