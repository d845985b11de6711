#include "cli/commands/embed.h"

#include <fmt/format.h>

#include <algorithm>
#include <climits>
#include <functional>

#include "base/expect.h"
#include "base/os/files.h"
#include "base/os/terminal.h"
#include "base/stopwatch.h"
#include "base/utf8.h"
#include "cli/environment.h"
#include "cli/flag_names.h"
#include "cli/terminal/terminal.h"
#include "cli/text_source.h"

namespace hunch::cli {
namespace {

Passage passage_for(const Model& model, const EmbedCommand& command, std::string_view text, int max_tokens) {
  PassageOptions options = command.passages;
  options.max_tokens = max_tokens;
  return command.query ? passage_of_pair(model, *command.query, text, options) : passage_of(model, text, options);
}

// Finds what would be wrong for every text, before the weights load.
void expect_suitable(const Model& model, const EmbedCommand& command) {
  if (model.purpose() == Purpose::reranking && !command.query)
    fail(ErrorKind::invalid_argument, "this is a reranker, which scores texts for a query; give one with --query");
  passage_for(model, command, "text", INT_MAX);
  if (command.dimensions) expect_within("--dimensions", *command.dimensions, 1, embedding_info(model).dimensions);
}

// Reads a batch of texts, runs it and prints it, until the input ends. A ranking is printed at the end, best first.
class EmbedRun {
 public:
  EmbedRun(const EmbedCommand& command, const Model& model)
      : command_(command), model_(model), engine_(model, with_tuning(command.engine)) {}

  int run(InputText first, TextSource& source) {
    // Enough for many full passes, and few enough for steady progress.
    constexpr size_t kBatchTokens = 4096, kBatchTexts = 1024;
    std::optional<Error> read_error;  // which ends the input, and is reported after the texts before it
    const auto reading = [&](const auto& read) -> decltype(read()) {
      try {
        if (!read_error) return read();
      } catch (const Error& error) {
        read_error = error;
      }
      return {};
    };
    for (std::optional<InputText> input = std::move(first); input; input = reading([&] { return source.next(); })) {
      add(std::move(*input));
      const bool has_room = batch_tokens_ < kBatchTokens && batch_.size() < kBatchTexts;
      if (has_room && !reading([&] { return source.would_wait(); })) continue;
      run_batch();
      const std::optional<double> share = source.share_read();
      print_status(fmt::format("{} texts{}", count_, share ? fmt::format(", {:.0f}%", 100 * *share) : ""));
    }
    run_batch();
    std::ranges::stable_sort(ranking_, std::greater(), &Ranked::logit);
    for (const Ranked& each : ranking_) print_text(each.line);
    print_summary();
    if (read_error) throw Error(*read_error);
    return exit_code_;
  }

 private:
  struct Ranked {
    std::optional<float> logit;  // none for a text that failed, which comes last
    std::string line;
  };

  void add(InputText input) {
    server::Json labels = {{"index", count_++}};
    labels.update(input.labels);
    input.labels = std::move(labels);
    if (!input.fault) tokenize(input);
    if (input.fault) {
      print_error(input.fault->what());
      if (failed_++ == 0) exit_code_ = exit_code(input.fault->kind());
      input.labels["error"] = {{"code", exit_code(input.fault->kind())},
                               {"message", with_flag_names(input.fault->what())}};
    } else if (command_.query) {
      input.labels["text"] = input.text;
    }
    batch_.push_back({std::move(input.labels), input.fault.has_value()});
  }

  void tokenize(InputText& input) {
    try {
      Passage passage = passage_for(model_, command_, input.text, engine_.context());
      input.labels["tokens"] = passage.tokens.size();
      if (passage.truncated > 0) {
        input.labels["truncated"] = passage.truncated;
        ++truncated_;
      }
      batch_tokens_ += passage.tokens.size();
      passages_.push_back(std::move(passage));
    } catch (const Error& error) {
      const bool could_cut =
          std::string_view(error.what()).ends_with("truncate it") && error.kind() == ErrorKind::context_overflow;
      input.fault =
          Error(error.kind(), fmt::format("{}: {}{}", input.origin, error.what(), could_cut ? " with --truncate" : ""));
    }
  }

  void run_batch() {
    Request request{.passages = std::exchange(passages_, {}),
                    .dimensions = command_.dimensions.value_or(0),
                    .normalizes = command_.normalizes};
    const Reply reply = request.passages.empty() ? Reply() : engine_.generate(std::move(request));
    auto vector = reply.vectors.begin();
    std::string lines;
    for (const Pending& text : std::exchange(batch_, {})) {
      const std::span<const float> numbers = text.has_failed ? std::span<const float>() : *vector++;
      if (command_.query) {
        ranking_.push_back({numbers.empty() ? std::nullopt : std::optional(numbers[0]), line_of(text, numbers)});
      } else {
        lines += line_of(text, numbers);
      }
    }
    tokens_ += std::exchange(batch_tokens_, 0);
    print_status("");
    print_text(lines);
  }

  // A text of the batch.
  struct Pending {
    server::Json labels;
    bool has_failed;
  };

  // The JSON library would write the digits of a double.
  std::string line_of(const Pending& text, std::span<const float> numbers) const {
    std::string line = server::write_json(text.labels);
    if (text.has_failed) return line + "\n";
    line.pop_back();
    if (command_.query) {
      server::append_float(relevance_of(numbers[0]), line += R"(,"relevance_score":)");
      server::append_float(numbers[0], line += R"(,"logit":)");
      return line + "}\n";
    }
    line += R"(,"embedding":[)";
    for (size_t i = 0; i < numbers.size(); ++i) server::append_float(numbers[i], line += i > 0 ? "," : "");
    return line + "]}\n";
  }

  void print_summary() const {
    std::string line =
        fmt::format("{} of {} texts {}", count_ - failed_, count_, command_.query ? "ranked" : "embedded");
    if (truncated_ > 0) line += fmt::format(", {} truncated", truncated_);
    if (failed_ > 0) line += fmt::format(", {} failed", failed_);
    print_notice(fmt::format("[{}; {} tokens, {:.0f} tok/s]", line, tokens_,
                             1000 * static_cast<double>(tokens_) / since_loaded_.milliseconds()));
  }

  const EmbedCommand& command_;
  const Model& model_;
  Engine engine_;
  const Stopwatch since_loaded_;

  std::vector<Pending> batch_;
  std::vector<Passage> passages_;  // of the batch's texts that have not failed
  size_t batch_tokens_ = 0;
  std::vector<Ranked> ranking_;

  size_t count_ = 0;
  size_t failed_ = 0;
  size_t truncated_ = 0;
  size_t tokens_ = 0;
  int exit_code_ = 0;  // for the first text that failed
};

}  // namespace

int execute(const EmbedCommand& command) {
  ModelChoice choice = command.model;
  std::vector<std::string> texts = command.words;
  if (choice.name.empty()) {
    if (texts.empty())
      fail(ErrorKind::invalid_argument, "name a model, such as sentence-transformers/all-MiniLM-L6-v2 (see --help)");
    choice.name = texts.front();
    texts.erase(texts.begin());
  }
  if (command.file && !texts.empty())
    fail(ErrorKind::invalid_argument, "give the texts as arguments or with -f, not both");
  for (const std::optional<std::string>& text : {command.query, command.passages.prompt}) {
    if (text && utf8::repair(*text) != *text) fail(ErrorKind::invalid_argument, "--query and --prompt take UTF-8 text");
  }
  if (texts.empty() && !command.file && os::is_terminal(os::kStandardInput))
    print_notice("Type a text on each line, and end with Ctrl-D.");
  const auto source = texts.empty() ? texts_of_file(command.file.value_or("-")) : texts_of_arguments(texts);
  std::optional<InputText> first = source->next();  // before a download that a bad file would waste
  if (!first) fail(ErrorKind::invalid_argument, "there are no texts; give them as arguments, with -f or in a pipe");
  const Model model = open_model(choice);
  expect_suitable(model, command);
  return EmbedRun(command, model).run(std::move(*first), *source);
}

}  // namespace hunch::cli
