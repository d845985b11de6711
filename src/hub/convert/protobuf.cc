#include "hub/convert/protobuf.h"

#include <cstring>

#include "base/error.h"

namespace hunch::hub {

bool ProtobufFields::next() {
  if (rest_.empty()) return false;
  const uint64_t tag = take_varint();
  number_ = tag >> 3;
  kind_ = static_cast<Kind>(tag & 7);
  if (number_ == 0) reject("a field has the number 0");
  switch (kind_) {
    case Kind::varint:
      integer_ = take_varint();
      return true;
    case Kind::fixed64:
      bytes_ = take(8);
      return true;
    case Kind::bytes:
      bytes_ = take(take_varint());
      return true;
    case Kind::fixed32:
      bytes_ = take(4);
      return true;
  }
  reject(fmt::format("field {} has the unknown wire type {}", number_, tag & 7));
}

uint64_t ProtobufFields::integer() const {
  expect(Kind::varint);
  return integer_;
}

float ProtobufFields::real() const {
  expect(Kind::fixed32);
  float value = 0;
  std::memcpy(&value, bytes_.data(), sizeof value);
  return value;
}

std::string_view ProtobufFields::bytes() const {
  expect(Kind::bytes);
  return bytes_;
}

void ProtobufFields::reject(std::string_view reason) const { fail(ErrorKind::bad_file, "{}: {}", complaint_, reason); }

uint64_t ProtobufFields::take_varint() {
  uint64_t value = 0;
  for (int shift = 0; shift < 64; shift += 7) {
    const auto byte = static_cast<uint8_t>(take(1)[0]);
    value |= uint64_t{byte & 0x7fU} << shift;
    if (byte < 0x80) return value;
  }
  reject("a number is longer than 10 bytes");
}

std::string_view ProtobufFields::take(uint64_t count) {
  if (count > rest_.size()) reject("it ends inside a field");
  const std::string_view taken = rest_.substr(0, count);
  rest_.remove_prefix(count);
  return taken;
}

void ProtobufFields::expect(Kind kind) const {
  if (kind_ != kind) reject(fmt::format("field {} has the wrong wire type", number_));
}

}  // namespace hunch::hub
