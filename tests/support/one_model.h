#pragma once

#include "server/pool/catalog.h"

namespace hunch::server {

// One model, which outlives it and is always loaded.
class OneModel final : public Catalog {
 public:
  explicit OneModel(const Served& served) : served_(served) {}

  std::vector<Listing> list() override {
    return {{served_.settings.name, true, served_.tokenizer.size(), served_.generator.context(),
             served_.model.context_length()}};
  }
  std::string resolve(const std::string& /*name*/) override { return served_.settings.name; }
  void claim(Claim claim) override { claim.on_ready(Lease(Lease(), &served_)); }
  bool has_outage() const override { return !served_.generator.status().outage.empty(); }
  std::string metrics() const override { return "# TYPE scripted gauge\nscripted 1\n"; }

 private:
  const Served& served_;
};

}  // namespace hunch::server
