#pragma once

// One suite for every back end. HUNCH_TEST_BACKENDS lists them, between commas: "reference", "cpu", or ggml's devices.

#include <cmath>
#include <cstdlib>
#include <sstream>

#include "backends/random_driver.h"
#include "backends/registry.h"
#include "hunch/ggml_choice.h"

namespace hunch::test {

// In the GPU kit, the suite chooses its ggml as a packaged hunch does.
inline const bool kHasOwnGgml = [] {
  const char* prefix = std::getenv("GGML_ROOT");
  if (prefix != nullptr) prefer_ggml_in(prefix);
  return prefix != nullptr;
}();

inline std::vector<std::string> backend_names() {
  const char* listed = std::getenv("HUNCH_TEST_BACKENDS");
  std::istringstream list(listed != nullptr ? listed : "reference,cpu");
  std::vector<std::string> names;
  for (std::string name; std::getline(list, name, ',');) names.push_back(name);
  return names;
}

inline bool is_ggml(const std::string& name) { return name != "reference" && name != "cpu"; }

inline bool is_software(const std::string& name) {
  return is_ggml(name) && std::ranges::any_of(ggml_backend_type().devices(), [&](const Device& device) {
           return device.name == name && device.kind == Device::Kind::software;
         });
}

inline std::unique_ptr<Backend> open_backend(const std::string& name, CacheTypes types = {},
                                             int ram_expert_layers = 0) {
  if (name == "reference") return std::make_unique<ReferenceBackend>(types);
  if (name == "cpu") return std::make_unique<CpuBackend>(cpu::kernels_for(best_isa()), 2, types);
  return ggml_backend_type().open({name, 2, types, ram_expert_layers,
                                   [](std::string_view line) { std::cout << line << '\n'; }, /*spare_bytes=*/0,
                                   /*is_tested=*/true, best_isa()});
}

// The relative error, as a root mean square, that rounding adds to a vector.
//
// A device may hold any operand of a product as a half, whose relative error is even within 2^-11, and may add up in
// halves too. The errors of n partial sums then add as a random walk, to sqrt(n / 2) times that of one.
inline double half_error(int terms) { return 0x1p-11 / std::sqrt(3.0) * std::sqrt(2 + terms / 2.0); }
// A block of bytes has steps of 1/127 of its largest value, which our bell curve keeps within 3 deviations, and an
// error that is even over a step. The reference rounds too, independently, and some pairs by two steps.
inline const double kByteError = 3.0 / 127 / std::sqrt(12.0) * std::sqrt(1.0 + 4);
// With nibbles, steps are 1/8 of a block's largest value, which is about 2.4 deviations. The reference errs no more.
inline const double kNibbleError = 2.4 / 8 / std::sqrt(12.0) * std::sqrt(2.0);

// Back ends within the contract must give the reference's bits. For the others, independent errors of this size may
// add up, and one row may be three times worse than their mean. A wrong position, key or gate gives an error near 1.
inline Agreement agreement(const std::string& backend, double error, int sources = 1) {
  if (!is_ggml(backend)) return SameBits;
  return [bound = 3 * error * std::sqrt(sources)](std::span<const float> row, std::span<const float> expected) {
    if (row.size() != expected.size())
      return testing::AssertionFailure() << row.size() << " values against " << expected.size();
    double off = 0, size = 0;
    for (size_t i = 0; i < row.size(); ++i) {
      off += std::pow(static_cast<double>(row[i]) - expected[i], 2);
      size += std::pow(expected[i], 2);
    }
    if (std::sqrt(off) <= bound * std::sqrt(size)) return testing::AssertionSuccess();
    return testing::AssertionFailure() << "the relative error is " << std::sqrt(off / size) << ", over " << bound;
  };
}

inline testing::AssertionResult AllAgree(const Agreement& agree, const Values& output, const Values& expected) {
  for (const auto& [name, rows] : expected.blocks) {
    const Rows& own = output.blocks.at(name);
    if (own.count() != rows.count()) return testing::AssertionFailure() << name << " has " << own.count() << " rows";
    for (int row = 0; row < rows.count(); ++row) {
      if (auto result = agree(own.row(row), rows.row(row)); !result)
        return result << " in row " << row << " of " << name;
    }
  }
  return testing::AssertionSuccess();
}

inline std::string test_name(std::string name) {
  std::ranges::replace(name, '-', '_');
  return name;
}

class EachBackend : public testing::TestWithParam<std::string> {
 protected:
  const std::string& backend_name = GetParam();
  const TempDir folder;
  Random random{1};
};

// NOLINTBEGIN(bugprone-macro-parentheses): the argument names a class
#define HUNCH_FOR_EACH_BACKEND(Suite)                                   \
  class Suite : public EachBackend {};                                  \
  INSTANTIATE_TEST_SUITE_P(, Suite, testing::ValuesIn(backend_names()), \
                           [](const auto& each) { return test_name(each.param); })
// NOLINTEND(bugprone-macro-parentheses)

}  // namespace hunch::test
