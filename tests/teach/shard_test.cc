#include "teach/shard.h"

#include "support/files.h"

namespace hunch::teach {
namespace {

using test::FailsWith;

Outcome answer_to(int64_t index, int64_t looped_tokens = 0) {
  return {index, "", {{"user", "a\n\u2028"}, {"assistant", "b"}}, "stop", looped_tokens, {1, 2}, {3, 4, 5}};
}

class Shards : public testing::Test {
 protected:
  Shard open(const std::string& seed = "0") const { return {folder_.path(), 0, 1, {{"the seed", seed}}}; }
  std::string corpus() const { return read_file(file_, 1 << 20); }

  test::TempDir folder_;
  std::filesystem::path file_ = folder_ / "shard-00000-of-00001.jsonl";
};

TEST_F(Shards, RememberEveryKindOfOutcome) {
  {
    Shard shard = open();
    shard.add({.index = 7, .looped_tokens = 256});
    shard.add({.index = 1});
    EXPECT_FALSE(std::filesystem::exists(file_));
    shard.add(answer_to(4));
    shard.add(answer_to(2, 100));
  }
  const Shard shard = open();
  for (int index = 0; index < 10; ++index)
    EXPECT_EQ(shard.has(index), index == 1 || index == 2 || index == 4 || index == 7) << index;
  const TeachProgress& tally = shard.tally();
  EXPECT_THAT((std::vector{tally.whole, tally.cut, tally.dropped, tally.skipped}), testing::Each(1));
  EXPECT_EQ(tally.kept_tokens, 6);
  EXPECT_EQ(tally.looped_tokens, 356);
}

TEST_F(Shards, EndUpTheSameWhereverTheFileWasTorn) {
  const auto complete = [&] {
    Shard shard = open();
    for (const int index : {0, 1}) {
      if (!shard.has(index)) shard.add(answer_to(index));
    }
  };
  complete();
  const std::string whole = corpus();
  const size_t line = whole.find('\n') + 1;
  for (const size_t size : {size_t{0}, size_t{1}, line - 1, line, line + 1, whole.size() - 1}) {
    test::write_file(file_, whole.substr(0, size));
    EXPECT_EQ(open().tally().whole, size / line);
    complete();
    EXPECT_EQ(corpus(), whole) << size;
  }
}

TEST_F(Shards, GoOnAfterSorting) {
  Shard shard = open();
  for (const int index : {30, 1, 200, 0}) {
    shard.add(answer_to(index));
    shard.save();
  }
  const std::string sorted = corpus();
  shard = Shard(folder_ / "in-order", 0, 1, {});
  for (const int index : {0, 1, 30, 200}) shard.add(answer_to(index));
  EXPECT_EQ(read_file(folder_ / "in-order" / file_.filename(), 1 << 20), sorted);
}

TEST_F(Shards, NameADamagedOrDoubledLine) {
  open().add(answer_to(0));
  const std::string line = corpus();
  for (const std::string& bad : {line, std::string("{\"index\n"), std::string(100000, '[') + "\n",
                                 std::string(R"({"index":99999999999,"looped_tokens":0,"ids":[1]})") + "\n"}) {
    test::write_file(file_, line + bad);
    EXPECT_THAT([&] { open(); }, FailsWith("line 2: the line is damaged or doubled"));
    EXPECT_EQ(corpus(), line + bad);
  }
}

TEST_F(Shards, HaveOneWriterAndOneJob) {
  {
    const Shard shard = open();
    EXPECT_THAT([&] { open(); }, FailsWith("another process is writing"));
  }
  EXPECT_THAT([&] { open("1"); }, FailsWith("differs in the seed: 0 there, 1 here"));
  EXPECT_THAT([&] { Shard(folder_.path(), 1, 2, {{"the seed", "0"}}); }, FailsWith("the number of shards"));
  EXPECT_EQ(open().tally().done(), 0);
  test::write_file(folder_ / "prompts.jsonl", "{}\n");
  EXPECT_THAT([&] { open(); }, FailsWith("prompts.jsonl is not part of a job"));
}

}  // namespace
}  // namespace hunch::teach
