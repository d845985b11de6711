#pragma once

#include <cstdint>
#include <string_view>

namespace hunch::hub {

// Walks the fields of an untrusted protocol buffer message. It allocates nothing and does not recurse. Damage, or a
// value of another kind than the one asked for, throws an Error that starts with `complaint`. Both views must outlive
// it.
class ProtobufFields {
 public:
  ProtobufFields(std::string_view message, std::string_view complaint) : rest_(message), complaint_(complaint) {}

  // Moves to the next field. False at the end.
  bool next();

  uint64_t number() const { return number_; }
  uint64_t integer() const;
  float real() const;
  std::string_view bytes() const;
  ProtobufFields message() const { return {bytes(), complaint_}; }

  [[noreturn]] void reject(std::string_view reason) const;

 private:
  enum class Kind { varint = 0, fixed64 = 1, bytes = 2, fixed32 = 5 };

  uint64_t take_varint();
  std::string_view take(uint64_t count);
  void expect(Kind kind) const;

  std::string_view rest_;
  std::string_view complaint_;
  uint64_t number_ = 0;
  Kind kind_ = Kind::varint;
  uint64_t integer_ = 0;
  std::string_view bytes_;
};

}  // namespace hunch::hub
