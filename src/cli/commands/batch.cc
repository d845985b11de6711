// hunch run, for a file with a prompt on each line.

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <list>
#include <map>
#include <utility>

#include "base/error.h"
#include "base/system.h"
#include "cli/batch_file.h"
#include "cli/commands/responder.h"
#include "cli/model_names.h"
#include "cli/results_file.h"
#include "cli/terminal/draft_display.h"
#include "cli/terminal/terminal.h"

namespace hunch::cli {
namespace {

// The flags that shape a reply. -c is left out, so that a line that did not fit can be tried again with more.
std::string reply_flags_text(const RunCommand& command, const OutputFormat& format) {
  std::string text = full_model_name(command.model.name) + (command.is_hf_repo ? " -hf" : "");
  const auto add = [&](const auto&... values) { ((text += values ? fmt::format("\n={}", *values) : "\n"), ...); };
  const SamplingFlags& sampling = command.sampling;
  add(command.system, command.thinks, command.seed, command.max_tokens, sampling.temperature, sampling.top_k,
      sampling.top_p, sampling.min_p, sampling.repeat_penalty, sampling.frequency_penalty, sampling.presence_penalty,
      sampling.penalty_window);
  for (const Adapter& adapter : command.model.adapters) text += fmt::format("\n{} {}", adapter.name, adapter.scale);
  if (command.model.projector) text += "\n--mmproj " + command.model.projector->string();
  return text +
         fmt::format("\n{} {} {}\n{}", command.raw, command.top_logprobs, fmt::join(command.stop, "\n"), format.source);
}

// FNV-1a, which is the same in every build.
std::string request_hash(const BatchLine& line, const std::string& flags) {
  uint64_t hash = 0xcbf29ce484222325;
  const Prompt& prompt = line.prompt;
  for (const char byte :
       fmt::format("{}\n{}\n{}\n{}\n{}", flags, line.ids, line.url, prompt.body, fmt::join(prompt.turns, "\x1e")))
    hash = (hash ^ static_cast<unsigned char>(byte)) * 0x100000001b3;
  return fmt::format("{:016x}", hash);
}

// Keeps up to -np lines in the engine. Results go to -o as they come, or to standard output in the lines' order.
class BatchRun {
 public:
  BatchRun(const RunCommand& command, std::vector<BatchLine> lines) : lines_(std::move(lines)), responder_(command) {
    if (!command.output) return;
    const std::string flags = reply_flags_text(command, responder_.output_format());
    for (const BatchLine& line : lines_) hashes_[line.number] = request_hash(line, flags);
    results_.emplace(*command.output, hashes_);
    kept_ = std::ranges::count_if(lines_, [&](const BatchLine& line) { return results_->has(line.number); });
    if (kept_ > 0) print_notice(fmt::format("{} has {} of {} lines already", *command.output, kept_, lines_.size()));
  }

  int run() {
    if (kept_ == lines_.size()) return 0;
    Engine& engine = responder_.engine();
    const auto start = std::chrono::steady_clock::now();
    const InterruptScope interrupt;
    while (!interrupt.was_interrupted() && (next_ < lines_.size() || !jobs_.empty())) {
      while (next_ < lines_.size() && std::ssize(jobs_) < responder_.command().parallel) admit(next_++);
      engine.step();
      jobs_.remove_if([&](Job& job) { return collect(job); });
      responder_.print_drafter_news();
    }
    const bool is_complete = next_ == lines_.size() && jobs_.empty();
    for (const Job& job : jobs_) engine.cancel(job.id);
    if (results_) results_->sort();
    print_summary(std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count(), is_complete);
    if (responder_.command().verbose) print_statistics(engine);
    responder_.finish(/*is_in_a_hurry=*/!is_complete);
    if (!is_complete) return kInterruptedExit;
    return exit_codes_.empty() ? 0 : exit_codes_.begin()->second;
  }

 private:
  // A line that is being answered, a turn at a time.
  struct Job {
    size_t index;
    uint64_t first_reply;  // its place among the replies of the whole file, which gives its seed
    RequestBody body;
    std::vector<Exchange> exchanges;
    Responder::Turn turn;
    RequestId id = 0;
    std::optional<Error> fault;
    std::vector<std::string> pieces;     // of the turn's text, by token
    std::unique_ptr<server::Wire> wire;  // for the first turn of one of OpenAI's lines
    std::string response;                // that it wrote
  };

  void admit(size_t index) {
    const BatchLine& line = lines_[index];
    const uint64_t first_reply = replies_;
    replies_ += std::max<size_t>(line.prompt.turns.size(), 1);
    if (results_ && results_->has(line.number)) return;
    if (line.fault) return report(index, *line.fault);
    if (!submit(jobs_.emplace_back(Job{index, first_reply, RequestBody(line.prompt.body)}))) jobs_.pop_back();
  }

  // Returns whether the job's next turn has begun.
  bool submit(Job& job) {
    const BatchLine& line = lines_[job.index];
    const size_t turn = job.exchanges.size();
    try {
      if (turn > 0) job.body.add({"assistant", job.exchanges.back().text});
      if (turn < line.prompt.turns.size()) job.body.add({"user", line.prompt.turns[turn]});
      job.turn = responder_.begin(job.body, job.first_reply + turn, /*is_raw=*/line.url == kCompletionsUrl);
      job.turn.request.on_error = [&job](const Error& error) { job.fault = error; };
      job.turn.request.on_token = [&job](const TokenEvent& event) { job.pieces.emplace_back(event.text); };
      if (turn == 0 && !line.url.empty())
        job.wire = job.body.wire(line.url, job.turn.request, responder_.tokenizer(), responder_.command().model.name);
      job.id = responder_.engine().submit(std::move(job.turn.request));
      return true;
    } catch (const Error& error) {
      report_by_line(job.index, error);
      return false;
    }
  }

  // Returns whether the job is over.
  bool collect(Job& job) {
    std::optional<Reply> reply = responder_.engine().take_reply(job.id);
    if (!reply) return false;
    if (job.fault) {
      report_by_line(job.index, *job.fault);
      return true;
    }
    tokens_ += reply->tokens.size();
    end_turn(job, std::move(*reply));
    const BatchLine& line = lines_[job.index];
    if (job.exchanges.size() < line.prompt.turns.size()) return !submit(job);
    ++answered_;
    write(job.index, to_json(line, hashes_[line.number], job.exchanges, job.response));
    return true;
  }

  // The parser gets a token at a time, as in the server, which tells how many of them were reasoning.
  void end_turn(Job& job, Reply reply) const {
    server::Answer answer{.prompt_tokens = static_cast<int>(job.turn.exchange.prompt.size()),
                          .context = responder_.context()};
    int tokens = 0;
    for (const std::string& piece : std::exchange(job.pieces, {})) answer.add(job.turn.read(piece), ++tokens);
    answer.add(job.turn.end(std::move(reply)), tokens);
    if (const auto wire = std::move(job.wire))
      job.response = server::write_json(wire->whole(job.turn.exchange.reply, answer));
    job.exchanges.push_back(std::move(job.turn.exchange));
  }

  void report_by_line(size_t index, const Error& error) {
    report(index, Error(error.kind(), fmt::format("{}: {}", lines_[index].prompt.origin, error.what())));
  }

  void report(size_t index, const Error& error) {
    print_error(error.what());
    exit_codes_[index] = exit_code(error.kind());
    write(index, to_json(lines_[index], error));
  }

  void write(size_t index, std::string text) {
    if (results_) {
      results_->append(lines_[index].number, text);
    } else {
      unprinted_[index] = std::move(text);
      while (const auto first = unprinted_.extract(printed_)) {
        print_status("");
        print_text(first.mapped());
        ++printed_;
      }
    }
    const size_t done = kept_ + answered_ + exit_codes_.size();
    if (done == lines_.size()) return;
    const std::string progress = fmt::format("{} of {} lines", done, lines_.size());
    const bool is_new_tenth = done * 10 / lines_.size() != (done - 1) * 10 / lines_.size();
    if (!print_status(progress) && is_new_tenth) print_notice(progress);
  }

  void print_summary(double seconds, bool is_complete) const {
    std::string line = fmt::format("{} of {} lines answered", kept_ + answered_, lines_.size());
    if (!exit_codes_.empty()) line += fmt::format(", {} failed", exit_codes_.size());
    line += fmt::format("; {} tokens, {:.1f} tok/s", tokens_, static_cast<double>(tokens_) / seconds);
    if (!is_complete) line += results_ ? "; interrupted, and the same command resumes" : "; interrupted";
    print_notice("[" + line + "]");
  }

  const std::vector<BatchLine> lines_;
  std::list<Job> jobs_;  // outlasts the engine, whose requests refer to them
  Responder responder_;
  std::map<int, std::string> hashes_;
  std::optional<ResultsFile> results_;
  std::map<size_t, std::string> unprinted_;  // these wait for an earlier line
  std::map<size_t, int> exit_codes_;         // of the lines that failed
  size_t next_ = 0;
  size_t printed_ = 0;
  size_t kept_ = 0;
  size_t answered_ = 0;
  uint64_t replies_ = 0;
  uint64_t tokens_ = 0;
};

}  // namespace

int run_batch(RunCommand command, const std::string& file) {
  std::vector<BatchLine> lines = read_batch(file);  // before a download that a bad file would waste
  const bool has_no_prompt = std::ranges::all_of(lines, [](const BatchLine& line) { return line.fault.has_value(); });
  if (const std::optional<Error>& fault = lines[0].fault; fault && has_no_prompt) throw Error(*fault);
  // With a budget, lines wait for each other when their KV caches would not fit together.
  EngineOptions& engine = command.engine;
  if (lines.size() > 1 && engine.checks_memory && !engine.memory_budget) engine.memory_budget = os::available_memory();
  return BatchRun(command, std::move(lines)).run();
}

}  // namespace hunch::cli
