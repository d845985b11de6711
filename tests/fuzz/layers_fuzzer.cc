// A coordinator sends a model of zeros to a stage that has none, and has it load some layers. The input is a byte each
// for the family, the cache types and the memory, the layers and a tap, and then changes to the model's header, of four
// bytes each. A fault must be a hunch::Error. No socket is opened.

#include <array>
#include <cmath>
#include <map>

#include "base/arithmetic.h"
#include "distributed/ring/executor.h"
#include "distributed/ring/supplier.h"
#include "fuzz/scratch_folder.h"
#include "gguf/writer.h"
#include "hub/digest.h"
#include "runtime/received_layers.h"
#include "support/families.h"

namespace {

using namespace hunch;
using namespace hunch::ring;

struct ModelHeader {
  gguf::Metadata keys;
  std::vector<gguf::TensorInfo> tensors;
};

std::vector<ModelHeader> headers_of_families() {
  struct Taken {};  // ends the writing before any weight is made up
  std::vector<ModelHeader> headers;
  for (const test::Family& family : test::families()) {
    test::RandomModel model = family.model;
    model.edit = [&](gguf::Metadata& keys, std::vector<gguf::TensorInfo>& tensors) {
      family.model.edit(keys, tensors);
      ModelHeader& header = headers.emplace_back(ModelHeader{{}, tensors});
      for (const auto& [key, value] : keys.entries()) {
        if (!key.starts_with("tokenizer.")) header.keys.set(key, value);
      }
      throw Taken();
    };
    try {
      model.write({});
    } catch (const Taken&) {
    }
  }
  return headers;
}

// A small number, or one beside a power of two.
int64_t number_for(uint8_t code) { return code < 160 ? code - 1 : (int64_t{1} << (code - 160) / 3) + code % 3 - 1; }

// Changing one size seldom passes the checks of shapes, so this changes all that are equal.
void replace_everywhere(ModelHeader& header, int64_t old, int64_t number) {
  for (gguf::TensorInfo& tensor : header.tensors) std::ranges::replace(tensor.shape, old, number);
  for (auto [key, value] : header.keys.entries()) {
    if (auto* integers = std::get_if<gguf::Value::Integers>(&value.items)) std::ranges::replace(*integers, old, number);
    header.keys.set(key, std::move(value));
  }
}

void change(ModelHeader& header, uint8_t kind, size_t which, uint8_t code) {
  if (header.tensors.empty() || header.keys.entries().empty()) return;
  const int64_t number = number_for(code);
  const size_t item = kind / 8;
  const auto tensor = header.tensors.begin() + static_cast<int>(which % header.tensors.size());
  int64_t& size = tensor->shape[item % tensor->shape.size()];
  auto [key, value] = *std::next(header.keys.entries().begin(), static_cast<int>(which % header.keys.entries().size()));
  if (kind % 8 == 0) return replace_everywhere(header, size, number);
  if (kind % 8 == 1) return void(size = number);
  if (kind % 8 == 2) return void(header.tensors.erase(tensor));
  if (kind % 8 == 3) return void(tensor->type = gguf::all_formats()[code % gguf::all_formats().size()]->type);
  if (kind % 8 == 4) return header.keys.erase(key);
  if (auto* integers = std::get_if<gguf::Value::Integers>(&value.items); integers != nullptr && !integers->empty())
    (*integers)[item % integers->size()] = number;
  if (auto* reals = std::get_if<gguf::Value::Reals>(&value.items); reals != nullptr && !reals->empty())
    (*reals)[item % reals->size()] = code == 2 ? NAN : std::ldexp(number, item % 2 == 0 ? 0 : -32);
  header.keys.set(key, std::move(value));
}

// Whether a GGUF file can state it, in few enough pieces for a quick run.
bool can_be_sent(const gguf::TensorInfo& tensor) {
  double weights = 1;
  for (const int64_t size : tensor.shape) weights *= static_cast<double>(std::max<int64_t>(size, 0));
  return weights >= 1 && weights <= 1 << 28 && tensor.width() % gguf::format_of(tensor.type).block_weights == 0;
}

std::string digest_of_bytes(std::string_view bytes) {
  return hub::Digest(hub::Digest::Algorithm::sha256).add(bytes).finish();
}

class ZeroPieces final : public PieceSource {
 public:
  explicit ZeroPieces(ModelHeader model) {
    model.keys.set_u32("general.alignment", kPieceBytes);
    header_ = gguf::header_of(model.keys, model.tensors);
    sizes_ = {static_cast<uint32_t>(header_.size())};
    for (const gguf::TensorInfo& tensor : model.tensors) {
      for (uint64_t at = 0; at < tensor.bytes(); at += kPieceBytes)
        sizes_.push_back(std::min<uint64_t>(kPieceBytes, tensor.bytes() - at));
    }
  }

  uint32_t count() const override { return sizes_.size(); }
  std::vector<uint32_t> first_needed() const override { return {0}; }
  uint32_t size_of(uint32_t index) const override { return sizes_.at(index); }
  std::string digest_of(uint32_t index) override {
    if (index == 0) return digest_of_bytes(header_);
    std::string& digest = digests_[size_of(index)];
    if (digest.empty()) digest = digest_of_bytes(std::string(size_of(index), '\0'));
    return digest;
  }
  void read(uint32_t index, uint32_t offset, std::span<std::byte> out) const override {
    std::ranges::fill(out, std::byte{0});
    if (index == 0) header_.copy(reinterpret_cast<char*>(out.data()), out.size(), offset);
  }

 private:
  std::string header_;
  std::vector<uint32_t> sizes_;
  std::map<uint32_t, std::string> digests_;  // by size
};

// Runs the other end's handlers at once, which both ends of the supply stream can bear.
class DirectLink final : public Link {
 public:
  DirectLink(Handlers& own, Handlers& other) : own_(own), other_(other) {}

  void start(Handlers handlers) override { own_ = std::move(handlers); }
  void send(std::string message) override { other_.on_message(std::move(message)); }
  void close(const Error& cause) override { other_.on_close(cause); }

 private:
  Handlers& own_;
  Handlers& other_;
};

struct NoNetwork final : Network {
  std::unique_ptr<Link> dial(const Endpoint&, Call, const std::string&) override { std::abort(); }
};

std::array<wire::Order, 3> orders_for(const PieceSource& pieces, uint8_t caches, uint8_t layers, uint8_t tap) {
  constexpr const char* kCacheTypes[] = {"f16", "q8_0", "q4_0"};
  wire::Order hello, open, load;
  hello.mutable_hello()->mutable_signature()->set_key_cache(kCacheTypes[caches % 3]);
  hello.mutable_hello()->mutable_signature()->set_value_cache(kCacheTypes[caches / 3 % 3]);
  open.mutable_open()->set_pieces(pieces.count());
  for (const uint32_t index : pieces.first_needed()) open.mutable_open()->add_first_needed(index);
  load.mutable_load()->set_first(layers % 8);
  load.mutable_load()->set_end(layers / 8 % 8);
  if (tap > 0) load.mutable_load()->add_taps(tap % 8 - 1);
  return {hello, open, load};
}

void send_model(PieceSource& pieces, std::span<const wire::Order> orders, bool has_memory) try {
  constexpr uint64_t kBytes = 32 << 20;  // of memory, and of disk
  ReceivedLayers layers({.threads = 1, .memory_budget = has_memory ? kBytes : 1024}, test::scratch_folder(), kBytes);
  Link::Handlers control, fetching, supplying;
  Link::Handlers coordinator{[](const std::string&) {}, [](const Error&) {}};
  const auto session = std::make_shared<Session>(std::make_unique<DirectLink>(control, coordinator));
  session->accept(Call::supply, std::make_unique<DirectLink>(fetching, supplying));
  const Supplier supplier(std::make_unique<DirectLink>(supplying, fetching), pieces, [](uint32_t) {});
  NoNetwork network;
  const Timeouts timeouts;
  Executor executor(*session, layers, network, timeouts, {[](std::string_view) {}, [](bool) {}});
  for (const wire::Order& order : orders) executor.perform(read_order(order.SerializeAsString()));
} catch (const Error&) {  // it would end the session
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  constexpr size_t kMostBytes = 36;  // eight changes
  static const std::vector<ModelHeader> kHeaders = headers_of_families();
  if (size < 4 || size > kMostBytes) return 0;
  ModelHeader header = kHeaders[data[0] % kHeaders.size()];
  for (size_t at = 4; at + 4 <= size; at += 4) change(header, data[at], data[at + 1] << 8 | data[at + 2], data[at + 3]);
  if (!std::ranges::all_of(header.tensors, can_be_sent)) return 0;
  ZeroPieces pieces(std::move(header));
  // A stage without memory only reads the header, which is far quicker than running layers.
  send_model(pieces, orders_for(pieces, data[1], data[2], data[3]), /*has_memory=*/data[1] >= 192);
  remove(test::scratch_folder() / "v1" / pieces.digest_of(0));  // Thousands of headers would slow the folder down.
  return 0;
}
