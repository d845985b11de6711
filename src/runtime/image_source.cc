#include "runtime/image_source.h"

#include <future>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/hash.h"
#include "base/system.h"
#include "runtime/model_hash.h"
#include "runtime/model_parts.h"
#include "runtime/scheduler_options.h"

namespace hunch {
namespace {

uint64_t hash_of_encoder(const Vision& vision) {
  uint64_t hash = hash_of_header(vision.file());
  for (const Graph& graph : vision.graphs()) hash = mix_bits(hash) ^ hash_of_weights(graph, /*with_tables=*/true);
  return hash;
}

void expect_memory_for_encoder(uint64_t bytes) {
  if (const auto available = os::available_memory(); available && bytes > *available) {
    fail(ErrorKind::io,
         "the image encoder does not fit in memory: it needs {} MB, and {} MB is available; close other programs, or "
         "try anyway with `checks_memory = false`",
         ceil_div(bytes, 1'000'000), *available / 1'000'000);
  }
}

}  // namespace

ImageSource image_source_of(const Model& model, const EngineOptions& options, ModelPlacement& placement) {
  const std::optional<Vision>& seen = model.parts().vision;
  if (!seen) return {.why_no_images = model.why_no_images()};
  const uint64_t bytes = BackendChoice(options).memory_for_images(model).total();
  if (!has_budget_for_images(model, options, placement.plan())) {
    return {.why_no_images = fmt::format("the memory budget has no room for the {} MiB that its image encoder needs",
                                         ceil_div(bytes, uint64_t{1} << 20))};
  }
  if (const std::optional<Device> device = placement.device(); device && options.device.log)
    options.device.log(
        fmt::format("The image encoder runs on the CPU, since {} has no kernels for encoders", device->name));
  const Vision& vision = *seen;
  ImageSource source{.layout = vision.layout(),
                     .check = [&vision](const ImageTile& tile) { vision.check(tile); },
                     .load =
                         [&vision, &placement, bytes, checks_memory = options.checks_memory] {
                           if (checks_memory) expect_memory_for_encoder(bytes);
                           return vision.load(placement.cpu_backend());
                         }};
  if (!options.cache_folder.empty() && !has_stages(options)) {
    // Now, while no stream waits. If the file cannot be read, only requests with images hear of that.
    const std::shared_future hash = std::async(std::launch::deferred, hash_of_encoder, std::cref(vision)).share();
    hash.wait();
    source.hash = [hash] { return hash.get(); };
  }
  return source;
}

}  // namespace hunch
