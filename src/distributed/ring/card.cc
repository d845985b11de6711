#include "distributed/ring/card.h"

#include "backends/contract.h"
#include "base/error.h"
#include "distributed/ring/wire.h"

namespace hunch::ring {
namespace {

constexpr size_t kMaxNameBytes = 100;

std::string_view cache_type(bool is_small) { return is_small ? "q8_0" : "f16"; }

}  // namespace

wire::Card card_of(const Layers::Facts& facts) {
  wire::Card card;
  card.set_protocol(kProtocolVersion);
  card.set_contract(contract::kVersion);
  card.set_model(facts.hash);
  card.set_name(facts.name.substr(0, kMaxNameBytes));
  card.set_has_small_keys(facts.cache_types.keys == CacheType::q8_0);
  card.set_has_small_values(facts.cache_types.values == CacheType::q8_0);
  return card;
}

void expect_same_card(const wire::Card& stage, const wire::Card& coordinator) {
  const auto compare = [](std::string_view what, const auto& own, const auto& other, std::string_view advice) {
    if (own != other)
      fail(ErrorKind::invalid_argument, "its {} is {}, and the coordinator's is {}; {}", what, own, other, advice);
  };
  const auto model = [](const wire::Card& card) {
    return fmt::format("'{}' ({:016x})", card.name().substr(0, kMaxNameBytes), card.model());
  };
  constexpr const char* kUpgrade = "run the same version of hunch on both";
  compare("protocol version", stage.protocol(), coordinator.protocol(), kUpgrade);
  compare("version of the numerical contract", stage.contract(), coordinator.contract(), kUpgrade);
  compare("model", model(stage), model(coordinator), "give both the same file");
  compare("key cache type", cache_type(stage.has_small_keys()), cache_type(coordinator.has_small_keys()),
          "give both the same `key_cache`");
  compare("value cache type", cache_type(stage.has_small_values()), cache_type(coordinator.has_small_values()),
          "give both the same `value_cache`");
}

}  // namespace hunch::ring
