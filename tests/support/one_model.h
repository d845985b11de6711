#pragma once

#include "server/pool/catalog.h"

namespace hunch::server {

// One model, which outlives it and is always loaded.
class OneModel final : public Catalog {
 public:
  explicit OneModel(const Served& served) : served_(served) {}

  std::vector<Listing> list() override {
    return {{served_.settings.name, true, served_.tokenizer.size(), served_.generator.context(),
             served_.model.context_length(), served_.model.purpose()}};
  }
  std::string resolve(const std::string& /*name*/, std::optional<Purpose> /*purpose*/) override {
    return served_.settings.name;
  }
  void claim(Claim claim) override { claim.on_ready(Lease(Lease(), &served_)); }
  bool has_name(const std::string& name) override { return name == served_.settings.name; }
  std::shared_ptr<const ModelCard> card(const std::string& /*model*/) override { return only_card(); }
  void release(const std::string& /*model*/, const std::string& /*tenant*/) override {}
  ModelStore* store() override { return nullptr; }
  std::vector<RunningModel> running() const override {
    return {{served_.settings.name, only_card(), served_.generator.context()}};
  }
  bool has_outage() const override { return !served_.generator.status().outage.empty(); }
  std::string metrics() const override { return "# TYPE scripted gauge\nscripted 1\n"; }

 private:
  std::shared_ptr<const ModelCard> only_card() const {
    return std::make_shared<ModelCard>(
        card_of(served_.model, describe(served_.model), served_.chat, served_.settings.sampling, {}));
  }

  const Served& served_;
};

}  // namespace hunch::server
