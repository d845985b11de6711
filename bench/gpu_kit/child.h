#pragma once

#include <nlohmann/json.hpp>

#include <chrono>
#include <filesystem>
#include <string>
#include <vector>

// All that touches a device runs in a child process, so that a crash or a hang costs only its own part of the report.
namespace hunch::kit {

using Json = nlohmann::json;
using Seconds = std::chrono::duration<double>;
using Deadline = std::chrono::time_point<std::chrono::steady_clock, Seconds>;

inline Deadline now() { return std::chrono::steady_clock::now(); }

struct Finished {
  std::string trouble;  // follows the program's name: "crashed with signal 11". Empty if it succeeded.
  bool was_cut = false;
  std::string output;
  std::string errors;

  // The lines of the output that are JSON objects. A driver may print others.
  std::vector<Json> records() const;
};

// From now on, Ctrl-C and the like cut the running child and all later ones.
void catch_interrupts();

// Kills the program and its children at the deadline. Its streams go through files in `scratch`.
Finished run_child(std::vector<std::string> words, Deadline deadline, const std::filesystem::path& scratch);

std::string text_of(const std::filesystem::path& file);
std::vector<std::string> lines_of(const std::string& text);

}  // namespace hunch::kit
