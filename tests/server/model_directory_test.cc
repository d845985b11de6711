#include "server/pool/model_directory.h"

#include <gtest/gtest.h>

namespace hunch::server {
namespace {

// A default model and another, whose trouble the test decides.
struct TroubledShelf {
  explicit TroubledShelf(std::chrono::seconds life)
      : directory(
            {"main"}, {{Purpose::generation, "main"}},
            [this] {
              const auto find_trouble = [this] {
                ++looks;
                return trouble;
              };
              return std::vector<AvailableModel>{{.name = "other", .version = "1", .find_trouble = find_trouble}};
            },
            life) {}

  bool lists_other() { return directory.list().size() == 2; }

  std::string trouble = "it needs too much memory";
  int looks = 0;
  ModelDirectory directory;
};

TEST(ModelDirectory, RemembersTroubleWhileItLasts) {
  TroubledShelf shelf(std::chrono::hours(1));
  EXPECT_FALSE(shelf.lists_other());
  shelf.trouble.clear();
  EXPECT_FALSE(shelf.lists_other());
  EXPECT_THROW(shelf.directory.resolve("other", std::nullopt), Refusal);
  EXPECT_EQ(shelf.looks, 1);
}

TEST(ModelDirectory, LooksAgainOnceTroubleHasExpired) {
  TroubledShelf shelf(std::chrono::seconds(0));
  EXPECT_FALSE(shelf.lists_other());
  shelf.trouble.clear();
  EXPECT_TRUE(shelf.lists_other());
  EXPECT_EQ(shelf.directory.resolve("other", std::nullopt), "other");
  EXPECT_EQ(shelf.looks, 2) << "a model without trouble is not examined again";
}

TEST(ModelDirectory, AFailedLoadDoesNotExpireAsTroubleDoes) {
  TroubledShelf shelf(std::chrono::seconds(0));
  shelf.trouble.clear();
  EXPECT_TRUE(shelf.lists_other());
  shelf.directory.note_failure("other", "it is damaged");
  EXPECT_FALSE(shelf.lists_other());
  shelf.directory.note_success("other");
  EXPECT_TRUE(shelf.lists_other());
}

}  // namespace
}  // namespace hunch::server
