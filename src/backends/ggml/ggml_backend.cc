#include <fmt/core.h>

#include <algorithm>
#include <list>
#include <set>

#include "backends/ggml/lowering.h"
#include "backends/hosting_backend.h"
#include "backends/versioned_type.h"
#include "base/error.h"
#include "graph/logits.h"

namespace hunch::ggml {
namespace {

// The unit in which the engine plans memory.
constexpr int kPagePositions = 64;
// Graphs are kept for so many shapes of a pass, and beside the latest they may hold so much working memory.
constexpr size_t kMaxPrograms = 24;
constexpr size_t kMaxRemembered = 512;
constexpr size_t kMaxIdleWorkingBytes = 192 << 20;

class GgmlStage final : public LocalStage {
 public:
  GgmlStage(const Graph& source, Processors& processors, Host& host, WeightIndex& index)
      : LocalStage(source), processors_(processors), storage_(processors, host, index, graph()) {
    // Translating one pass asks for every weight.
    const Placement row{.sequence = 0, .prefix = 1, .wants_output = true};
    lower(graph(), storage_, processors_, prepare_pass(graph(), storage_, {&row, 1}, zeros(1)));
    forget(row.sequence);
    storage_.weights.load();
  }

  bool is_exact() const override { return false; }

  std::string saved_format() const override {
    return fmt::format("ggml {} {} layout 1, {} and {} caches", ggml_version(), processors_.setup().name,
                       graph().caches().size(), graph().states().size());
  }

  CacheUse cache_use(Selection sequences) const override {
    const KeyCache &full = storage_.full, &sliding = storage_.sliding;
    constexpr int kBesideWindow = 12;  // pages: a chunk of a prompt, and the drafts
    const size_t rows = full.rows_held(sequences);
    return {.bytes = rows * full.pool().row_bytes() + sliding.rows_held(sequences) * sliding.pool().row_bytes() +
                     storage_.states.bytes(sequences),
            .page_bytes = kPagePositions * full.pool().row_bytes(),
            .page_positions = kPagePositions,
            .fresh_pages = storage_.generation() + first_builds_,
            .sliding_page_bytes = kPagePositions * sliding.pool().row_bytes(),
            .sliding_pages = static_cast<size_t>(ceil_div(sliding.window(), kPagePositions) + kBesideWindow),
            .state_bytes = storage_.states.bytes_a_sequence(),
            .pages = ceil_div(rows, size_t{kPagePositions}),
            .sequences = full.sequences(sequences)};
  }

 private:
  Values zeros(size_t rows) const {
    Values input{.tokens = std::vector<Token>(rows)};
    for (const Op& op : graph().ops()) {
      if (const auto* named = std::get_if<op::Input>(&op.kind))
        input.blocks[named->name].data.resize(rows * graph().shape(op.result).width);
    }
    return input;
  }

  Values run(std::span<const Placement> rows, Values input) override {
    if (rows.empty()) return read_outputs(nullptr, rows);
    if (processors_.is_cpu() && !processors_.setup().is_tested) input.shortlist = 0;
    storage_.full.trim();
    storage_.sliding.trim();
    storage_.states.trim();
    storage_.host_ops.begin_pass(rows, input.tokens);
    const Feeds feeds = prepare_pass(graph(), storage_, rows, std::move(input));
    Program& program = program_for(feeds);
    try {
      program.run(feeds);
      storage_.host_ops.end_pass();
    } catch (...) {
      programs_.clear();  // a failure may have left it half placed
      throw;
    }
    finish(rows);
    return read_outputs(&program, rows);
  }

  void skip(std::span<const Placement> rows) override {
    if (rows.empty()) return;
    // Committed nodes of earlier passes may still have to reach the recurrent state.
    if (!storage_.states.is_empty()) return void(run(rows, zeros(rows.size())));
    prepare_pass(graph(), storage_, rows, zeros(rows.size()));
    finish(rows);
  }

  void finish(std::span<const Placement> rows) {
    if (!storage_.sliding.is_empty()) storage_.sliding.finish(rows);
  }

  Program& program_for(const Feeds& feeds) {
    if (std::exchange(generation_, storage_.generation()) != storage_.generation()) programs_.clear();
    const auto shape = feeds.shape();
    const auto known = std::ranges::find(programs_, shape, &Program::shape);
    if (known != programs_.end()) {
      programs_.splice(programs_.begin(), programs_, known);
      return *programs_.front();
    }
    if (shapes_built_.size() == kMaxRemembered) shapes_built_.clear();
    first_builds_ += shapes_built_.insert(shape).second ? 1 : 0;
    size_t count = 0, bytes = 0;
    programs_.remove_if([&](const auto& program) {
      const bool stays = ++count < kMaxPrograms && bytes + program->working_bytes() <= kMaxIdleWorkingBytes;
      bytes += stays ? program->working_bytes() : 0;
      return !stays;
    });
    return *programs_.emplace_front(lower(graph(), storage_, processors_, feeds));
  }

  Values read_outputs(const Program* program, std::span<const Placement> rows) const {
    const auto selected = std::ranges::count(rows, true, &Placement::wants_output);
    Values output;
    for (const Op& op : graph().ops()) {
      const auto* named = std::get_if<op::Output>(&op.kind);
      if (named == nullptr) continue;
      const ValueShape& shape = graph().shape(op.operands[0]);
      const int count = static_cast<int>(shape.selected ? selected : std::ssize(rows));
      if (count > 0 && named->name == kLogits && program->has_output(kBestTokens)) {
        std::vector<Token> tokens = program->read<Token>(kBestTokens, 0, count);
        output.shortlists = {{static_cast<int>(tokens.size()) / count, program->read<float>(kBestLogits, 0, count)},
                             std::move(tokens),
                             [program](int row) { return program->read<float>(kLogits, row, 1); }};
      } else {
        output.blocks[named->name] = {shape.width,
                                      count > 0 ? program->read<float>(named->name, 0, count) : std::vector<float>()};
      }
    }
    return output;
  }

  bool keeps_anything() const { return !graph().caches().empty() || !graph().states().empty(); }

  void promote(SequenceId sequence, std::span<const int> slots, int /*position*/) override {
    if (!keeps_anything()) return;
    storage_.full.promote(sequence, slots);
    if (!storage_.sliding.is_empty()) storage_.sliding.promote(sequence, slots);
    storage_.states.promote(sequence, slots);
  }

  void assign(SequenceId from, SequenceId to, int length) override {
    if (!keeps_anything()) return;
    storage_.full.assign(from, to, length);
    if (!storage_.sliding.is_empty()) storage_.sliding.assign(from, to, length);
    storage_.states.assign(from, to, length);
  }

  void forget(SequenceId sequence) override {
    storage_.full.forget(sequence);
    storage_.sliding.forget(sequence);
    storage_.states.forget(sequence);
  }

  void write_stretch(SequenceId sequence, Stretch stretch, std::string& bytes) const override {
    storage_.full.save(sequence, stretch, bytes);
    if (!storage_.sliding.is_empty()) storage_.sliding.save(sequence, stretch, bytes);
    storage_.states.save(sequence, stretch, bytes);
  }

  void read_stretch(SequenceId sequence, Stretch stretch, std::string_view& bytes) override {
    storage_.full.restore(sequence, stretch, bytes);
    if (!storage_.sliding.is_empty()) storage_.sliding.restore(sequence, stretch, bytes);
    storage_.states.restore(sequence, stretch, bytes);
  }

  Processors& processors_;
  Storage storage_;
  std::list<std::unique_ptr<Program>> programs_;  // the latest first
  size_t generation_ = 0;                         // of the storage that they read
  // A shape's first pass is slow, and says nothing of later ones. Having to build it again is a cost like any other.
  std::set<std::map<std::string, Extents>> shapes_built_;
  size_t first_builds_ = 0;
};

class GgmlBackend final : public HostingBackend {
 public:
  explicit GgmlBackend(const BackendSetup& setup) : processors_(setup), host_(processors_) {}

  Backend* host() override { return host_.borrows_threads() ? nullptr : &host_.backend(); }

  std::unique_ptr<LocalStage> compile_local(const Graph& graph) override {
    if (const std::string_view missing = missing_op(graph); !missing.empty())
      fail(ErrorKind::unsupported, "{} has no kernels for {}; set `device` to cpu", processors_.setup().name, missing);
    std::erase_if(weights_, [](const auto& entry) { return entry.second.expired(); });
    return std::make_unique<GgmlStage>(graph, processors_, host_, weights_);
  }

 private:
  Processors processors_;
  Host host_;
  WeightIndex weights_;
};

class GgmlType final : public VersionedBackendType {
 public:
  std::string library_version() const override { return fmt::format("{} {}", ggml_version(), ggml_commit()); }
  std::vector<Device> devices() const override { return find_devices(); }
  std::unique_ptr<LocalBackend> open(const BackendSetup& setup) const override {
    return std::make_unique<GgmlBackend>(setup);
  }

  std::string_view missing_op(const Graph& graph) const override { return ggml::missing_op(graph); }

  // The cpu back end's sizes are right for what stays in RAM, and serve as estimates for the rest.
  uint64_t weight_bytes(const gguf::Tensor& tensor, const BackendSetup& setup) const override {
    return cpu_backend_type().weight_bytes(tensor, setup);
  }
  CacheUse empty_cache(const Graph& graph, const BackendSetup& setup) const override {
    return cpu_backend_type().empty_cache(graph, setup);
  }

  uint64_t working_bytes(uint64_t activations) const override {
    constexpr int kRowsFactor = 4;                   // a device prefills more rows in a pass than the CPU
    constexpr uint64_t kKeptGraphBytes = 384 << 20;  // for the graphs that are kept for reuse
    return kRowsFactor * activations + kKeptGraphBytes;
  }

  // For the driver and the desktop: a tenth, but not so much that it wastes a large card.
  uint64_t reserved_bytes(uint64_t free) const override { return std::min<uint64_t>(free / 10, 512 << 20); }
};

}  // namespace
}  // namespace hunch::ggml

extern "C" const void* hunch_ggml_module(const char* version) {
  static const hunch::ggml::GgmlType type;
  return std::string_view(version) == HUNCH_MODULE_VERSION ? static_cast<const hunch::BackendType*>(&type) : nullptr;
}
