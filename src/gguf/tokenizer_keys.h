#pragma once

#include <cstdint>
#include <string_view>

// GGUF's own keys describe a tokenizer only as far as llama.cpp follows it. hunch's converter adds these, which hold
// the rest of a Hugging Face tokenizer. A list that would be empty is left out.
namespace hunch::gguf::tokenizer_keys {

// "rank" for BPE by tokenizer.ggml.merges, "score" for BPE by tokenizer.ggml.scores, "wordpiece" or "unigram". The
// other keys count only if it is there.
inline constexpr const char* kMergeOrder = "tokenizer.hunch.merge_order";

// The names of steps, each followed by its arguments. text/tokenizer/normalizer.cc has the names.
inline constexpr const char* kNormalizer = "tokenizer.hunch.normalizer";
// The names of steps, from text/tokenizer/word_splitter.cc.
inline constexpr const char* kPreTokenizer = "tokenizer.hunch.pre_tokenizer";

// The settings of these names in the `model` of tokenizer.json.
inline constexpr const char* kIgnoreMerges = "tokenizer.hunch.ignore_merges";
inline constexpr const char* kByteFallback = "tokenizer.hunch.byte_fallback";
inline constexpr const char* kFuseUnknown = "tokenizer.hunch.fuse_unk";
inline constexpr const char* kUnknownId = "tokenizer.hunch.unk_id";
inline constexpr const char* kMaxWordCharacters = "tokenizer.hunch.max_input_chars_per_word";

// How many tokens belong to a WordPiece or Unigram model. Later ones are only added tokens.
inline constexpr const char* kPieceCount = "tokenizer.hunch.piece_count";
// Unigram's scores as F64, if tokenizer.ggml.scores had to round any.
inline constexpr const char* kExactScores = "tokenizer.hunch.scores";

// llama.cpp's keys for the normalizers of those two models.
inline constexpr const char* kLowercase = "tokenizer.ggml.normalizer.lowercase";
inline constexpr const char* kStripAccents = "tokenizer.ggml.normalizer.strip_accents";
inline constexpr const char* kCharacterMap = "tokenizer.ggml.precompiled_charsmap";
inline constexpr const char* kRemovesExtraSpaces = "tokenizer.ggml.remove_extra_whitespaces";

// The tokens that are found in the text before it is split into words, and the AddedFlag bits of each.
inline constexpr const char* kAddedIds = "tokenizer.hunch.added_ids";
inline constexpr const char* kAddedFlags = "tokenizer.hunch.added_flags";

enum AddedFlag : uint8_t {
  kStripsLeft = 1,
  kStripsRight = 2,
  kSingleWord = 4,
  kFoundAfterNormalizing = 8,
  kSpellingIsNormalized = 16,
};

// The tokenizer has no BOS token, so a template gets none. llama.cpp would guess one if config.json's were left out.
inline constexpr const char* kLacksBos = "tokenizer.hunch.lacks_bos";

// How SentencePiece spells a space.
inline constexpr std::string_view kSpaceMark = "\u2581";
// The tokens whose space marks tokenizer.ggml.tokens has as spaces, which llama.cpp needs to find them.
inline constexpr const char* kRespelledIds = "tokenizer.hunch.respelled_ids";

// Every token that ends a reply. The key is Ollama's, and counts in any file.
inline constexpr const char* kEndIds = "tokenizer.ggml.eos_token_ids";

}  // namespace hunch::gguf::tokenizer_keys
