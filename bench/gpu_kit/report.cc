#include "report.h"

#include <fmt/format.h>
#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <fstream>

#include "base/error.h"
#include "base/os/process.h"
#include "base/utf8.h"
#include "child.h"

namespace hunch::kit {
namespace {

// Only whole words, since a name may be as short as "a".
void replace_word(std::string& text, const std::string& word, const std::string& stand_in) {
  const auto is_letter = [&](size_t at) { return at < text.size() && isalnum(static_cast<uint8_t>(text[at])) != 0; };
  for (size_t at = 0; (at = text.find(word, at)) != std::string::npos;) {
    const bool is_whole = !is_letter(at - 1) && !is_letter(at + word.size());
    if (is_whole) text.replace(at, word.size(), stand_in);
    at += is_whole ? stand_in.size() : 1;
  }
}

}  // namespace

Report::Report(std::filesystem::path file, std::string title) : file_(std::move(file)), title_(std::move(title)) {
  const std::string host = os::host_name();
  hide(host, "HOST");
  hide(host.substr(0, host.find('.')), "HOST");
  hide(os::variable("HOME").value_or(""), "~");
  for (const char* name : {"USER", "LOGNAME", "SUDO_USER"}) hide(os::variable(name).value_or(""), "USER");
  if (const passwd* user = getpwuid(getuid())) hide(user->pw_name, "USER");
  save();
}

void Report::hide(const std::filesystem::path& folder, std::string stand_in) {
  std::string word = folder;
  while (word.ends_with('/')) word.pop_back();
  if (word.empty()) return;
  hidden_.emplace_back(std::move(word), std::move(stand_in));
  std::ranges::stable_sort(hidden_, std::greater(), [](const auto& each) { return each.first.size(); });
}

std::string Report::anonymous(std::string text) const {
  std::erase_if(text, [](unsigned char c) { return iscntrl(c) != 0 && c != '\n'; });
  for (const auto& [word, stand_in] : hidden_) replace_word(text, word, stand_in);
  return utf8::repair(text);
}

void Report::begin(const std::string& part) {
  part_ = part;
  add("## " + part);
  std::fprintf(stderr, "%s: ", part.c_str());  // fmt::print would throw once a pipe has closed
}

void Report::add(const std::string& markdown) { sections_ += "\n" + markdown + "\n"; }

void Report::quote(const std::string& output, size_t most_lines) {
  constexpr size_t kWidest = 400;
  const std::vector<std::string> lines = lines_of(anonymous(output));
  std::string block;
  for (size_t index = lines.size() - std::min(lines.size(), most_lines); index < lines.size(); ++index) {
    const bool is_repeat = index > 0 && lines[index] == lines[index - 1];
    if (!lines[index].empty() && !is_repeat) block += "\n    " + utf8::repair(lines[index].substr(0, kWidest));
  }
  if (!block.empty()) add(block.substr(1));
}

void Report::end(const std::string& result, double seconds) {
  rows_ += fmt::format("| {} | {} | {:.0f} |\n", part_, result, seconds);
  save();
  std::fprintf(stderr, "%s (%.0f s)\n", result.c_str(), seconds);
}

void Report::save() const {
  std::ofstream file(file_);
  file << "# " << title_ << "\n\n| Part | Result | Seconds |\n|---|---|---|\n" << rows_ << sections_ << std::flush;
  if (!file) fail(ErrorKind::io, "cannot write {}; name another place with --report", file_.string());
}

}  // namespace hunch::kit
