#pragma once

#include <string>

#include "hub/convert/tokenizer.h"
#include "hub/tiny_model.h"
#include "support/files.h"

namespace hunch::test {

// A folder that holds only what a test puts there.
class TokenizerFixture : public testing::Test {
 protected:
  gguf::Metadata read() const {
    const TempDir dir;
    if (!tokenizer.empty()) write_file(dir / "tokenizer.json", json_text(tokenizer));
    for (const auto& [name, bytes] : files) {
      std::filesystem::create_directories((dir / name).parent_path());
      write_file(dir / name, bytes);
    }
    return hub::read_tokenizer(dir.path());
  }
  auto reading() const {
    return [this] { read(); };
  }

  JsonObject tokenizer;
  Files files;
};

}  // namespace hunch::test
