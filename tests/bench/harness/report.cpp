#include "tests/bench/harness/report.h"

#include <cstdio>
#include <fstream>
#include <sstream>

namespace {

const char TABLE_LINE[] = "%-22s %-12s %9s %7s %-14s %9s %6s %10s  %-6s %s\n";

std::string figure(double value, int decimals = 2) {
    char text[32];
    std::snprintf(text, sizeof text, "%.*f", decimals, value);
    return std::isfinite(value) ? text : "-";
}

std::string joined(const std::vector<std::string> &parts, const std::string &separator) {
    std::string text;
    for (const std::string &part : parts)
        if (!part.empty()) text += (text.empty() ? "" : separator) + part;
    return text;
}

std::string one_line(std::string text) {
    std::replace_if(
        text.begin(), text.end(), [](char c) { return c == '\n' || c == '\t'; }, ' ');
    return text.substr(0, 240);
}

// "?" if all that was measured is on target, but a peer that a target names did not run.
std::string verdict(const Result &result) {
    if (!result.problem.empty()) return "FAILED";
    if (!device.is_gpu) return "right";
    std::string verdict = result.targets.empty() ? "" : "met";
    for (const Target &target : result.targets) {
        double limit = target.ratio * time_of(result, target.against);
        if (result.ours > limit) return "missed";
        if (std::isnan(limit + result.ours)) verdict = "?";
    }
    return verdict;
}

void append(const std::string &path, const std::vector<std::string> &cells) {
    if (path.empty()) return;
    std::ofstream file(path, std::ios::app);
    for (const std::string &cell : cells)
        file << (cell.empty() ? "-" : cell) << (&cell == &cells.back() ? '\n' : '\t');
    if (!file.flush()) throw std::runtime_error("cannot write " + path);
}

void write_time(const Result &result, const std::string &tsv, const std::string &others) {
    std::vector<std::string> targets;
    for (const Target &target : result.targets) targets.push_back(target.text);
    std::string peer = best_peer(result), state = verdict(result);
    std::string note =
        joined({one_line(result.problem), result.remark, state == "?" ? "the peer did not run" : ""}, "; ");
    append(tsv, {result.workload, result.size, figure(result.ours, 3), peer, figure(time_of(result, peer), 3),
                 figure(result.floor, 3), targets.empty() ? "reported only" : joined(targets, "; "), "us",
                 others, result.variant, note, state == "met" || state.empty() ? "met" : "missed"});
}

void write_workspace(const Result &result, const std::string &tsv) {
    append(tsv, {"workspace_" + result.workload, result.size, figure(result.workspace / 1024, 1), "", "", "",
                 "under " + figure(result.workspace_limit / 1024, 0) + " KiB", "KiB", "", result.variant, "",
                 result.workspace < result.workspace_limit ? "met" : "missed"});
}

} // namespace

std::string best_peer(const Result &result) {
    std::string best = "-";
    for (const auto &[name, time] : result.peers)
        if (name != BY_HAND && name != PLAIN_SUM && (best == "-" || time < result.peers.at(best)))
            best = name;
    return best;
}

double time_of(const Result &result, const std::string &who) {
    if (who == FLOOR) return result.floor;
    auto found = result.peers.find(who == BEST_PEER ? best_peer(result) : who);
    return found == result.peers.end() ? NAN : found->second;
}

void start_report(const std::string &tsv) {
    std::printf(TABLE_LINE, "workload", "size", "ours us", "/floor", "peer", "peer us", "/peer", "grid", "",
                "");
    std::fflush(stdout);
    if (!tsv.empty()) std::ofstream emptied(tsv);
    append(tsv, {"workload", "size", "ours", "peer", "peer_time", "floor", "target", "unit", "other_peers",
                 "settings", "note", "verdict"});
}

void report(const Result &result, const std::string &tsv) {
    std::string peer = best_peer(result);
    std::vector<std::string> others;
    for (const auto &[name, time] : result.peers)
        if (name != peer) others.push_back(name + "=" + figure(time));

    bool is_oversized = result.workspace_limit > 0 && result.workspace >= result.workspace_limit;
    std::string grid = result.grid ? std::to_string(result.grid) + "x" + std::to_string(result.block) : "-";
    std::string notes =
        joined({result.variant, one_line(result.problem), result.remark,
                result.launches > 1 ? std::to_string(result.launches) + " launches" : "",
                is_oversized ? "WORKSPACE " + figure(result.workspace / 1024, 0) + " KiB" : "",
                result.variant.empty() ? joined(others, " ") : ""},
               "; ");
    double peer_time = time_of(result, peer);
    std::printf(TABLE_LINE, result.workload.c_str(), result.size.c_str(), figure(result.ours).c_str(),
                figure(result.ours / result.floor).c_str(), peer.c_str(), figure(peer_time).c_str(),
                figure(result.ours / peer_time, 3).c_str(), grid.c_str(), verdict(result).c_str(),
                notes.c_str());
    std::fflush(stdout);

    write_time(result, tsv, joined(others, ";"));
    if (result.workspace_limit > 0) write_workspace(result, tsv);
}

PeerTimes read_peer_times(const std::string &path, const Case &row) {
    PeerTimes times;
    std::ifstream file(path);
    std::string workload, size, peer;
    for (double time; file >> workload >> size >> peer >> time;)
        if (workload == row.workload && size == row.size) times[peer] = time;
    return times;
}
