#include "server/passages.h"

#include <fmt/format.h>

#include <algorithm>
#include <new>

#include "server/http/syntax.h"
#include "server/memory/meter.h"

namespace hunch::server {
namespace {

using Truncation = PassageOptions::Truncation;

constexpr size_t kMaxBytesOfPassages = 32 << 20;      // which bounds the time that a worker tokenizes
constexpr size_t kMaxNumbersOfVectors = 2048 * 4096;  // OpenAI's largest batch, with the widest common model

Truncation read_truncation(const Field& body, bool by_default) {
  const Field truncate = body.first_of({"truncate", "truncation"});
  if (truncate.json().is_string()) {  // Cohere's form
    const std::string end = lower_case(truncate.text());
    if (end != "none" && end != "start" && end != "end")
      truncate.refuse(R"(must be true, false, "NONE", "START" or "END")");
    return end == "none" ? Truncation::none : end == "start" ? Truncation::start : Truncation::end;
  }
  const Field direction = body["truncation_direction"];
  const std::string side = lower_case(direction.string().value_or("right"));
  if (side != "left" && side != "right") direction.refuse(R"(must be "left" or "right")");
  if (!truncate.boolean().value_or(by_default || body["truncate_prompt_tokens"])) return Truncation::none;
  return side == "left" ? Truncation::start : Truncation::end;
}

// Clients send `input_type` whatever the model is, and one that has no prompt for a role needs none.
std::optional<std::string> prompt_for_input_type(const Field& input_type, const EmbeddingInfo& info) {
  using Names = std::vector<std::string>;
  const std::string type = input_type.text();
  if (info.prompts.contains(type)) return type;
  for (const Names& role :
       {Names{"query", "search_query"}, Names{"document", "passage", "corpus", "search_document"}}) {
    if (std::ranges::count(role, type) == 0) continue;
    const auto own = std::ranges::find_if(role, [&](const std::string& name) { return info.prompts.contains(name); });
    return own == role.end() ? std::nullopt : std::optional(*own);
  }
  input_type.refuse(R"(must be "query", "document", or the name of one of the model's prompts)");
}

// Of a string, or of an object's `text`.
size_t text_bytes_of(const Field& input) {
  const Json& text = input.json().is_object() ? input["text"].json() : input.json();
  return text.is_string() ? text.get_ref<const std::string&>().size() : 0;
}

class PassageListener final : public Listener {
 public:
  PassageListener(const Visit& visit, const Request& request, size_t numbers, WritePassageResults write)
      : lease_(visit.lease),
        exchange_(visit.exchange),
        write_(std::move(write)),
        results_{.model = visit.served.settings.name} {
    for (const Passage& passage : request.passages) {
      results_.lost_tokens.push_back(passage.truncated);
      results_.tokens += static_cast<int>(passage.tokens.size());
    }
    // Taken now, so that a request for which there is no room is refused before the work.
    constexpr size_t kBytesOfNumber = 14, kBytesOfItem = 128;  // as in "-0.0123456789,"
    body_.reserve(numbers * kBytesOfNumber + request.passages.size() * kBytesOfItem);
    if (!exchange_->memory()->try_add(numbers * sizeof(float))) throw std::bad_alloc();
  }

  bool wants_cancel() const override { return exchange_->is_gone(); }
  bool wants_trees() const override { return false; }

  void on_queued() override { note(); }
  void on_tree(std::span<const DraftNode> /*tree*/) override {}
  void on_token(const TokenEvent& /*event*/) override {}

  void on_finish(const Reply& reply) override {
    if (reply.vectors.size() != results_.lost_tokens.size()) throw Refusal(503, "the request was cancelled");
    const Meter meter(exchange_->memory().get(), Meter::Shortage::fails);
    results_.vectors = reply.vectors;
    write_(results_, body_);
    exchange_->respond({.body = std::move(body_)});
  }

  void on_error(const std::exception& error) override {
    exchange_->respond(Refusal::from(error).response(exchange_->request().path));
  }

 private:
  void note() {
    exchange_->note(fmt::format("model={} texts={} prompt={} truncated={}", printable(results_.model),
                                results_.lost_tokens.size(), results_.tokens,
                                std::ranges::count_if(results_.lost_tokens, std::identity())));
  }

  const Lease lease_;
  const std::shared_ptr<Exchange> exchange_;
  const WritePassageResults write_;
  PassageResults results_;
  std::string body_;
};

}  // namespace

PassageOptions read_passage_options(const Visit& visit) {
  const Field& body = visit.body;
  PassageOptions options{.max_tokens = visit.served.generator.context(),
                         .truncation = read_truncation(body, visit.served.settings.truncates)};
  const Field narrower = body["truncate_prompt_tokens"];
  if (const int limit = narrower.count().value_or(-1); limit != -1) {
    if (limit < 1 || limit > options.max_tokens)
      narrower.refuse(fmt::format("must be from 1 to {}, or -1 for the most", options.max_tokens));
    options.max_tokens = limit;
  }
  options.prompt_name = body["prompt_name"].string();
  if (const Field type = body["input_type"]) {
    if (options.prompt_name) type.refuse("cannot be combined with 'prompt_name'");
    options.prompt_name = prompt_for_input_type(type, embedding_info(visit.served.model));
  }
  return options;
}

std::vector<Passage> read_passages(const Field& list, std::span<const Field> inputs, size_t shared_bytes,
                                   const std::function<Passage(const Field& input)>& make) {
  if (inputs.empty()) list.refuse("must not be empty");
  if (inputs.size() > kMaxPassages)
    list.refuse(fmt::format("has {} texts, and the limit is {}", inputs.size(), kMaxPassages));
  size_t bytes = 0;
  for (const Field& input : inputs) bytes += shared_bytes + text_bytes_of(input);
  if (bytes > kMaxBytesOfPassages)
    list.refuse(fmt::format("comes to {} bytes of text, and the limit is {}", bytes, kMaxBytesOfPassages));

  std::vector<Passage> passages;
  for (const Field& input : inputs) {
    try {
      passages.push_back(make(input));
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::context_overflow) {
        const bool could_cut = std::string_view(error.what()).ends_with("truncate it");
        input.refuse(fmt::format("is too long: {}{}", error.what(),
                                 could_cut ? " with 'truncate', or for all requests with hunch serve --truncate" : ""));
      }
      if (error.kind() == ErrorKind::invalid_argument) input.refuse(fmt::format("is refused: {}", error.what()));
      throw;
    }
  }
  return passages;
}

bool PassageResults::has_truncated() const { return std::ranges::any_of(lost_tokens, std::identity()); }

void answer_passages(const Visit& visit, Request request, WritePassageResults write) {
  const size_t width = request.dimensions > 0 ? request.dimensions : embedding_info(visit.served.model).dimensions;
  const size_t numbers = width * request.passages.size();
  if (numbers > kMaxNumbersOfVectors) {
    throw Refusal(400, fmt::format("a reply may have {} numbers: send at most {} texts at a time", kMaxNumbersOfVectors,
                                   kMaxNumbersOfVectors / width));
  }
  auto listener = std::make_shared<PassageListener>(visit, request, numbers, std::move(write));
  request.tenant = visit.tenant;
  const Unmetered unmetered;
  visit.served.generator.submit(std::move(request), std::move(listener));
}

}  // namespace hunch::server
