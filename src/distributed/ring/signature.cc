#include "distributed/ring/signature.h"

#include "backends/contract.h"
#include "base/error.h"
#include "distributed/ring/wire.h"

namespace hunch::ring {
namespace {

constexpr size_t kMaxNameBytes = 100;

template <class T>
void expect_equal(std::string_view what, const T& own, const T& other, std::string_view advice) {
  if (own != other)
    fail(ErrorKind::invalid_argument, "its {} is {}, and the coordinator's is {}; {}", what, own, other, advice);
}

CacheType cache_type_named(std::string_view name) {
  for (const CacheType type : {CacheType::f16, CacheType::q8_0, CacheType::q4_0}) {
    if (name == name_of(type)) return type;
  }
  fail(ErrorKind::invalid_argument, "a malformed message: the unknown cache type '{}'", name.substr(0, kMaxNameBytes));
}

}  // namespace

wire::Signature signature_of(const Layers::Facts& facts) {
  wire::Signature signature;
  signature.set_protocol(kProtocolVersion);
  signature.set_contract(contract::kVersion);
  signature.set_model(facts.hash);
  signature.set_name(facts.name.substr(0, kMaxNameBytes));
  signature.set_key_cache(std::string(name_of(facts.cache_types.keys)));
  signature.set_value_cache(std::string(name_of(facts.cache_types.values)));
  return signature;
}

void expect_same_versions(const wire::Signature& coordinator) {
  constexpr const char* kUpgrade = "run the same version of hunch on both";
  expect_equal("protocol version", kProtocolVersion, coordinator.protocol(), kUpgrade);
  expect_equal<uint32_t>("version of the numerical contract", contract::kVersion, coordinator.contract(), kUpgrade);
}

CacheTypes cache_types_of(const wire::Signature& signature) {
  return {cache_type_named(signature.key_cache()), cache_type_named(signature.value_cache())};
}

void expect_same_signature(const wire::Signature& stage, const wire::Signature& coordinator) {
  const auto model = [](const wire::Signature& signature) {
    return fmt::format("'{}' ({:016x})", signature.name().substr(0, kMaxNameBytes), signature.model());
  };
  expect_same_versions(coordinator);
  expect_equal("model", model(stage), model(coordinator), "give both the same file, or the stage none");
  const CacheTypes own = cache_types_of(stage), other = cache_types_of(coordinator);
  expect_equal("key cache type", name_of(own.keys), name_of(other.keys), "give both the same `key_cache`");
  expect_equal("value cache type", name_of(own.values), name_of(other.values), "give both the same `value_cache`");
}

}  // namespace hunch::ring
