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

constexpr std::string_view kOctet = R"((25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d))";

std::string ipv4() { return fmt::format(R"({0}(\.{0}){{3}})", kOctet); }

// The length of a network's prefix, from `least` to `most`.
std::string prefix_length(int least, int most) {
  std::string pattern = fmt::format("/({}", least);
  while (least < most) pattern += fmt::format("|{}", ++least);
  return pattern + ")";
}

// No bit past the prefix is set.
std::string ipv4_network() {
  std::string pattern = R"(0\.0\.0\.0/0)";
  for (int bits = 1; bits <= 32; ++bits) {
    const int whole_octets = (bits - 1) / 8, step = 128 >> (bits - 1) % 8;
    std::string octet = step == 1   ? std::string(kOctet)
                        : step == 2 ? fmt::format(R"((?=\d*[02468][./]){})", kOctet)
                                    : "0";
    for (int value = step; step > 2 && value < 256; value += step) octet += fmt::format("|{}", value);
    pattern += fmt::format(R"(|({}\.){{{}}}({})(\.0){{{}}}/{})", kOctet, whole_octets, octet, 3 - whole_octets, bits);
  }
  return pattern;
}

// Those whose prefix covers all the groups that are written.
std::string ipv6_network() {
  std::string pattern = "::/0";
  for (int groups = 1; groups <= 7; ++groups)
    pattern += fmt::format("|([0-9a-fA-F]{{1,4}}:){{{}}}:{}", groups, prefix_length(16 * groups, 128));
  return pattern;
}

// With groups one level deep.
std::string regular_expression() {
  const std::string escape = R"(\\[dDwWsS.^$*+?()[\]{}|/\\-])";
  const std::string atom = R"(([^\x00-\x1f\\^$*+?()[\]{}|]|\[\^?(a-z|A-Z|a-f|A-F|[01]-9|[\w .,:;@%+*#/]|)" + escape +
                           R"()+-?\]|)" + escape + ")";
  const std::string count = R"((([*+?]|\{\d\d?,?\}|\{\d,(9|[1-9]\d)\}|\{[0-2],[2-8]\})\??)?)";
  const std::string flat = "(" + atom + count + R"(|[|^$]))";
  return "(" + flat + R"(|\((\?:)?)" + flat + R"(*\))" + count + ")*";
}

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
  const std::string email = fmt::format(R"((?=[^@]{{1,64}}@){0}(\.{0})*@({1}\.)+[A-Za-z]{{2,24}})", atom, label);
  for (const char* name : {"email", "idn-email"}) add(name, no_punycode + email, 254);
  add("name-email", R"((?!.*[.@]..--)([A-Za-z]+ ){1,5}<)" + email + ">", 254);
  const std::string ipv4_interface = ipv4() + prefix_length(0, 32);
  const std::string ipv6_interface = "(" + ipv6() + ")" + prefix_length(0, 128);
  add("ipv4interface", ipv4_interface);
  add("ipv6interface", ipv6_interface);
  add("ipvanyinterface", ipv4_interface + "|" + ipv6_interface);
  add("ipv4network", ipv4_network());
  add("ipv6network", ipv6_network());
  add("ipvanynetwork", ipv4_network() + "|" + ipv6_network());
  add("multi-host-uri",
      "[a-z][a-z0-9+]{0,31}://([A-Za-z0-9._~-]+(:[A-Za-z0-9._~-]+)?@)?" + host + "(," + host + ")*" + path + query);
  add("base64url", fmt::format("({0}{{4}})*({0}{{2}}==|{0}{{3}}=)?", "[A-Za-z0-9_-]"));
  add("fraction", R"(-?\d{1,20}(/[1-9]\d{0,19}|\.\d{1,20})?)");
  add("regex", regular_expression());
  for (const char* name : {"uri", "url", "iri"}) add(name, uri);
  for (const char* name : {"uri-reference", "iri-reference"}) add(name, reference);
  for (const char* name : {"byte", "base64"}) add(name, base64);
  add("json-pointer", "(/([^/~]|~[01])*)*");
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
