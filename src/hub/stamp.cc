#include "hub/stamp.h"

#include <iomanip>
#include <sstream>

#include "base/error.h"
#include "hub/files.h"

namespace hunch::hub {
namespace {

constexpr size_t kMaxStampBytes = 1 << 20;

// The rest of a line that starts with `key`.
std::string read_stamp_field(std::istream& in, const std::string& key) {
  std::string line;
  std::getline(in, line);
  return line.starts_with(key + " ") ? line.substr(key.size() + 1) : "";
}

void write_ingredient(std::ostream& out, const LocalModel& model, float scale) {
  out << fmt::format("from {} {} ", static_cast<int>(model.format), scale) << absolute(model.path) << ' '
      << std::quoted(model.name) << ' ' << std::quoted(model.origin) << '\n';
}

std::optional<Recipe::Addition> read_ingredient(std::istream& in) {
  Recipe::Addition read{};
  LocalModel& model = read.adapter;
  std::string key;
  int format = 0;
  in >> key >> format >> read.scale >> model.path >> std::quoted(model.name) >> std::quoted(model.origin);
  if (!in || key != "from" || format < 0 || format > static_cast<int>(LocalModel::Format::peft)) return std::nullopt;
  model.format = static_cast<LocalModel::Format>(format);
  return read;
}

}  // namespace

Stamp Stamp::load(const std::filesystem::path& file) {
  std::istringstream in;
  in.imbue(std::locale::classic());
  try {
    in.str(read_text(file, kMaxStampBytes));
  } catch (const Error&) {
    return {};
  }
  Stamp stamp;
  std::istringstream(read_stamp_field(in, "converter")) >> stamp.converter;
  stamp.source = read_stamp_field(in, "source");
  stamp.output = read_stamp_field(in, "output");
  stamp.contents = read_stamp_field(in, "contents");
  if (const auto base = read_ingredient(in)) {
    Recipe& recipe = stamp.recipe.emplace(Recipe{base->adapter, {}});
    while (const auto addition = read_ingredient(in)) recipe.additions.push_back(*addition);
  }
  return stamp;
}

void Stamp::save(const std::filesystem::path& file) const {
  std::ostringstream out;
  out << fmt::format("converter {}\nsource {}\noutput {}\ncontents {}\n", converter, source, output, contents);
  if (recipe) {
    write_ingredient(out, recipe->base, 1);
    for (const auto& [adapter, scale] : recipe->additions) write_ingredient(out, adapter, scale);
  }
  write_text(file, out.str());
}

}  // namespace hunch::hub
