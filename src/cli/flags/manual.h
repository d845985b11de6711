#pragma once

#include <CLI/CLI.hpp>

#include <string>

namespace hunch::cli {

// hunch(1) in roff, from the same descriptions as --help.
std::string man_page(const CLI::App& program);

}  // namespace hunch::cli
