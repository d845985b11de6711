#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <vector>

// Divides a model's layers among machines, as pure functions of sizes and measured speeds. A "machine" is a coordinator
// or a stage, or on one computer a GPU or the CPU. The first one also runs the output head and the drafters.
namespace hunch::planner {

// The memory that a model needs, in bytes.
struct Demand {
  struct Layer {
    uint64_t weights;
    uint64_t page;       // of its KV cache
    uint64_t fixed = 0;  // of a sliding or recurrent cache, for each sequence

    Layer operator+(const Layer& other) const {
      return {weights + other.weights, page + other.page, fixed + other.fixed};
    }
  };

  // The total of layers `first` to `end` - 1.
  Layer sum(int first, int end) const;

  std::vector<Layer> layers;
  int page_positions = 1;
  int last_cut = std::numeric_limits<int>::max();  // no machine can begin with a later layer
  uint64_t working = 0;                            // scratch memory, on each machine
  uint64_t first_machine_bytes = 0;                // for the embedding, the output head and the drafters
  // The weights that the first machine reads beside its layers, which take its time.
  uint64_t head_reads = 0;     // in each pass
  uint64_t drafter_reads = 0;  // for each pass's drafts
};

struct Machine {
  // The planner leaves a fifth of `memory` unused, as headroom. This makes a machine of which it may use `bytes`.
  static Machine with_usable_memory(uint64_t bytes) { return {bytes / 4 * 5, 0}; }

  uint64_t memory;
  double ms_per_byte;                                       // of weights, in a pass of a few rows
  bool is_exact = true;                                     // false on a GPU
  uint64_t storage = std::numeric_limits<uint64_t>::max();  // for weights, on the disk of a stage that is sent them
};

// One past each machine's last layer.
using Ends = std::vector<int>;

struct Plan {
  int first_layer(int machine) const { return machine == 0 ? 0 : ends[machine - 1]; }

  Ends ends;
  int context = 0;  // that every machine has room for
};

// The plan with the longest context in the range that fits, with `fixed` ends or else balanced ones. Nothing if even
// the least does not fit.
std::optional<Plan> make_plan(const Demand& demand, std::span<const Machine> machines, const std::optional<Ends>& fixed,
                              int least_context, int most_context);

bool fits(const Demand& demand, std::span<const Machine> machines, const Ends& ends, int context);
// Gives each machine at least one layer, and makes the slowest as quick as memory allows. Nothing if no division fits.
std::optional<Ends> balance(const Demand& demand, std::span<const Machine> machines, int context);

// The bytes that are left for the KV cache on a machine with layers `first` to `end` - 1.
uint64_t cache_room(const Demand& demand, const Machine& machine, int first, int end);
// The positions of one sequence that those bytes hold.
int64_t context_room(const Demand& demand, const Machine& machine, int first, int end);

// Reads a user's division: each machine's number of layers, or each stage's first layer. Throws if it is neither.
Ends pinned_ends(std::span<const int> numbers, int machines, int layers);

}  // namespace hunch::planner
