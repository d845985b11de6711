#pragma once

#include <memory>

#include "distributed/ring/receiver.h"
#include "hunch/engine.h"
#include "runtime/piece_folder.h"

namespace hunch {

// The layers of a stage without a model: those of whichever model its present coordinator sends.
class ReceivedLayers final : public ring::Receiver {
 public:
  // Throws for invalid options, or a folder that cannot be written.
  ReceivedLayers(EngineOptions options, const std::filesystem::path& folder, uint64_t folder_bytes);
  ~ReceivedLayers() override;

  void open(const ring::wire::Order::Open& order, CacheTypes cache_types, const ring::Supply& supply) override;
  void close() override;

  const Facts& facts() const override;
  bool has_changed() const override { return false; }
  planner::Machine machine() override;
  uint64_t hash(int /*layer*/) override { return 0; }
  int tap_width(const Taps& taps, int end) const override;
  std::unique_ptr<LocalStage> load(int first, int end, const Taps& taps, const Progress& progress) override;

 private:
  struct Opened;

  EngineOptions options_;
  PieceFolder folder_;
  std::unique_ptr<Opened> opened_;
};

}  // namespace hunch
