#pragma once

#include <optional>

#include "child.h"
#include "hunch/device.h"
#include "report.h"

// The parts of a run. Each adds its section to the report, and ends by its deadline.
namespace hunch::kit {

struct Options {
  std::string device;  // empty: the best GPU
  std::string shape;   // empty: the largest that fits
  std::string model;   // a file, in place of a shape
  std::string peer;    // empty: that of the ggml which hunch loads
  std::vector<int> rows = {1, 2, 4, 8, 16, 32, 64, 128, 256};
  int context = 512;
  int replies = 24;
  int tokens = 64;
};

struct Kit {
  Options options;
  std::filesystem::path program;  // the suite, llama.cpp and the outlines are beside it
  std::filesystem::path scratch;
  Report& report;
  std::optional<Device> device;
  std::string model;                  // once there is one
  std::filesystem::path ggml_folder;  // of the libraries that hunch loads; empty for the kit's own

  // Runs a job of jobs.h, by default for that device and model.
  Finished run(const Json& job, Deadline deadline) const;
};

struct Outcome {
  std::string result;
  bool is_complete = false;  // nothing failed, and nothing was cut
};

Outcome find_device(Kit& kit, Deadline deadline);
Outcome make_model(Kit& kit, Deadline deadline);
Outcome try_against_cpu(Kit& kit, Deadline deadline);
Outcome time_beside_peer(Kit& kit, Deadline deadline);
Outcome count_changed_replies(Kit& kit, Deadline deadline);
Outcome run_conformance(Kit& kit, Deadline deadline);

}  // namespace hunch::kit
