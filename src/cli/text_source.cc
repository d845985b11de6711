#include "cli/text_source.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/utf8.h"
#include "cli/batch_file.h"
#include "cli/line_stream.h"
#include "cli/prompts.h"
#include "cli/table_reader.h"
#include "cli/terminal/terminal.h"
#include "cli/words.h"

namespace hunch::cli {
namespace {

constexpr std::string_view kTextKeys = "text input prompt document content";  // the first that is there counts
constexpr std::string_view kIdKeys = "id _id custom_id";

Error text_fault(const InputText& input, std::string_view cause) {
  return {ErrorKind::bad_file, fmt::format("{}: {}", input.origin, cause)};
}

bool is_utf8(std::string_view text) { return utf8::repair(text) == text; }

// Takes the text and the ids from a JSON object or a table's row.
class RecordReader {
 public:
  void read(const server::Json& record, InputText& input) {
    for (const std::string& key : id_keys_) {
      if (record.contains(key)) input.labels[key] = record[key];
    }
    const bool is_openai_line = record.contains("custom_id") && record.contains("body") && record["body"].is_object();
    const server::Json& fields = is_openai_line ? record["body"] : record;
    const auto key = std::ranges::find_if(
        text_keys_, [&](const std::string& name) { return fields.contains(name) && !fields[name].is_null(); });
    if (key == text_keys_.end()) {
      input.fault = text_fault(input, fmt::format("expected an object with \"{}\"", fmt::join(text_keys_, "\" or \"")));
    } else if (!fields[*key].is_string()) {
      input.fault = text_fault(input, fmt::format("\"{}\" must be a string", *key));
    } else if (is_openai_line && fields.contains("dimensions")) {
      input.fault = text_fault(input, "a line cannot set \"dimensions\"; give --dimensions for all");
    } else {
      input.text = fields[*key].get<std::string>();
      name_unused(fields, *key);
    }
  }

 private:
  void name_unused(const server::Json& fields, const std::string& used) {
    constexpr size_t kMostNamed = 32;
    std::vector<std::string> names;
    for (const auto& field : fields.items()) {
      const bool is_used = field.key() == used || std::ranges::count(id_keys_, field.key()) > 0;
      if (!is_used && named_.size() < kMostNamed && named_.insert(field.key()).second)
        names.push_back(field.key().substr(0, 100));
    }
    if (!names.empty())
      print_notice(fmt::format("The text is \"{}\"; these are not used: {}", used, fmt::join(names, ", ")));
  }

  const std::vector<std::string> text_keys_ = split(kTextKeys, ' ');
  const std::vector<std::string> id_keys_ = split(kIdKeys, ' ');
  std::set<std::string> named_;
};

class ArgumentTexts final : public TextSource {
 public:
  explicit ArgumentTexts(std::vector<std::string> texts) : texts_(std::move(texts)) {}

  std::optional<InputText> next() override {
    if (next_ == texts_.size()) return std::nullopt;
    InputText input{.origin = fmt::format("text {}", next_ + 1), .text = texts_[next_]};
    ++next_;
    if (!is_utf8(input.text)) input.fault = Error(ErrorKind::invalid_argument, input.origin + ": this is not UTF-8");
    return input;
  }

  std::optional<double> share_read() const override {
    return static_cast<double>(next_) / static_cast<double>(texts_.size());
  }

 private:
  std::vector<std::string> texts_;
  size_t next_ = 0;
};

class TableTexts final : public TextSource {
 public:
  explicit TableTexts(const std::string& path)
      : path_(path),
        text_(read_lines_text(path)),
        lines_(std::ranges::count(text_, '\n') + 1),
        rows_(path, text_, kTextKeys, kIdKeys) {}

  std::optional<InputText> next() override {
    const std::optional<TableRow> row = rows_.next();
    if (!row) return std::nullopt;
    InputText input{.origin = line_origin(path_, row->line), .fault = row->fault};
    input.labels["line"] = line_ = row->line;
    records_.read(row->cells, input);
    if (!input.fault && input.text.empty()) input.fault = text_fault(input, "the row has no text");
    return input;
  }

  std::optional<double> share_read() const override { return line_ / static_cast<double>(lines_); }

 private:
  std::string path_;
  std::string text_;
  int64_t lines_;
  TableReader rows_;
  RecordReader records_;
  int line_ = 0;
};

class LineTexts final : public TextSource {
 public:
  explicit LineTexts(const std::string& path) : path_(path), lines_(path) {}

  std::optional<InputText> next() override {
    const std::optional<LineStream::Line> line = lines_.next();
    if (!line) return std::nullopt;
    InputText input{.origin = line_origin(path_, line->number)};
    input.labels["line"] = line->number;
    const std::string_view text = trimmed(line->text);
    if (!is_json_) is_json_ = starts_json_lines(text, input.origin);
    if (line->is_too_long) {
      input.fault = text_fault(input, fmt::format("the line is longer than {} MiB", LineStream::kMaxLineBytes >> 20));
    } else if (text.find('\0') != std::string_view::npos) {
      input.fault = text_fault(input, "this is not text, since it has a zero byte");
    } else if (!is_utf8(text)) {
      input.fault = text_fault(input, "this is not UTF-8 text; if it is in another encoding, save the file as UTF-8");
    } else if (*is_json_) {
      read_json(text, input);
    } else {
      input.text = text;
    }
    return input;
  }

  bool would_wait() override { return lines_.would_wait(); }
  std::optional<double> share_read() const override { return lines_.share_read(); }

 private:
  // Throws for one JSON value over many lines, which would otherwise pass for texts.
  bool starts_json_lines(std::string_view first_line, const std::string& origin) const {
    const std::string_view rest = trimmed(first_line.substr(std::min<size_t>(1, first_line.size())));
    const bool opens_list = first_line.starts_with('[') && (rest.empty() || rest[0] == '{' || rest[0] == '"');
    if (opens_list || first_line == "{")
      fail(ErrorKind::bad_file, "{}: this is JSON, but not JSON Lines; each line must be one whole object", origin);
    return is_json_lines(path_) || (first_line.starts_with('{') && rest.starts_with('"'));
  }

  void read_json(std::string_view line, InputText& input) {
    try {
      const server::Json json = parse_line(line, input.origin);
      if (json.is_string()) {
        input.text = json.get<std::string>();
      } else {
        records_.read(json, input);
      }
    } catch (const Error& error) {
      input.fault = error;
    }
  }

  std::string path_;
  LineStream lines_;
  std::optional<bool> is_json_;  // the first line decides
  RecordReader records_;
};

}  // namespace

std::unique_ptr<TextSource> texts_of_arguments(std::vector<std::string> texts) {
  return std::make_unique<ArgumentTexts>(std::move(texts));
}

std::unique_ptr<TextSource> texts_of_file(const std::string& path) {
  if (is_table(path)) return std::make_unique<TableTexts>(path);
  return std::make_unique<LineTexts>(path);
}

}  // namespace hunch::cli
