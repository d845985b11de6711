#include "grammar/schema/formats.h"

#include <fmt/core.h>

#include <map>

namespace hunch::grammar {
namespace {

std::string date() {
  const std::string by_four = "(0[48]|[2468][048]|[13579][26])";
  const std::string day = R"((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)";
  return R"((?!0000)(\d{4}-()" + day + R"()|(\d\d)" + by_four + "|" + by_four + "00)-02-29)";
}

std::string time_of_day() { return R"(([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d{1,9})?(Z|[+-]([01]\d|2[0-3]):[0-5]\d))"; }

std::string duration() {
  const std::string time = "T(#H(#M(#S)?)?|#M(#S)?|#S)";
  const std::string outline = fmt::format("P((#Y(#M(#D)?)?|#M(#D)?|#D)({0})?|{0}|#W)", time);
  std::string pattern;
  for (const char byte : outline) pattern += byte == '#' ? R"(\d{1,9})" : std::string(1, byte);
  return pattern;
}

std::string uuid(std::string_view version, std::string_view variant) {
  return fmt::format("{0}{{8}}-{0}{{4}}-{1}{0}{{3}}-{2}{0}{{3}}-{0}{{12}}", "[0-9a-fA-F]", version, variant);
}

std::string ipv4() { return fmt::format(R"({0}(\.{0}){{3}})", R"((25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d))"); }

std::string ipv6() {
  const std::string group = "[0-9a-fA-F]{1,4}";
  std::string pattern = fmt::format("({0}:){{7}}{0}", group);
  for (int before = 0; before <= 7; ++before) {  // "::" stands for one group or more
    pattern += before == 0 ? "|::" : fmt::format("|({}:){{{}}}:", group, before);
    if (before < 7) pattern += fmt::format("({0}(:{0}){{0,{1}}})?", group, 6 - before);
  }
  return pattern;
}

std::map<std::string_view, StringFormat> all_formats() {
  const std::string label = "[A-Za-z0-9]([A-Za-z0-9-]{0,61}[A-Za-z0-9])?";
  const std::string no_punycode = R"((?!(.*[.@])?..--))";  // which has rules of its own
  const std::string atom = "[A-Za-z0-9_%+'-]+";
  const std::string in_path = "([A-Za-z0-9._~!$&'()*+,;=:@-]|%[0-9a-fA-F]{2})";
  const std::string path = "(/" + in_path + "*)*";
  const std::string query = fmt::format(R"((\?({0}|[/?])*)?(#({0}|[/?])*)?)", in_path);
  const std::string host = R"([A-Za-z0-9]+([.-]+[A-Za-z0-9]+)*(:([1-5]\d{4}|[1-9]\d{0,3}))?)";
  const std::string uri = "((?!file:)[a-z][a-z0-9+.-]{0,31}://" + host + path + "|file://(?=/)" + path +
                          "|(mailto|urn|tel|data):" + in_path + "+" + path + ")" + query;
  const std::string reference = uri + "|(?!//)(?![^/?#]*:)" + in_path + "*" + path + query;
  const std::string base64 = fmt::format("({0}{{4}})*({0}{{2}}==|{0}{{3}}=)?", "[A-Za-z0-9+/]");

  std::map<std::string_view, StringFormat> formats;
  const auto add = [&](std::string_view name, const std::string& pattern, uint32_t max_length = kUnbounded) {
    formats[name] = {"^(" + pattern + ")$", max_length};
  };
  add("date", date());
  add("time", time_of_day());
  add("date-time", date() + "T" + time_of_day());
  add("duration", duration());
  add("uuid", uuid("[0-9a-fA-F]", "[0-9a-fA-F]"));
  for (const std::string_view name : {"uuid1", "uuid3", "uuid4", "uuid5", "uuid6", "uuid7", "uuid8"})
    add(name, uuid(name.substr(4), "[89abAB]"));
  add("ipv4", ipv4());
  add("ipv6", ipv6());
  add("ipvanyaddress", ipv4() + "|" + ipv6());
  for (const char* name : {"hostname", "idn-hostname"})
    add(name, no_punycode + fmt::format(R"({0}(\.{0})*)", label), 253);
  for (const char* name : {"email", "idn-email"})
    add(name, no_punycode + fmt::format(R"((?=[^@]{{1,64}}@){0}(\.{0})*@({1}\.)+[A-Za-z]{{2,24}})", atom, label), 254);
  for (const char* name : {"uri", "url", "iri"}) add(name, uri);
  for (const char* name : {"uri-reference", "iri-reference"}) add(name, reference);
  for (const char* name : {"byte", "base64"}) add(name, base64);
  add("json-pointer", "(/([^/~]|~[01])*)*");
  for (const char* name : {"password", "binary", "path", "file-path", "directory-path", "text", "textarea"})
    formats[name] = {};
  return formats;
}

}  // namespace

std::optional<StringFormat> find_format(std::string_view name) {
  static const std::map<std::string_view, StringFormat> kFormats = all_formats();
  const auto found = kFormats.find(name);
  if (found == kFormats.end()) return std::nullopt;
  return found->second;
}

}  // namespace hunch::grammar
