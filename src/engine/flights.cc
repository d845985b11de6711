#include "engine/flights.h"

#include <algorithm>
#include <functional>

#include "base/error.h"
#include "engine/draft_report.h"

namespace hunch {
namespace {

// `rows` ascend.
void keep_rows(Rows& block, std::span<const int> rows) {
  for (size_t to = 0; to < rows.size(); ++to) {
    if (rows[to] != to) std::ranges::copy(block.row(rows[to]), &block.data[to * block.width]);
  }
  block.data.resize(rows.size() * block.width);
}

}  // namespace

bool Flights::Flight::is_live() const { return !std::ranges::all_of(windows, &Window::is_stale); }

Window Flights::place(const Part& part, std::vector<Node>& nodes, std::vector<Token>& tokens) {
  Job& job = *part.job;
  const int first_row = static_cast<int>(tokens.size());
  const bool is_decoding = job.is_decoding() || part.certain == 0;
  for (const Token token : job.generation.context().subspan(job.cached + job.ahead, part.certain)) {
    nodes.push_back({next_node_++, nodes.empty() ? kTip : nodes.back().id, false});
    tokens.push_back(token);
  }
  job.ahead += part.certain;
  if (part.certain > 0 && job.unsent() == 0) {
    nodes.back().wants_output = true;
    job.epoch.emplace(tokens.back(), nodes.back().id, next_window_);
    ++job.epochs;
  }
  if (part.draft && job.epoch) {
    Epoch& epoch = *job.epoch;
    const int first = epoch.size();
    epoch.add(*part.draft, next_window_, next_node_);
    for (int node = first; node < epoch.size(); ++node) {
      nodes.push_back({epoch[node].id, epoch[epoch.tree()[node].parent].id, true});
      tokens.push_back(epoch.tree()[node].token);
    }
    report_sent(epoch, first, job.generation.timings());
  }
  const auto outputs = std::ranges::count(nodes, true, &Node::wants_output);
  return {part.id, part.certain, static_cast<int>(outputs), part.draft.has_value(), is_decoding, false, first_row};
}

void Flights::send(std::span<const Part> parts, double planned_at) {
  Flight flight{.id = next_window_, .planned_at = planned_at, .earlier_guessing = guessing_};
  std::vector<std::vector<Node>> nodes(parts.size());
  std::vector<Segment> segments;
  std::vector<Token> tokens;
  for (size_t i = 0; i < parts.size(); ++i) {
    const Job& job = *parts[i].job;
    int start = job.cached + job.ahead;
    const int first_guess = job.epoch ? job.epoch->size() : 0;
    const Window window = place(parts[i], nodes[i], tokens);
    if (nodes[i].empty()) continue;
    if (window.certain == 0 && job.epoch)
      start = static_cast<int>(job.generation.context().size()) - 1 + job.epoch->tree()[first_guess].depth;
    flight.windows.push_back(window);
    segments.push_back({window.id, nodes[i], window.certain, flight.id, job.epochs, start, job.scope.is_long});
  }
  ++next_window_;
  flight.rows = static_cast<int>(tokens.size());

  Stage& layers = *target_.layers;
  const size_t fresh_pages = layers.cache_use().fresh_pages;
  const double start = speculator_.now();
  flight.answer = layers.extend(segments, {.tokens = std::move(tokens)});
  flight.own_milliseconds = speculator_.now() - start;
  flight.has_stalled = layers.cache_use().fresh_pages > fresh_pages;
  schedule(flight, start);
  int certain = 0;
  for (const Window& window : flight.windows) certain += window.certain;
  const double bare = certain > 0 ? speculator_.pass_milliseconds(certain) : 0;
  guessing_ += start - planned_at + pace_.slot(speculator_.pass_milliseconds(flight.rows) - bare);
  flights_.push_back(std::move(flight));
}

void Flights::schedule(Flight& flight, double start) const {
  const double work = speculator_.pass_milliseconds(flight.rows);
  flight.earliest = start + flight.own_milliseconds + pace_.latency(work) - pace_.own(work);
  flight.slot = pace_.slot(work);
  flight.room_at =
      std::max(start, room_at()) + flight.slot - pace_.own(work) + std::min(flight.own_milliseconds, pace_.own(work));
}

bool Flights::has_answer(double patience_milliseconds) {
  return !flights_.empty() && target_.layers->await(flights_.front().answer, patience_milliseconds);
}

Answer Flights::take_answer(const Jobs& jobs) {
  if (flights_.front().is_live()) last_arrival_ = std::min(next_due(), speculator_.now());
  Flight flight = std::move(flights_.front());
  flights_.pop_front();
  Answer answer{.planned_at = flight.planned_at, .guessing = guessing_ - flight.earlier_guessing};
  if (!flight.is_live()) return answer;

  std::vector<int> live_rows;
  int rows = 0;
  for (const Window& window : flight.windows) {
    if (!window.is_stale) {
      answer.windows.push_back(window);
      const std::optional<Epoch>& epoch = jobs.at(window.id).epoch;
      const int count = window.outputs > 0 && epoch ? epoch->front() : 0;
      for (int node = 0; epoch && node < count; ++node) live_rows.push_back(rows + (*epoch)[node].row);
    }
    rows += window.outputs;
  }

  Values hidden = flight.answer.get();
  if (auto taps = hidden.blocks.extract(kTaps)) answer.taps = std::move(taps.mapped());
  const double own = flight.own_milliseconds;
  const Trip trip = hidden.trip.value_or(Trip{own, own});
  const double start = speculator_.now();
  if (!live_rows.empty()) {
    const auto is_whole = [&](const auto& block) { return block.second.count() == rows; };
    if (hidden.blocks.empty() || !std::ranges::all_of(hidden.blocks, is_whole))
      fail(ErrorKind::network, "the stages' answer to a live pass lacks some of its {} rows", rows);
    for (auto& [name, block] : hidden.blocks) keep_rows(block, live_rows);
    const bool has_guesses = live_rows.size() > answer.windows.size();
    answer.logits = target_.logits_of(std::move(hidden), has_guesses ? Logits::kShortlist : 0);
  }
  observe(flight, trip, speculator_.now() - start);
  return answer;
}

void Flights::observe(const Flight& flight, const Trip& trip, double head_milliseconds) {
  pace_.observe(trip, flight.own_milliseconds, head_milliseconds);
  const double work = trip.work + head_milliseconds;
  if (std::ranges::none_of(flight.windows, &Window::is_drafted)) {
    if (!flight.windows[0].is_decoding) speculator_.observe_prefill(flight.rows, work);
  } else if (flight.has_stalled) {
    speculator_.observe_stall(flight.rows, work);
  } else {
    speculator_.observe_pass(flight.rows, static_cast<int>(flight.windows.size()), work);
  }
}

void Flights::cancel_stale(const Jobs& jobs) {
  // One cancel covers a run of a sequence's stale windows.
  std::map<SequenceId, std::pair<WindowId, WindowId>> runs;
  const auto end_run = [&](SequenceId id) {
    if (const auto run = runs.extract(id)) target_.layers->cancel(id, run.mapped().first, run.mapped().second);
  };
  for (Flight& flight : flights_) {
    for (Window& window : flight.windows) {
      if (window.is_stale) continue;
      const auto entry = jobs.find(window.id);
      window.is_stale = entry == jobs.end() || !entry->second.awaits(flight.id, window.certain);
      if (window.is_stale) {
        runs.try_emplace(window.id, flight.id, flight.id).first->second.second = flight.id;
      } else {
        end_run(window.id);
      }
    }
  }
  while (!runs.empty()) end_run(runs.begin()->first);
}

void Flights::start_over() {
  flights_.clear();
  pace_ = Pace(machines());
}

int Flights::count_with_certain(bool is_decoding) const {
  const auto counts = [&](const Window& window) {
    return !window.is_stale && window.is_decoding == is_decoding && window.certain > 0;
  };
  return static_cast<int>(
      std::ranges::count_if(flights_, [&](const Flight& f) { return std::ranges::any_of(f.windows, counts); }));
}

int Flights::reading() const { return count_with_certain(false); }
int Flights::decoding() const { return count_with_certain(true); }

// A pass cannot overtake the live one before it.
double Flights::next_due() const {
  const auto flight = std::ranges::find_if(flights_, &Flight::is_live);
  return flight == flights_.end() ? 0 : std::max(flight->earliest, last_arrival_ + flight->slot);
}

double Flights::room_at() const {
  const auto flight = std::find_if(flights_.rbegin(), flights_.rend(), std::mem_fn(&Flight::is_live));
  return flight == flights_.rend() ? 0 : flight->room_at;
}

}  // namespace hunch
