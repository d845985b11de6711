#pragma once

#include <filesystem>
#include <functional>
#include <string>

#include "gguf/reader.h"
#include "hub/convert/plan.h"
#include "hub/local_model.h"
#include "hunch/hub.h"
#include "hunch/modelfile.h"

// Where a model's image encoder is: in its Modelfile, in the cache of converted copies, within its file or beside it.
namespace hunch::hub {

// Takes an encoder in the form of llama.cpp's mmproj, or throws if it cannot be used.
using EncoderTaker = std::function<void(gguf::Reader encoder)>;

// Offers the encoders of `model`, which was opened from `file`, until one is taken. Returns why none was, or nothing.
// Only trouble with an encoder that `modelfile.projector` names is thrown. Uses no network.
std::string offer_encoders(const std::filesystem::path& file, const gguf::Reader& model, const Modelfile& modelfile,
                           const HubOptions& options, const Reporter& reporter, const EncoderTaker& take);

// For a model from the hub, downloads what its encoder needs and the cache lacks. A failure is only reported.
void fetch_encoder(const LocalModel& model, const HubOptions& options, const Reporter& reporter);

// Writes the planned model to `output`, and the recipe's encoder, if it has one, beside that.
void write_with_encoder(Plan model, const std::filesystem::path& output, const Recipe& recipe,
                        const Modelfile& modelfile, WeightType type, const HubOptions& options,
                        const Reporter& reporter);

}  // namespace hunch::hub
