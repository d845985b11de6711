// Join strings, their files, and the identity that they name.

#include "distributed/ring/join.h"

#include "base/file.h"
#include "distributed/ring/identity.h"
#include "support/files.h"

namespace hunch::test {
namespace {

namespace fs = std::filesystem;
using namespace ring;
using testing::HasSubstr;
using testing::Not;

const std::string kFingerprint(kFingerprintDigits, 'f');
const std::string kSecret(kKeyDigits, '5');

std::string secure(const std::string& address) { return "hunch1://" + address + "/" + kFingerprint + "/" + kSecret; }

TEST(Join, ReadsWhatItWrites) {
  for (const std::string address : {"10.0.0.2:7070", "[fd00::2]:1", "box-2.lan:65535"}) {
    const Join join = Join::parse(" " + secure(address) + "\r\n");
    EXPECT_EQ(join.endpoint.address, address);
    EXPECT_EQ(join.endpoint.fingerprint, kFingerprint);
    EXPECT_EQ(join.secret, kSecret);
    EXPECT_EQ(join.text(), secure(address));
  }
  EXPECT_EQ(Join::parse("localhost:7070").text(), "127.0.0.1:7070");
  EXPECT_EQ(Join::parse("[::1]:7070").text(), "[::1]:7070");
}

TEST(Join, RefusesWithTheCauseAndWithoutTheSecret) {
  const std::pair<std::string, std::string> cases[] = {
      {"10.0.0.2:7070", "needs TLS"},
      {"localhost.example:7070", "needs TLS"},
      {"", "a join string reads"},
      {"127.0.0.1", "a join string reads"},
      {"127.0.0.1:65536", "a join string reads"},
      {"127.0.0.1:7070x", "a join string reads"},
      {"127.0.0.1:0", "HOST:PORT"},
      {"unix:/socket", "a join string reads"},
      {secure("a b:1"), "a join string reads"},
      {secure("a:1").substr(1), "a join string reads"},
      {"hunch2" + secure("a:1").substr(6), "another version"},
      {"hunch1://a:1", "cut short"},
      {secure("a:1") + "5", "damaged"},
      {"hunch1://a:1/" + kSecret + "/" + kFingerprint, "damaged"},
      {"hunch1://a:1/x" + kFingerprint.substr(1) + "/" + kSecret, "fingerprint of a:1 is damaged"}};
  for (const auto& entry : cases) {
    const auto parse = [&] { Join::parse(entry.first); };
    EXPECT_THAT(parse, FailsWith(entry.second)) << entry.first;
    EXPECT_THAT(parse, testing::ThrowsMessage<Error>(Not(HasSubstr(kSecret))));
  }
}

TEST(Join, ComesFromFilesToo) {
  const TempDir folder;
  const auto read = [&](const std::string& text) {
    write_file(folder / "joins", text);
    return read_joins(std::vector<std::string>{"127.0.0.1:1", "@" + (folder / "joins").string()});
  };
  const std::vector<Join> joins = read("\xEF\xBB\xBF# two\r\n\r\n  " + secure("a:2") + " \r\nlocalhost:3");
  ASSERT_EQ(joins.size(), 3);
  EXPECT_EQ(joins[1].text(), secure("a:2"));
  EXPECT_EQ(joins[2].text(), "127.0.0.1:3");
  EXPECT_THAT([&] { read("# none\n"); }, FailsWith("holds no join string"));
  EXPECT_THAT([&] { read("localhost:3\nnonsense\n"); }, FailsWith("joins, line 2: "));
}

TEST(Identity, IsKeptForItsOwnerAlone) {
  const TempDir folder;
  const fs::path file = folder / "new/folder/identity";
  const Identity made = Identity::load_or_create(file);
  EXPECT_EQ(fs::status(file).permissions(), fs::perms::owner_read | fs::perms::owner_write);
  const Identity read = Identity::load_or_create(file);
  EXPECT_EQ(read.secret, made.secret);
  EXPECT_EQ(read.private_key, made.private_key);
  EXPECT_EQ(fingerprint_of(read.certificate), fingerprint_of(made.certificate));
  const Identity other = Identity::generate();
  EXPECT_NE(other.secret, made.secret);
  EXPECT_NE(fingerprint_of(other.certificate), fingerprint_of(made.certificate));
}

TEST(Identity, IsHiddenAgainFromOtherUsers) {
  const TempDir folder;
  const Identity made = Identity::load_or_create(folder / "identity");
  fs::permissions(folder / "identity", fs::perms(0644));
  EXPECT_EQ(Identity::load_or_create(folder / "identity").secret, made.secret);
  EXPECT_EQ(fs::status(folder / "identity").permissions(), fs::perms(0640));
}

// The sample's key was made for this test, and guards nothing.
TEST(Identity, Version1StaysReadable) {
  const TempDir folder;
  fs::copy_file(source_path("tests/ring/version1.identity"), folder / "identity");
  const Identity identity = Identity::load_or_create(folder / "identity");
  EXPECT_EQ(identity.secret, "78f5569a5096d6bb197b65dfe7428b2c");
  EXPECT_EQ(fingerprint_of(identity.certificate), "828675bb15d720431ca92bbc68624daa7f43134fd22f9bbe77a4be6b78f06aa4");
}

TEST(Identity, ADamagedFileIsRefusedAndLeftAlone) {
  const TempDir folder;
  const Identity a = Identity::generate();
  const std::string title = "hunch stage identity 1\n";
  const std::pair<std::string, std::string> cases[] = {
      {"", "is not a stage's identity file"},
      {"hunch stage identity 2\n", "another version"},
      {title + "short\n" + a.private_key + a.certificate, "is damaged"},
      {title + a.secret + "\n" + a.private_key, "is damaged"},
      {title + a.secret + "\n" + a.private_key + Identity::generate().certificate, "is damaged"}};
  for (const auto& [text, cause] : cases) {
    write_file(folder / "identity", text);
    EXPECT_THAT([&] { Identity::load_or_create(folder / "identity"); }, FailsWith(cause));
    EXPECT_EQ(read_file(folder / "identity", 1 << 16), text);
  }
}

}  // namespace
}  // namespace hunch::test
