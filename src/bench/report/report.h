#pragma once

#include <string>

#include "bench/report/results.h"

// The results of `hunch bench decode` as documents, each with its final line end.
namespace hunch::bench {

std::string markdown_report(const DecodeResults& results);
// One line, with the figures of every prompt.
std::string json_report(const DecodeResults& results);
// Each engine's overall rate as a bar, in colours that suit both light and dark pages.
std::string svg_chart(const DecodeResults& results);

}  // namespace hunch::bench
