#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "hunch/model.h"
#include "hunch/types.h"

// One model on several machines (docs/distributed.md). An Engine is the coordinator, and each other machine runs a
// StageServer, which has its own copy of the model's file or else gets its layers from the coordinator.
namespace hunch {

struct EngineOptions;

// Who runs which layers, and what was measured while the ring formed.
struct StagePlan {
  struct Machine {
    std::string address;  // empty for the coordinator
    int first_layer = 0;
    int end_layer = 0;  // one past the last
    uint64_t weight_bytes = 0;
    double token_ms = 0;  // its part of one plain token; the coordinator's includes the output head
    // Of its link to the next machine, or back to the coordinator.
    double delay_ms = 0;  // one way
    double bytes_a_second = 0;
  };

  std::vector<Machine> machines;  // in the ring's order, from the coordinator on
  int context = 0;                // that every machine has room for
  // Predicted tokens a second without speculation: of the ring, and of the coordinator alone if the model fits there.
  double plain_rate = 0;
  std::optional<double> alone_rate;
};

struct StageOptions {
  // Each is a join string, or @FILE for a file with one on each line. On loopback, HOST:PORT is a join string.
  std::vector<std::string> joins;
  std::vector<std::string> spares;  // used only in place of a stage that is missing
  // Pins the layout, with the stages in the order of `joins`: each machine's number of layers, the coordinator's first,
  // or else each stage's first layer. Empty: planned by measurement.
  std::vector<int> layers;
  // How long requests wait for a lost stage that the model cannot do without.
  double wait_seconds = 30;
  // How long the Engine's constructor waits for stages that are not up yet. Default: `wait_seconds`.
  std::optional<double> start_seconds;

  // Both are called from the Engine's constructor and its `step`, each time that the ring forms.
  Reporter reporter;
  std::function<void(const StagePlan&)> on_plan;
};

struct StageServerOptions {
  std::string listen = "127.0.0.1:7070";  // port 0 picks a free one
  // The HOST or HOST:PORT that the join string names. Default: that of `listen`, or an address of this machine.
  std::string advertise;
  bool is_secure = false;  // TLS and a secret on loopback too; elsewhere they are always used
  // Keeps the certificate and the secret, so that the join string outlasts a restart. Created if it does not exist.
  // Empty: they end with the server.
  std::filesystem::path identity_file;

  // For a server without a model: where it keeps the layers that coordinators send, and the most that they may take
  // there. Default: as docs/distributed.md says.
  std::filesystem::path layers_folder;
  std::optional<uint64_t> layers_folder_bytes;

  // Gets lines for a log, from any thread but one at a time. They may quote untrusted text, and never the secret.
  std::function<void(std::string_view line)> log;
};

// Runs the layers that a coordinator asks for, on threads of its own, for one coordinator at a time.
class StageServer {
 public:
  // Times a layer, and then listens. Throws for invalid options or a port that is taken.
  // Of `engine` it takes the threads, the instruction set, the device, the cache types and the limits on memory. The
  // cache types must be the coordinator's, and all of a stage's layers run on the one device.
  StageServer(const Model& model, const EngineOptions& engine, const StageServerOptions& options = {});
  // The same for any model, whose layers it gets from the coordinator. It needs `options.layers_folder`.
  StageServer(const EngineOptions& engine, const StageServerOptions& options);
  StageServer(StageServer&&) noexcept;
  StageServer& operator=(StageServer&&) noexcept;
  ~StageServer();

  // HOST:PORT, where it listens.
  const std::string& address() const;
  // For StageOptions::joins. It holds the secret, if there is one.
  const std::string& join_string() const;

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace hunch
