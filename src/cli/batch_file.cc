#include "cli/batch_file.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <map>

#include "base/error.h"
#include "cli/csv.h"
#include "cli/terminal/terminal.h"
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

struct TableStart {
  CsvReader rows;  // past the header
  CsvRow header;
};

// The first row that has the field `prompt` under some separator. Spreadsheets often have a title above it.
TableStart find_header(const std::string& path, std::string_view text) {
  constexpr int kMostRowsAbove = 20;
  std::optional<TableStart> best;
  for (const char separator : {'\n', ',', ';', '\t', '|'}) {
    CsvReader rows(text, separator);
    for (int count = 0; count <= kMostRowsAbove && !rows.is_done(); ++count) {
      CsvRow row = rows.next();
      for (std::string& name : row.fields) name = lowered(trimmed(name));
      if (std::ranges::count(row.fields, "prompt") == 0) continue;
      if (!best || row.line < best->header.line) best = TableStart{rows, std::move(row)};
      break;
    }
  }
  if (!best) fail(ErrorKind::bad_file, "{} has no header with a column named \"prompt\"", path);
  return *best;
}

std::map<std::string, size_t> used_columns(const std::string& path, const CsvRow& header) {
  std::map<std::string, size_t> used;
  std::vector<std::string> others;
  for (size_t column = 0; column < header.fields.size(); ++column) {
    const std::string& name = header.fields[column];
    if (!has_word("prompt system id custom_id", name)) {
      if (!name.empty()) others.push_back(name);
    } else if (!used.emplace(name, column).second) {
      fail(ErrorKind::bad_file, "{}: two columns are named \"{}\"", line_origin(path, header.line), name);
    }
  }
  if (header.line > 1)
    print_notice(fmt::format("The header is on line {}; what is above it is not used.", header.line));
  if (!others.empty()) print_notice(fmt::format("These columns are not used: {}", fmt::join(others, ", ")));
  return used;
}

std::vector<BatchLine> table_batch(const std::string& path, std::string_view text) {
  TableStart table = find_header(path, text);
  const std::map<std::string, size_t> columns = used_columns(path, table.header);
  std::vector<std::string>& names = table.header.fields;
  while (names.back().empty()) names.pop_back();
  std::vector<BatchLine> lines;
  while (!table.rows.is_done()) {
    CsvRow row = table.rows.next();
    while (!row.fields.empty() && row.fields.back().empty()) row.fields.pop_back();
    if (row.fields.empty()) continue;
    const bool is_too_long = row.fields.size() > names.size();
    row.fields.resize(names.size());
    server::Json json = server::Json::object();
    for (const auto& [name, column] : columns) json[name] = row.fields[column];
    BatchLine& line = lines.emplace_back(batch_line(path, row.line, [&](const std::string&) { return json; }));
    if (!row.has_open_quote && !is_too_long) continue;
    const char* cause = row.has_open_quote ? "a quoted field does not end with its quote; write a quote within it twice"
                                           : "the row has more fields than the header; put a prompt in quotes";
    line.fault = Error(ErrorKind::bad_file, fmt::format("{}: {}", line_origin(path, row.line), cause));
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
