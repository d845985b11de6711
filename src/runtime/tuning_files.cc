#include "runtime/tuning_files.h"

#include <fmt/format.h>

#include <array>

#include "base/error.h"
#include "base/hash.h"
#include "base/os/process.h"
#include "runtime/backend_choice.h"
#include "runtime/model_hash.h"
#include "runtime/model_parts.h"

namespace hunch {
namespace {

constexpr RecordFormat kTuning{"tuning", 1};
constexpr RecordFormat kTables{"draft-tables", 1};
constexpr const char* kVocabularyRecord = "vocabulary";

}  // namespace

std::string machine_key(const EngineOptions& options) {
  const std::string host = os::host_name();  // part of the key, since machines may share a home folder
  const BackendChoice backend(options);
  return fmt::format("{} {} {}", host, isa_name(backend.setup.isa), backend.setup.threads);
}

TuningFiles::TuningFiles(const Model& model, const EngineOptions& options, const std::optional<Device>& device,
                         const std::optional<DevicePlan>& plan)
    : model_(model), tuning_folder_(options.tuning_folder), tables_file_(options.tables_file) {
  machine_and_model_ = fmt::format("{};{}", machine_key(options), fingerprint(model));
  drafter_ = neural_drafter_for(model, options)->fingerprint();
  const auto size_of = [](CacheType type) { return type == CacheType::q8_0 ? "small" : name_of(type); };
  if (options.key_cache != CacheType::f16) setup_ += fmt::format(" {} keys", size_of(options.key_cache));
  if (options.value_cache != CacheType::f16) setup_ += fmt::format(" {} values", size_of(options.value_cache));
  if (device) setup_ += fmt::format(" {} {}", device->name, device->description);
  if (plan)
    setup_ += fmt::format(" {} layers, {} without experts", plan->layers, plan->backend.setup.ram_expert_layers);
  if (has_stages(options)) setup_ += fmt::format(" {} stages", options.stages.joins.size());
}

std::filesystem::path TuningFiles::tuning_file(const Speculator& speculator) const {
  uint64_t hash = hash_bytes(machine_and_model_ + drafter_ + setup_);
  for (const auto& drafter : speculator.drafters()) hash = hash_bytes(drafter->name(), hash);
  return tuning_folder_ / fmt::format("{:016x}.v{}", hash, kTuning.version);
}

void TuningFiles::load_tuning(Speculator& speculator) const {
  try {
    if (!tuning_folder_.empty()) speculator.import_tuning(kTuning.read(tuning_file(speculator)));
  } catch (const Error&) {  // the speculator starts without tuning
  }
}

void TuningFiles::change_drafter(std::string fingerprint, Speculator& speculator) {
  drafter_ = std::move(fingerprint);
  load_tuning(speculator);
}

void TuningFiles::load(Speculator& speculator) {
  load_tuning(speculator);
  std::error_code ignored;
  if (tables_file_.empty()) return;
  if (!std::filesystem::exists(tables_file_, ignored) || std::filesystem::file_size(tables_file_, ignored) == 0) {
    tables_ = {{kVocabularyRecord, vocabulary_fingerprint(model_)}};
    return kTables.write(tables_file_, tables_);  // finds out now whether it can be written
  }
  tables_ = kTables.read(tables_file_);
  restrict_to_owner(tables_file_);
  if (tables_[kVocabularyRecord] != vocabulary_fingerprint(model_)) {
    fail(ErrorKind::invalid_argument, "{} holds the draft tables of a model with another vocabulary",
         tables_file_.string());
  }
  for (const auto& drafter : speculator.drafters()) {
    if (auto* table = dynamic_cast<DraftTable*>(drafter.get()))
      table->import_table(tables_[std::string(drafter->name())], model_.vocabulary_size());
  }
}

void TuningFiles::save_tuning(Speculator& speculator) const {
  if (speculator.drafters().empty()) return;
  try {
    std::error_code ignored;
    if (!tuning_folder_.empty()) {
      std::filesystem::create_directories(tuning_folder_, ignored);
      kTuning.write(tuning_file(speculator), speculator.export_tuning());
    }
  } catch (const Error&) {  // the next run starts without tuning
  }
}

void TuningFiles::save(Speculator& speculator) {
  save_tuning(speculator);
  if (speculator.drafters().empty() || tables_file_.empty()) return;
  for (const auto& drafter : speculator.drafters()) {
    const auto* table = dynamic_cast<const DraftTable*>(drafter.get());
    tables_[std::string(drafter->name())] = table != nullptr ? table->export_table() : std::vector<int32_t>();
  }
  kTables.write(tables_file_, tables_);
}

}  // namespace hunch
