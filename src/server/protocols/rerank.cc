// /v1/rerank, in the form of Jina and Cohere, and in that of Text Embeddings Inference (TEI), which has `texts`.

#include <algorithm>
#include <cstdlib>
#include <numeric>

#include "server/passages.h"
#include "server/routes.h"
#include "server/unsupported_fields.h"

namespace hunch::server {
namespace {

constexpr Unsupported kUnsupportedForReranking[] = {
    {"rank_fields", "put all that counts into each document's 'text'"},
    {"max_chunks_per_doc", "split long documents before sending them", 0, 1},
    {"max_tokens_per_doc", "use 'truncate_prompt_tokens', which counts the query too"},
    {"instruction", "use 'prompt_name', or put it before the query"},
};
constexpr Unsupported kUnsupportedInDocuments[] = {{"image", "a reranker reads only text"}};

struct RankingForm {
  bool is_tei = false;
  bool gives_logits = false;
  size_t count = 0;
  std::vector<Json> documents;  // to send back, if any
};

std::string text_to_rank(const Field& given) {
  if (!given.json().is_object()) return given.text();
  refuse_unsupported(given, kUnsupportedInDocuments);
  return given["text"].text();
}

// As a double that JSON writes with no more digits than the float has.
double with_digits_of_float(float value) {
  std::string text;
  append_float(value, text);
  return std::strtod(text.c_str(), nullptr);
}

// By the logits, since their probabilities tie near 0 and 1.
Json ranking_of(const PassageResults& results, const RankingForm& form) {
  std::vector<size_t> order(results.vectors.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](size_t index) { return results.vectors[index][0]; });
  Json ranking = Json::array();
  for (const size_t index : std::span(order).first(std::min(form.count, order.size()))) {
    const float logit = results.vectors[index][0];
    Json item = {{"index", index}};
    item[form.is_tei ? "score" : "relevance_score"] =
        with_digits_of_float(form.gives_logits ? logit : relevance_of(logit));
    if (!form.documents.empty()) item[form.is_tei ? "text" : "document"] = form.documents[index];
    if (results.lost_tokens[index] > 0) item["truncated_tokens"] = results.lost_tokens[index];
    ranking.push_back(std::move(item));
  }
  return ranking;
}

void write_ranking(const PassageResults& results, const RankingForm& form, std::string& text) {
  Json json = ranking_of(results, form);
  if (!form.is_tei) {
    json = {{"id", fresh_id("rerank-")},
            {"object", "list"},
            {"model", results.model},
            {"usage", {{"prompt_tokens", results.tokens}, {"total_tokens", results.tokens}}},
            {"results", std::move(json)}};
    if (results.has_truncated()) json["truncated"] = true;
  }
  text += write_json(json);
}

}  // namespace

void rerank(const Visit& visit) {
  const Field& body = visit.body;
  refuse_unsupported(body, kUnsupportedForReranking);
  const std::string query = text_to_rank(body["query"]);
  const Field list = body.first_of({"documents", "texts"}).required();
  if (body["documents"] && body["texts"]) body["texts"].refuse("cannot be combined with 'documents'");
  const std::vector<Field> documents = list.items();
  const Field top = body.first_of({"top_n", "top_k"});
  if (top.count().value_or(1) < 1) top.refuse("must be 1 or more");
  RankingForm form{.is_tei = !body["documents"],
                   .gives_logits = body["raw_scores"].boolean().value_or(false),
                   .count = static_cast<size_t>(top.count().value_or(kMaxPassages))};

  const PassageOptions options = read_passage_options(visit);
  Request request{.passages = read_passages(list, documents, query.size(), [&](const Field& document) {
                    return passage_of_pair(visit.served.model, query, text_to_rank(document), options);
                  })};
  if (body.first_of({"return_documents", "return_text"}).boolean().value_or(false)) {
    for (const Field& document : documents) {
      form.documents.push_back(form.is_tei                   ? Json(text_to_rank(document))
                               : document.json().is_object() ? document.json()
                                                             : Json{{"text", document.json()}});
    }
  }
  answer_passages(visit, std::move(request),
                  [kept = std::move(form)](const PassageResults& results, std::string& text) {
                    write_ranking(results, kept, text);
                  });
}

}  // namespace hunch::server
