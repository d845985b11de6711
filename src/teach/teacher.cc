#include <algorithm>
#include <climits>
#include <list>

#include "base/expect.h"
#include "base/hash.h"
#include "base/system.h"
#include "engine/limits.h"
#include "engine/loop_rules.h"
#include "hunch/teach.h"
#include "runtime/model_parts.h"
#include "teach/lesson_chat.h"
#include "teach/openings.h"
#include "teach/teach_settings.h"
#include "text/chat/chat_template.h"

namespace hunch {
namespace {

// Holds a prompt that the model has just written, or an earlier turn, until the answer starts from it.
constexpr uint64_t kTeachPrefixBytes = 256 << 20;

// A conversation that breaks off after the user's first words, which must be trusted.
std::vector<Token> encode_open_turn(const Model& model, const ChatFormat& format, const std::string& words) {
  const Message opening{"user", words};
  const std::string text = format.render(lesson_chat({}, {&opening, 1}));
  const size_t start = text.rfind(words);
  if (start == std::string::npos)
    fail(ErrorKind::unsupported, "the chat template changes the user's words, so the model cannot write prompts");
  return model.parts().tokenizer.encode(text.substr(0, start + words.size()), {.add_special = false});
}

// Throws now for a missing or broken template, which would otherwise skip every prompt.
ChatFormat teaching_format(const Model& model) {
  const text::ChatTemplate parsed(model.parts().file.metadata(), model.parts().tokenizer);
  return ChatFormat(model);
}

int64_t prompts_of(const Lesson& lesson) { return std::max<int64_t>(std::ssize(lesson.turns), 1); }

TeachOptions with_defaults(TeachOptions options, const Model& model) {
  options.check();
  int64_t given = 0;
  for (const Lesson& lesson : options.lessons) given += prompts_of(lesson);
  options.count =
      given == 0 ? options.count.value_or(TeachOptions::kDefaultCount) : std::min(options.count.value_or(given), given);
  options.check();

  EngineOptions& engine = options.engine;
  if (engine.context == 0) engine.context = std::min(model.context_length(), TeachOptions::kDefaultContext);
  engine.slots = options.batch;
  engine.prefix_cache_bytes = kTeachPrefixBytes;
  const std::optional<uint64_t> available = os::available_memory();
  if (!engine.memory_budget && engine.checks_memory && available) engine.memory_budget = *available / 4 * 3;
  return options;
}

// Wrong options are found here, before the folder is tied to them.
Engine teaching_engine(const Model& model, const TeachOptions& options) {
  Engine engine(model, options.engine);
  if (engine.context() < options.engine.context) {  // the corpus would depend on the machine
    fail(ErrorKind::io, "the memory holds a context of {} tokens, not {}; ask for a smaller one", engine.context(),
         options.engine.context);
  }
  engine.check({.prompt = {0}, .sampling = options.sampling});
  return engine;
}

}  // namespace

void TeachOptions::check() const {
  if (folder.empty()) fail(ErrorKind::invalid_argument, "the corpus needs a folder");
  expect_within("the number of prompts", count.value_or(1), 1, kMaxCount);
  expect_within("the number of shards", shards, 1, kMaxShards);
  expect_within("the shard", shard, 0, shards - 1);
  expect_within("the batch size", batch, 1, kMaxRequests);
  expect_within("the token limit", max_tokens, 1, INT_MAX);
}

class Teacher::Impl {
 public:
  Impl(Model model, TeachOptions options, Reporter reporter)
      : model_(std::move(model)),
        options_(with_defaults(std::move(options), model_)),
        reporter_(std::move(reporter)),
        format_(teaching_format(model_)),
        engine_(teaching_engine(model_, options_)),
        shard_(options_.folder, options_.shard, options_.shards, job_settings(model_, options_)),
        total_(shard_.tally().done()) {
    for (Cursor cursor; const std::optional<Span> span = next_undone(cursor);) {
      for (int64_t index = span->first; index < span->end; ++index) total_ += shard_.has(index) ? 0 : 1;
    }
  }

  bool step() {
    while (dialogues_.size() < options_.batch) {
      const std::optional<Span> span = next_undone(cursor_);
      if (!span) break;
      if (!begin(dialogues_.emplace_back(Dialogue{*span, span->first}))) dialogues_.pop_back();
    }
    engine_.step();
    dialogues_.remove_if([this](Dialogue& dialogue) { return !advance(dialogue); });
    return shard_.tally().done() < total_;
  }

  void save() { shard_.save(); }

  TeachProgress progress() const {
    TeachProgress progress = shard_.tally();
    progress.total = total_;
    progress.answer_tokens = answer_tokens_;
    progress.written_tokens = written_tokens_;
    return progress;
  }

 private:
  struct Cursor {
    int64_t lesson = 0;
    int64_t index = 0;
  };

  // The prompts of one lesson.
  struct Span {
    int64_t lesson;
    int64_t first;
    int64_t end;
  };

  // A lesson under way, which has one request in the engine.
  struct Dialogue {
    Span span;
    int64_t index;
    std::string category;
    std::vector<Message> messages;          // after the lesson's own
    std::optional<teach::Opening> opening;  // while the model writes the prompt
    RequestId request = 0;
    std::vector<Token> prompt;
    std::vector<Token> answer;  // so far
  };

  // A lesson that lacks only its later turns is asked from its start, which gives the same answers again.
  std::optional<Span> next_undone(Cursor& cursor) const {
    const int64_t count = options_.count.value_or(0);
    while (cursor.index < count) {
      const int64_t size = options_.lessons.empty() ? 1 : prompts_of(options_.lessons[cursor.lesson]);
      const Span span{cursor.lesson, cursor.index, std::min(cursor.index + size, count)};
      cursor = {span.lesson + 1, span.end};
      if (span.lesson % options_.shards != options_.shard) continue;
      for (int64_t index = span.first; index < span.end; ++index) {
        if (!shard_.has(index)) return span;
      }
    }
    return std::nullopt;
  }

  const Lesson& lesson_of(const Dialogue& dialogue) const {
    static const Lesson kOwn;
    return options_.lessons.empty() ? kOwn : options_.lessons[dialogue.span.lesson];
  }

  // These return whether the dialogue goes on.

  bool begin(Dialogue& dialogue) {
    if (options_.lessons.empty()) return ask_for_prompt(dialogue);
    dialogue.category = lesson_of(dialogue).category;
    return ask_for_answer(dialogue);
  }

  bool ask_for_prompt(Dialogue& dialogue) {
    const uint64_t seed = hash_bytes("prompt", derive_seed(options_.seed, dialogue.index));
    const teach::Opening& opening = dialogue.opening.emplace(teach::choose_opening(seed));
    dialogue.category = opening.category;
    return submit(dialogue, {.prompt = encode_open_turn(model_, format_, opening.text),
                             .sampling = {.temperature = 1},
                             .seed = seed,
                             .max_tokens = opening.max_tokens,
                             .on_token = [this](const TokenEvent& /*event*/) { ++written_tokens_; }});
  }

  bool ask_for_answer(Dialogue& dialogue) {
    const Lesson& lesson = lesson_of(dialogue);
    if (!lesson.turns.empty())
      dialogue.messages.push_back({"user", lesson.turns[dialogue.index - dialogue.span.first]});
    Request request;
    try {
      const Chat chat = lesson_chat(lesson, dialogue.messages);
      request = format_.prepare(chat).request;
      if (!request.images.empty()) fail(ErrorKind::unsupported, "a corpus cannot hold images");
      if (chat.tools_json.empty()) request.shown_markers.clear();  // as in `hunch run`
      request.seed = derive_seed(options_.seed, dialogue.index);
      apply_lesson_options(lesson, options_, request);
    } catch (const Error& error) {
      return skip(dialogue, error.what());
    }
    dialogue.prompt = request.prompt;
    dialogue.answer.clear();
    // Request::stop_loops would test after every token, and so stop sooner than the rule says.
    request.on_token = [this, &dialogue](const TokenEvent& event) {
      ++answer_tokens_;
      dialogue.answer.push_back(event.token);
      if (dialogue.answer.size() % loops::kAbortInterval == 0 && loops::should_abort(dialogue.answer))
        engine_.cancel(dialogue.request);
    };
    return submit(dialogue, std::move(request));
  }

  bool submit(Dialogue& dialogue, Request request) {
    try {
      engine_.check(request);
    } catch (const Error& error) {
      return skip(dialogue, error.what());
    }
    dialogue.request = engine_.submit(std::move(request));
    return true;
  }

  bool advance(Dialogue& dialogue) {
    std::optional<Reply> reply = engine_.take_reply(dialogue.request);
    if (!reply) return true;
    // The drafts of the last pass may have gone past the abort.
    const std::optional<size_t> aborted_at = loops::abort_len(reply->tokens);
    if (reply->finish_reason == FinishReason::cancelled && !aborted_at)
      fail(ErrorKind::io, "the engine gave up prompt {} after an error; start the job again", dialogue.index);
    if (!dialogue.opening) return keep(dialogue, std::move(*reply), aborted_at);
    const bool was_cut_off = reply->finish_reason == FinishReason::length;
    dialogue.messages = {{"user", teach::complete_opening(*dialogue.opening, reply->text, was_cut_off)}};
    dialogue.opening.reset();
    return ask_for_answer(dialogue);
  }

  bool keep(Dialogue& dialogue, Reply reply, std::optional<size_t> aborted_at) {
    std::vector<Token>& ids = reply.tokens;
    const size_t length = aborted_at.value_or(ids.size());
    ids.resize(loops::kept_len(std::span(ids).first(length), aborted_at.has_value()));
    const bool has_looped = aborted_at || ids.size() < length;
    dialogue.messages.push_back({"assistant", has_looped ? model_.detokenize(ids) : reply.text});
    const char* ending = reply.finish_reason == FinishReason::stop ? "stop" : "length";
    record({dialogue.index, dialogue.category, lesson_texts(lesson_of(dialogue), dialogue.messages),
            has_looped ? "loop" : ending, static_cast<int64_t>(length - ids.size()), std::move(dialogue.prompt),
            std::move(ids)});
    if (++dialogue.index == dialogue.span.end) return false;
    return has_looped ? skip(dialogue, "the answer to an earlier turn looped") : ask_for_answer(dialogue);
  }

  // Leaves out this prompt and the lesson's later ones.
  bool skip(const Dialogue& dialogue, std::string_view cause) {
    const std::string& origin = lesson_of(dialogue).origin;
    reporter_.notice(
        fmt::format("Skipped prompt {}{}: {}", dialogue.index, origin.empty() ? "" : " (" + origin + ")", cause));
    for (int64_t index = dialogue.index; index < dialogue.span.end; ++index) record({.index = index});
    return false;
  }

  void record(const teach::Outcome& outcome) {
    if (!shard_.has(outcome.index)) shard_.add(outcome);
  }

  Model model_;
  TeachOptions options_;
  Reporter reporter_;
  ChatFormat format_;
  std::list<Dialogue> dialogues_;  // the engine's callbacks refer to them
  Engine engine_;
  teach::Shard shard_;
  Cursor cursor_;
  int64_t total_;
  int64_t answer_tokens_ = 0;
  int64_t written_tokens_ = 0;
};

Teacher::Teacher(const Model& model, TeachOptions options, Reporter reporter)
    : impl_(std::make_unique<Impl>(model, std::move(options), std::move(reporter))) {}
Teacher::Teacher(Teacher&&) noexcept = default;
Teacher& Teacher::operator=(Teacher&&) noexcept = default;
Teacher::~Teacher() = default;

bool Teacher::step() { return impl_->step(); }
void Teacher::save() { impl_->save(); }
TeachProgress Teacher::progress() const { return impl_->progress(); }

LoopScores score_loops(std::span<const Token> answer) {
  const auto share = [&](size_t covered, size_t tail) {
    return answer.empty() ? 0 : static_cast<double>(covered) / static_cast<double>(std::min(tail, answer.size()));
  };
  const size_t of_600 = loops::covered_in_tail(answer, 600);
  const size_t of_256 = loops::covered_in_tail(answer, 256);
  const bool aborts = loops::should_abort(answer);
  return {.covered_600 = of_600,
          .covered_256 = of_256,
          .loop_score_600 = share(of_600, 600),
          .loop_score_256 = share(of_256, 256),
          .is_loop = loops::is_loop(answer),
          .should_abort = aborts,
          .clean_prefix_len = loops::clean_prefix_len(answer),
          .kept_len = loops::kept_len(answer, aborts)};
}

}  // namespace hunch
