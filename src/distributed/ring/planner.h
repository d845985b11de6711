#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <vector>

// Decides who runs which layers. Pure functions of what was measured.
namespace hunch::ring {

// What a model asks of its machines, in bytes.
struct Demand {
  struct Layer {
    uint64_t weights;
    uint64_t page;       // of its cache
    uint64_t fixed = 0;  // of a sliding or recurrent cache, for each sequence

    Layer operator+(const Layer& other) const {
      return {weights + other.weights, page + other.page, fixed + other.fixed};
    }
  };

  // Of layers `first` to `end` - 1.
  Layer sum(int first, int end) const;

  std::vector<Layer> layers;
  int page_positions = 1;
  int last_cut = std::numeric_limits<int>::max();  // no machine can begin with a later layer
  uint64_t working = 0;                            // on each machine
  // The coordinator's further load: what it holds for the embedding, the head and the drafters, and what it reads of
  // the head for each pass and of a draft model for each window.
  uint64_t coordinator_holds = 0;
  uint64_t head_reads = 0;
  uint64_t drafter_reads = 0;
};

struct Machine {
  uint64_t memory;
  double ms_a_byte;  // of weights, for a window
  bool is_exact = true;
};

// One past each machine's last layer, from the coordinator on.
using Ends = std::vector<int>;

// The memory that is left for caches, beside a fifth for headroom. Layer 0 marks the coordinator.
uint64_t cache_room(const Demand& demand, const Machine& machine, int first, int end);
bool fits(const Demand& demand, std::span<const Machine> machines, const Ends& ends, int context);

// Gives each machine at least one layer, and makes the slowest as quick as memory allows. Nothing if none fits.
std::optional<Ends> balance(const Demand& demand, std::span<const Machine> machines, int context);

// From each machine's number of layers, or from each stage's first layer. Throws if they are neither.
Ends pinned_ends(std::span<const int> numbers, int machines, int layers);

// The order, from machine 0, with the least delay round the ring. A link that does not work has an infinite one. Exact
// for up to 13 machines, and beyond them each goes to its nearest.
std::vector<int> shortest_ring(const std::vector<std::vector<double>>& delays);

}  // namespace hunch::ring
