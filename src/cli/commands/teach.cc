#include "cli/commands/teach.h"

#include <nlohmann/json.hpp>

#include <algorithm>

#include "base/expect.h"
#include "base/os/files.h"
#include "base/os/terminal.h"
#include "base/stopwatch.h"
#include "cli/commands/lessons.h"
#include "cli/commands/responder.h"
#include "cli/environment.h"
#include "cli/prompts.h"
#include "cli/terminal/terminal.h"

namespace hunch::cli {
namespace {

void print_loop_scores(const IdsLine& line) {
  const LoopScores scores = score_loops(line.ids);
  nlohmann::ordered_json json = {{"line", line.number}};
  if (line.name) json["name"] = *line.name;
  json["covered_600"] = scores.covered_600;
  json["covered_256"] = scores.covered_256;
  json["loop_score_600"] = scores.loop_score_600;
  json["loop_score_256"] = scores.loop_score_256;
  json["is_loop"] = scores.is_loop;
  json["should_abort"] = scores.should_abort;
  json["clean_prefix_len"] = scores.clean_prefix_len;
  json["kept_len"] = scores.kept_len;
  print_text(json.dump(-1, ' ', true) + "\n");
}

std::string rough_duration(double seconds) {
  if (seconds < 100) return fmt::format("{:.0f} s", seconds);
  return seconds < 6000 ? fmt::format("{:.0f} min", seconds / 60) : fmt::format("{:.1f} h", seconds / 3600);
}

// One line that updates on a terminal, and a line every half minute elsewhere.
class TeachMeter {
 public:
  TeachMeter(const TeachProgress& start, int max_tokens) : start_(start), max_tokens_(max_tokens) {}

  // `seconds_allowed` is what is left of a time limit.
  void update(const TeachProgress& now, double seconds_allowed) {
    if (seconds() < shown_at_ + (is_terminal_ ? 0.5 : 30)) return;
    shown_at_ = seconds();
    std::string line = fmt::format("{} of {} prompts, {} tokens kept, {:.0f} tok/s", now.done(), now.total,
                                   now.kept_tokens, rate(now));
    if (now.done() > start_.done() && now.answer_tokens > 0)
      line += fmt::format(", about {} left", rough_duration(std::min(tokens_left(now) / rate(now), seconds_allowed)));
    if (is_terminal_) {
      fmt::print(stderr, "\r\x1b[K{}", line);
    } else {
      print_log_line(line);
    }
  }

  void summarise(const TeachProgress& end) const {
    print_notice(fmt::format("{} of {} prompts done: {} kept whole, {} cut, {} dropped as loops, {} skipped",
                             end.done(), end.total, end.whole, end.cut, end.dropped, end.skipped));
    print_notice(fmt::format("{} tokens kept, {} lost to loops", end.kept_tokens, end.looped_tokens));
    print_notice(fmt::format("This run: {} tokens of answers{} in {}, {:.1f} tok/s", end.answer_tokens,
                             end.written_tokens > 0 ? fmt::format(" and {} of prompts", end.written_tokens) : "",
                             rough_duration(seconds()), rate(end)));
    if (end.done() < end.total) print_notice("Stopped early; the same command goes on from here.");
  }

 private:
  // Short answers finish first, so the mean length counts the tokens of the unfinished ones too.
  double tokens_left(const TeachProgress& now) const {
    const auto so_far = static_cast<double>(now.answer_tokens);
    const double mean = std::min<double>(so_far / static_cast<double>(now.done() - start_.done()), max_tokens_);
    return std::max(mean * static_cast<double>(now.total - start_.done()) - so_far, 0.0);
  }

  double seconds() const { return watch_.milliseconds() / 1000; }
  double rate(const TeachProgress& now) const { return static_cast<double>(now.answer_tokens) / seconds(); }

  TeachProgress start_;
  int max_tokens_;
  Stopwatch watch_;
  bool is_terminal_ = os::is_terminal(os::kStandardError);
  double shown_at_ = 0;
};

}  // namespace

int execute(const TeachCommand& command) {
  if (command.check_file) {
    read_id_lines(*command.check_file, print_loop_scores);
    return 0;
  }
  TeachOptions options = command.options;
  if (options.folder.empty()) fail(ErrorKind::invalid_argument, "name the corpus's folder with -o (see --help)");
  if (!command.seed) fail(ErrorKind::invalid_argument, "a job needs a fixed --seed, so that it can be resumed");
  constexpr double kMaxMinutes = 1e7;
  const double minutes = command.minutes.value_or(kMaxMinutes);
  expect_within("--minutes", minutes, 0, kMaxMinutes);
  options.check();
  std::vector<Prompt> prompts;
  if (command.file) prompts = read_prompt_list(*command.file);  // before a download that a bad file would waste
  const Model model = for_generation(open_model(command.model));
  options.lessons = lessons_of(std::move(prompts), model);
  warn_of_untrained_context(model, options.engine.context);
  options.sampling = sampling_of_command(command.sampling, default_sampling_of_job(options.folder, model));
  options.seed = *command.seed;

  Teacher teacher(model, std::move(options), terminal_reporter());
  const InterruptScope interrupt;
  const TeachProgress start = teacher.progress();
  print_notice(start.done() == 0 ? fmt::format("Answering {} prompts", start.total)
                                 : fmt::format("Resuming after {} of {} prompts", start.done(), start.total));
  TeachMeter meter(start, command.options.max_tokens);
  const Stopwatch watch;
  const auto seconds_allowed = [&] { return 60 * minutes - watch.milliseconds() / 1000; };
  while (!interrupt.was_interrupted() && seconds_allowed() > 0 && teacher.step())
    meter.update(teacher.progress(), std::max(seconds_allowed(), 0.0));
  teacher.save();
  meter.summarise(teacher.progress());
  return interrupt.was_interrupted() ? kInterruptedExit : 0;
}

}  // namespace hunch::cli
