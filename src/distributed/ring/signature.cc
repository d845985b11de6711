#include "distributed/ring/signature.h"

#include "backends/contract.h"
#include "base/error.h"
#include "distributed/ring/wire.h"

namespace hunch::ring {
namespace {

constexpr size_t kMaxNameBytes = 100;

std::string_view cache_type(bool is_small) { return is_small ? "q8_0" : "f16"; }

}  // namespace

wire::Signature signature_of(const Layers::Facts& facts) {
  wire::Signature signature;
  signature.set_protocol(kProtocolVersion);
  signature.set_contract(contract::kVersion);
  signature.set_model(facts.hash);
  signature.set_name(facts.name.substr(0, kMaxNameBytes));
  signature.set_has_small_keys(facts.cache_types.keys == CacheType::q8_0);
  signature.set_has_small_values(facts.cache_types.values == CacheType::q8_0);
  return signature;
}

void expect_same_signature(const wire::Signature& stage, const wire::Signature& coordinator) {
  const auto compare = [](std::string_view what, const auto& own, const auto& other, std::string_view advice) {
    if (own != other)
      fail(ErrorKind::invalid_argument, "its {} is {}, and the coordinator's is {}; {}", what, own, other, advice);
  };
  const auto model = [](const wire::Signature& signature) {
    return fmt::format("'{}' ({:016x})", signature.name().substr(0, kMaxNameBytes), signature.model());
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
