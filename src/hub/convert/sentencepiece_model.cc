#include "hub/convert/sentencepiece_model.h"

#include <cmath>

#include "base/error.h"
#include "hub/convert/protobuf.h"

namespace hunch::hub {
namespace {

// The numbers of the fields that matter in each of SentencePiece's messages.
enum ModelField { kPiece = 1, kTrainer = 2, kNormalizer = 3 };
enum PieceField { kText = 1, kScore = 2, kType = 3 };
enum TrainerField {
  kAlgorithm = 3,
  kSpaceIsSuffix = 24,
  kFallsBackOnBytes = 35,
  kUnknownPiece = 40,
  kBosPiece = 41,
  kEosPiece = 42
};
enum NormalizerField { kCharacterMap = 2, kAddsSpace = 3, kRemovesSpaces = 4, kEscapesSpaces = 5 };

constexpr uint64_t kUnigram = 1;
constexpr uint64_t kBpe = 2;

// What GGUF cannot express, with the values that an absent field stands for.
struct Settings {
  uint64_t algorithm = kUnigram;
  bool space_is_suffix = false;
  bool byte_fallback = false;
  bool maps_characters = false;
  bool removes_spaces = true;
  bool escapes_spaces = true;
};

Vocabulary::Entry read_piece(ProtobufFields field) {
  Vocabulary::Entry piece{.type = TokenType::normal};
  while (field.next()) {
    if (field.number() == kText) piece.text = field.bytes();
    if (field.number() == kScore) piece.score = field.real();
    if (field.number() != kType) continue;
    if (field.integer() == 0 || field.integer() > static_cast<uint64_t>(TokenType::byte)) {
      field.reject(fmt::format("a piece has the unknown type {}", field.integer()));
    }
    piece.type = static_cast<TokenType>(field.integer());
  }
  if (piece.text.empty()) field.reject("a piece is empty");
  if (!std::isfinite(piece.score)) field.reject("the score of a piece is not finite");
  return piece;
}

void read_trainer(ProtobufFields field, Settings& settings, SentencePieceModel& model) {
  while (field.next()) {
    if (field.number() == kAlgorithm) settings.algorithm = field.integer();
    if (field.number() == kSpaceIsSuffix) settings.space_is_suffix = field.integer() != 0;
    if (field.number() == kFallsBackOnBytes) settings.byte_fallback = field.integer() != 0;
    if (field.number() == kUnknownPiece) model.unknown_id = static_cast<int32_t>(field.integer());
    if (field.number() == kBosPiece) model.bos_id = static_cast<int32_t>(field.integer());
    if (field.number() == kEosPiece) model.eos_id = static_cast<int32_t>(field.integer());
  }
}

void read_normalizer(ProtobufFields field, Settings& settings, SentencePieceModel& model) {
  while (field.next()) {
    if (field.number() == kCharacterMap) settings.maps_characters = !field.bytes().empty();
    if (field.number() == kAddsSpace) model.adds_leading_space = field.integer() != 0;
    if (field.number() == kRemovesSpaces) settings.removes_spaces = field.integer() != 0;
    if (field.number() == kEscapesSpaces) settings.escapes_spaces = field.integer() != 0;
  }
}

void refuse_unknown_settings(const Settings& settings, std::string_view source) {
  const auto refuse = [&](std::string_view trait) {
    fail(ErrorKind::unsupported, "{} {}, which is not supported", source, trait);
  };
  if (settings.algorithm == kUnigram) refuse("is a unigram model");
  if (settings.algorithm != kBpe) refuse("is a model of words or characters");
  if (!settings.byte_fallback) refuse("has no byte_fallback");
  if (settings.space_is_suffix) refuse("sets treat_whitespace_as_suffix");
  if (settings.maps_characters) refuse("has a normalizer that replaces characters");
  if (settings.removes_spaces) refuse("has a normalizer that sets remove_extra_whitespaces");
  if (!settings.escapes_spaces) refuse("has a normalizer that turns off escape_whitespaces");
}

}  // namespace

SentencePieceModel parse_sentencepiece_model(std::string_view bytes, std::string_view source) {
  const std::string complaint = fmt::format("{} is damaged or is no SentencePiece model", source);
  SentencePieceModel model;
  Settings settings;
  ProtobufFields field(bytes, complaint);
  while (field.next()) {
    if (field.number() == kTrainer) read_trainer(field.message(), settings, model);
    if (field.number() == kNormalizer) read_normalizer(field.message(), settings, model);
    if (field.number() != kPiece) continue;
    if (model.pieces.size() == Vocabulary::kMaxTokens) {
      fail(ErrorKind::bad_file, "{} has more than {} pieces", source, Vocabulary::kMaxTokens);
    }
    model.pieces.push_back(read_piece(field.message()));
  }
  if (model.pieces.empty()) field.reject("it has no pieces");
  refuse_unknown_settings(settings, source);
  return model;
}

}  // namespace hunch::hub
