#pragma once

#include <filesystem>
#include <string>
#include <utility>
#include <vector>

namespace hunch::kit {

// A page of Markdown: a table of results, and a section for each part. The file is written after every part.
class Report {
 public:
  Report(std::filesystem::path file, std::string title);

  // Text from outside loses this folder's path, as it does the user's and the host's names and the home folder.
  void hide(const std::filesystem::path& folder, std::string stand_in);
  std::string anonymous(std::string text) const;

  void begin(const std::string& part);
  void add(const std::string& markdown);
  // Adds the end of a program's output, if it has any.
  void quote(const std::string& output, size_t most_lines = 20);
  void end(const std::string& result, double seconds);

 private:
  void save() const;

  std::filesystem::path file_;
  std::string title_, part_, rows_, sections_;
  std::vector<std::pair<std::string, std::string>> hidden_;  // the longest first
};

}  // namespace hunch::kit
