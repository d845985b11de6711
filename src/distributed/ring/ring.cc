#include "distributed/ring/ring.h"

#include <fmt/format.h>

#include <numeric>
#include <thread>

#include "base/expect.h"
#include "distributed/ring/data_plane.h"
#include "distributed/ring/layout.h"
#include "graph/language_model.h"

namespace hunch::ring {
namespace {

constexpr int kLeastContext = 256;  // a plan with room for less would be of no use
constexpr double kMaxWaitSeconds = 1e6;

class Coordinator final : public Ring {
 public:
  Coordinator(Layers& layers, Network& network, const StageOptions& options, int context, const Timeouts& timeouts)
      : layers_(layers),
        facts_(layers.facts()),
        network_(network),
        options_(options),
        timeouts_(timeouts),
        membership_(network, layers, read_joins(options.joins), read_joins(options.spares), timeouts_,
                    options_.reporter),
        context_(context) {
    expect_within("the wait for a stage, in seconds,", options.wait_seconds, 0, kMaxWaitSeconds);
    expect_within("the wait for a stage, in seconds,", options.start_seconds.value_or(0), 0, kMaxWaitSeconds);
    const int machines = 1 + static_cast<int>(std::ranges::count(membership_.members(), false, &Member::is_spare));
    expect_within("the number of stages", machines - 1, 1,
                  std::min({facts_.layers() - 1, facts_.demand.last_cut, kMaxMachines - 1}));
    expect_within<size_t>("the number of stages and spares", membership_.members().size(), 1, kMaxMachines - 1);
    if (!options.layers.empty()) pinned_ = planner::pinned_ends(options.layers, machines, facts_.layers());
    if (pinned_ && pinned_->end()[-2] > facts_.demand.last_cut) {
      fail(ErrorKind::invalid_argument,
           "`stages.layers` must leave the layers from {} on together, since they share their caches",
           facts_.demand.last_cut);
    }
    machine_ = layers.machine();
    start();
  }

  int context() const override { return context_; }
  void form_again() override { mark_broken(); }
  int machines() const override { return static_cast<int>(layout_.machines.size()); }

  Pending<Values> extend(std::span<const Segment> segments, Values input) override {
    Pass pass;
    pass.set_segments(segments);
    if (machines() > 1) {
      expect_within<size_t>("the rows of a pass through stages", std::max(pass.nodes.size(), segments.size()), 0,
                            kMaxPassRows);
    }
    const Stopwatch working;
    Pending<Values> own = local_->extend(segments, std::move(input));
    if (!data_plane_) return is_broken_ ? unanswered_.emplace_back().get_future() : std::move(own);
    Values computed = own.get();
    pass.rows = std::move(computed.blocks.at(kHidden).data);
    pass.taps = std::move(computed.blocks[kTaps].data);
    pass.work_ms = pass.slowest_ms = working.milliseconds();
    return send(std::move(pass));
  }

  void commit(SequenceId sequence, NodeId node) override { edit({Edit::Kind::commit, sequence, node}); }
  void drop(SequenceId sequence, NodeId node) override { edit({Edit::Kind::drop, sequence, node}); }
  void truncate(SequenceId sequence, int length) override { edit({Edit::Kind::truncate, sequence, 0, length}); }
  void fork(SequenceId from, SequenceId to, int length) override { edit({Edit::Kind::fork, from, to, length}); }
  void release(SequenceId sequence) override { edit({Edit::Kind::release, sequence}); }

  // If some layers are sliding or recurrent, the bytes of this machine's KV cache say little about the other machines'.
  // So this counts pages and sequences, and gives their size for the whole model.
  CacheUse cache_use(Selection sequences) const override {
    CacheUse use = local_->cache_use(sequences);
    if (whole_.fixed > 0) {
      use = {.bytes = use.pages * whole_.page + use.sequences * whole_.fixed,
             .page_bytes = whole_.page,
             .page_positions = use.page_positions,
             .fresh_pages = use.fresh_pages,
             .state_bytes = whole_.fixed};
    }
    use.limit = cache_limit_;
    return use;
  }

  bool is_exact() const override { return std::ranges::all_of(layout_.machines, &planner::Machine::is_exact); }

  void cancel(SequenceId sequence, WindowId first, WindowId last) override {
    if (data_plane_ && !is_broken_) data_plane_->cancel(sequence, first, last);
  }

  bool is_healthy(bool is_idle) override {
    if (is_broken_) return false;
    if (const std::optional<Fault> fault = data_plane_ ? data_plane_->fault() : std::nullopt) {
      options_.reporter.notice(fmt::format("The ring has broken at {}", fault->what()));
      membership_.record_failure(*fault);
      mark_broken();
    } else if (is_idle && membership_.has_returned(layout_.stages)) {
      options_.reporter.notice("A stage is back");
      mark_broken();
    } else if (is_idle && !edits_.empty()) {
      send({});  // an empty pass carries the edits, so that the stages free what was released
    }
    return !is_broken_;
  }

  bool recover() override {
    if (!is_broken_) return true;
    data_plane_.reset();
    edits_.clear();
    unanswered_.clear();
    const double wait_ms = 1000 * options_.wait_seconds;
    // Backing off from a stage that keeps failing helps only if the model fits without it. If it does not, the stage is
    // dialled at once until the user's wait is over, and then with pauses, which spare the other stages.
    membership_.connect(!lacks_room_                            ? Membership::kNoLimit
                        : since_break_.milliseconds() < wait_ms ? 0
                                                                : timeouts_.redial);
    const auto may_restart = [&](const Member* stage) {
      return !stage->control && !membership_.is_backing_off(*stage);
    };
    const bool awaits_restart = since_break_.milliseconds() < std::min(timeouts_.restart, wait_ms) &&
                                std::ranges::any_of(layout_.stages, may_restart);
    while (!awaits_restart) {
      const size_t sent = membership_.pieces_sent();
      try {
        lacks_room_ = !form();
        if (lacks_room_) break;
        if (const std::string absent = absent_stages(); !absent.empty())
          options_.reporter.notice("Going on without " + absent);
        return true;
      } catch (const Fault& fault) {
        if (membership_.pieces_sent() > sent) since_break_ = {};  // as at the start
        membership_.record_failure(fault);
        membership_.reconnect();
      }
    }
    if (since_break_.milliseconds() >= wait_ms) {
      if (absent_stages().empty()) fail_to_fit(ErrorKind::network);
      fail(ErrorKind::network, "the model does not fit without {}", absent_stages());
    }
    pause_before_retry();
    return false;
  }

 private:
  // At the start, going on without a stage would hide a mistake. So a refusal is an error at once, and an absence is
  // one after the wait, unless a spare can fill it.
  void start() {
    const double wait_ms = 1000 * options_.start_seconds.value_or(options_.wait_seconds);
    std::string awaited;
    for (Stopwatch waiting;; pause_before_retry()) {
      membership_.connect(timeouts_.redial);
      const bool is_late = waiting.milliseconds() >= wait_ms;
      int absent = 0;
      int spares = 0;
      for (Member& member : membership_.members()) {
        if (!member.control && member.last_error.kind() != ErrorKind::network)
          throw Error(Fault(member, member.last_error));
        absent += !member.is_spare && !member.control ? 1 : 0;
        spares += member.is_spare && member.control ? 1 : 0;
      }
      if (absent > spares && is_late) fail(ErrorKind::network, "gave up waiting for {}", absent_stages());
      if (absent > spares || (absent > 0 && waiting.milliseconds() < std::min(timeouts_.restart, wait_ms))) {
        if (std::exchange(awaited, absent_stages()) != absent_stages())
          options_.reporter.notice("Waiting for " + awaited);
        continue;
      }
      const size_t sent = membership_.pieces_sent();
      try {
        if (form()) break;
        if (absent == 0 || is_late) fail_to_fit(ErrorKind::io);
      } catch (const Fault& fault) {
        // A transfer may take far longer than the wait, which starts again if one breaks after making headway.
        const bool is_resumed = membership_.pieces_sent() > sent && wait_ms > 0;
        if (fault.kind() != ErrorKind::network || (is_late && !is_resumed)) throw Error(fault);
        if (is_resumed) waiting = {};
        membership_.record_failure(fault);
      }
    }
    context_ = layout_.context;
  }

  // Forms the ring from the stages that are present. Returns false if the model does not fit on them.
  bool form() {
    const bool is_first = layout_.machines.empty();
    if (!is_first) expect_room_on_each();
    std::optional<Layout> layout =
        choose_layout({.demand = facts_.demand,
                       .coordinator = machine_,
                       .pinned = pinned_,
                       .least_context = is_first ? std::min(context_, kLeastContext) : context_,
                       .most_context = context_,
                       .previous = is_first ? nullptr : &layout_},
                      membership_.members(), network_, timeouts_);
    if (!layout) return false;
    start_loading(*layout, facts_);
    load_own(layout->ends[0]);
    std::vector<double> token_ms = finish_loading(*layout, layers_, timeouts_, options_.reporter);
    const double remote_ms = std::accumulate(token_ms.begin(), token_ms.end(), 0.0);
    token_ms.insert(token_ms.begin(), time_pass(*local_, facts_.width, 1));
    if (!layout->stages.empty())
      data_plane_.emplace(layout->stages, facts_.width, layers_.tap_width(facts_.taps, facts_.layers()),
                          remote_ms / token_ms[0], network_, timeouts_);
    adopt(std::move(*layout));
    if (options_.on_plan) {
      options_.on_plan(describe_plan(layout_, facts_.demand, token_ms,
                                     data_plane_ ? data_plane_->links() : std::span<const LinkSpeed>(), facts_.width));
    }
    return true;
  }

  // A plan uses every stage, so one that comes back with too little memory would stop a ring that works without it.
  void expect_room_on_each() {
    const int layers = facts_.layers();
    for (Member& member : membership_.members()) {
      const planner::Machine pair[] = {{UINT64_MAX, 0}, member.machine};
      if (member.control && !planner::fits(facts_.demand, pair, {layers - 1, layers}, context_))
        throw Fault(member, {ErrorKind::io, member.supplier ? "it has too little memory or disk for one layer"
                                                            : "it has too little memory for one layer"});
    }
  }

  void load_own(int end) {
    if (!first_layer_) first_layer_ = layers_.load(0, 1, facts_.taps, [](uint64_t, uint64_t) {});
    local_ = first_layer_;
    local_ = layers_.load(0, end, facts_.taps, [&](uint64_t done, uint64_t total) {
      options_.reporter.progress("Loading on this machine", done, total);
    });
  }

  void adopt(Layout layout) {
    layout_ = std::move(layout);
    is_broken_ = false;
    for (Member& member : membership_.members()) {  // an unused spare is free for others
      if (std::ranges::count(layout_.stages, &member) == 0) member.hang_up();
    }
    membership_.forget_pieces_sent();  // a stage that loses them makes headway with the same ones
    for (size_t i = 0; i < layout_.stages.size(); ++i)
      layout_.stages[i]->last_layers = std::pair(layout_.ends[i], layout_.ends[i + 1]);
    // Every machine caches the same positions, for its own layers. So the machine that fills up first sets the limit,
    // which is scaled to the bytes that `cache_use` reports.
    const planner::Demand::Layer counted = whole_.fixed > 0 ? whole_ : facts_.demand.sum(0, layout_.ends[0]);
    cache_limit_ = SIZE_MAX;
    for (int i = 0; i < machines(); ++i) {
      const int first = layout_.first_layer(i);
      const uint64_t room = planner::cache_room(facts_.demand, layout_.machines[i], first, layout_.ends[i]);
      const planner::Demand::Layer share = facts_.demand.sum(first, layout_.ends[i]);
      for (const auto& [own, all] : {std::pair(share.page, counted.page), {share.fixed, counted.fixed}}) {
        if (own > 0) cache_limit_ = std::min<size_t>(cache_limit_, std::min<size_t>(room / own, SIZE_MAX / all) * all);
      }
    }
  }

  void edit(const Edit& change) {
    change.apply_to(*local_);
    if (!data_plane_) return;
    edits_.push_back(change);
    if (edits_.size() == kMaxEdits) send({});
  }

  Pending<Values> send(Pass pass) {
    pass.edits = std::exchange(edits_, {});
    return data_plane_->send(std::move(pass));
  }

  // The data plane stays until `recover`, since the caller may still hold its pending answers.
  void mark_broken() {
    is_broken_ = true;
    since_break_ = {};
  }

  void pause_before_retry() const {
    std::this_thread::sleep_for(std::chrono::duration<double, std::milli>(timeouts_.retry));
  }

  std::string absent_stages() {
    std::vector<std::string> names;
    for (const Member& member : membership_.members()) {
      if (!member.control && !member.is_spare)
        names.push_back(fmt::format("stage {} ({})", member.address(), member.last_error.what()));
    }
    return fmt::format("{}", fmt::join(names, " and "));
  }

  [[noreturn]] void fail_to_fit(ErrorKind kind) {
    const auto megabytes = [](uint64_t bytes) {
      return bytes == UINT64_MAX ? "no limit" : fmt::format("{} MB", bytes / 1'000'000);
    };
    std::string memories = "this machine has " + megabytes(machine_.memory);
    for (const Member& member : membership_.members()) {
      if (member.control) memories += fmt::format(", {} has {}", member.address(), megabytes(member.machine.memory));
      if (member.control && member.machine.storage < member.machine.memory) {
        memories += fmt::format(" but room for only {} of layers on its disk, or in its `layers_folder_bytes`",
                                megabytes(member.machine.storage));
      }
    }
    const planner::Demand& demand = facts_.demand;
    fail(kind,
         "the model does not fit {}: its layers need {}, the coordinator {} more, and each machine {} to run, beside "
         "its cache and a fifth of its memory as headroom; {}",
         pinned_ ? "as `stages.layers` divides it" : "on these machines",
         megabytes(demand.sum(0, facts_.layers()).weights), megabytes(demand.first_machine_bytes),
         megabytes(demand.working), memories);
  }

  Layers& layers_;
  const Layers::Facts& facts_;
  Network& network_;
  const StageOptions options_;
  const Timeouts timeouts_;
  Membership membership_;
  std::optional<planner::Ends> pinned_;
  planner::Machine machine_{};
  int context_;

  Layout layout_;
  planner::Demand::Layer whole_ = facts_.demand.sum(0, facts_.layers());
  size_t cache_limit_ = 0;
  std::shared_ptr<Stage> local_;
  std::shared_ptr<Stage> first_layer_;   // stands in for `local_` after a failed load, so that calls go on working
  std::optional<DataPlane> data_plane_;  // none while this machine runs all the layers, or the ring is re-forming
  std::vector<Edit> edits_;              // made since the last pass, and sent with the next
  bool is_broken_ = false;
  bool lacks_room_ = false;  // the model did not fit on the stages that were present at the last attempt
  Stopwatch since_break_;
  std::vector<std::promise<Values>> unanswered_;  // for passes that were begun while the ring was broken
};

}  // namespace

std::unique_ptr<Ring> form_ring(Layers& layers, Network& network, const StageOptions& options, int context,
                                const Timeouts& timeouts) {
  return std::make_unique<Coordinator>(layers, network, options, context, timeouts);
}

}  // namespace hunch::ring
