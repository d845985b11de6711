#pragma once

#include "child.h"

// What the kit's own child processes do. A job prints its results as lines of JSON, each as soon as it has it.
namespace hunch::kit {

void run_job(const Json& job);

// The size of the model that an outline describes. `random_model.py --outline` writes those.
uint64_t size_of_outlined(const std::filesystem::path& outline);
// Completes it with random weights, at the speed of the disk.
void write_outlined(const std::filesystem::path& outline, const std::filesystem::path& model);

// A line for each device that the Vulkan loader finds, with its driver's version.
std::string describe_vulkan_drivers();

}  // namespace hunch::kit
