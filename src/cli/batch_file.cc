#include "cli/batch_file.h"

#include <fmt/format.h>

#include <filesystem>

#include "base/error.h"
#include "cli/table_reader.h"
#include "cli/words.h"
#include "server/json.h"

namespace hunch::cli {
namespace {

// Of one of OpenAI's batch lines, whose URL goes to `line`.
server::Json unwrapped_body(server::Json& json, BatchLine& line, const std::string& origin) {
  const server::Json& url = json["url"];
  line.url = url.is_null() ? std::string(kChatCompletionsUrl) : url.is_string() ? url.get<std::string>() : url.dump();
  if (line.url != kChatCompletionsUrl && line.url != kCompletionsUrl && line.url != kResponsesUrl) {
    fail(ErrorKind::bad_file, "{}: \"url\" must be {}, {} or {}{}", origin, kChatCompletionsUrl, kCompletionsUrl,
         kResponsesUrl, line.url == "/v1/embeddings" ? "; for /v1/embeddings, use hunch embed or the server" : "");
  }
  return std::move(json["body"]);
}

// `read` gives the line's object, or throws.
template <class Read>
BatchLine batch_line(const std::string& path, int number, const Read& read) {
  BatchLine line{.number = number};
  const std::string origin = line_origin(path, number);
  try {
    server::Json json = read(origin), ids = server::Json::object();
    for (const char* key : {"id", "custom_id"}) {
      if (json.contains(key)) ids[key] = json[key];
    }
    line.ids = server::write_json(ids);
    const bool is_wrapped = json.contains("custom_id") && json.contains("body") && json["body"].is_object();
    line.prompt = prompt_of(is_wrapped ? unwrapped_body(json, line, origin) : std::move(json), origin);
  } catch (const Error& error) {
    line.fault = error;
  }
  return line;
}

std::vector<BatchLine> json_batch(const std::string& path, std::string_view text) {
  std::vector<BatchLine> lines;
  for (int number = 1; !text.empty(); ++number) {
    const std::string_view line = take_line(text);
    if (trimmed(line).empty()) continue;
    lines.push_back(batch_line(path, number, [&](const std::string& origin) { return parse_line(line, origin); }));
  }
  return lines;
}

std::vector<BatchLine> table_batch(const std::string& path, std::string_view text) {
  TableReader rows(path, text, "prompt", "system id custom_id");
  std::vector<BatchLine> lines;
  while (const std::optional<TableRow> row = rows.next()) {
    BatchLine& line = lines.emplace_back(batch_line(path, row->line, [&](const std::string&) { return row->cells; }));
    if (row->fault) line.fault = row->fault;
  }
  return lines;
}

}  // namespace

bool is_table(std::string_view path) {
  return has_word(".csv .tsv", lowered(std::filesystem::path(path).extension().string()));
}

std::vector<BatchLine> read_batch(const std::string& path) {
  const std::string text = read_lines_text(path);
  std::vector<BatchLine> lines = is_table(path) ? table_batch(path, text) : json_batch(path, text);
  if (lines.empty()) fail(ErrorKind::bad_file, "{} has no prompts", path);
  return lines;
}

}  // namespace hunch::cli
