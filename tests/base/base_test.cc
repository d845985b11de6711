#include <cmath>
#include <limits>

#include "base/exact_math.h"
#include "base/file.h"
#include "base/half.h"
#include "base/text_file.h"
#include "base/utf8.h"
#include "support/files.h"
#include "support/random_model.h"

namespace hunch {
namespace {

using namespace std::string_literals;
using test::FailsWith;

TEST(ExactMath, AgreesWithTheCLibraryToAFewUlps) {
  constexpr double kUlps = 4 * std::numeric_limits<double>::epsilon();
  test::Random random(1);
  for (int i = 0; i < 20000; ++i) {
    const double x = random.normal() * 200.0;
    ASSERT_NEAR(exact::exp(x) / std::exp(x), 1, kUlps) << x;
    ASSERT_NEAR(exact::log(std::exp(x)), std::log(std::exp(x)), kUlps * std::abs(x)) << x;
    const double angle = x * random.below(100000);
    ASSERT_NEAR(exact::sincos(angle).sin, std::sin(angle), kUlps) << angle;
    ASSERT_NEAR(exact::sincos(angle).cos, std::cos(angle), kUlps) << angle;
  }
  EXPECT_EQ(exact::exp(0), 1);
  EXPECT_EQ(exact::log(1), 0);
  EXPECT_EQ(exact::exp(-1000), 0);
  EXPECT_LT(exact::log(1 - 0x1p-53), 0) << "the largest uniform variate must give finite noise";
}

TEST(Half, RoundsEveryMidpointToEven) {
  for (uint16_t half = 0; half < 0x7bff; ++half) {
    const float low = f16_to_float(half);
    const float middle = (low + f16_to_float(half + 1)) / 2;
    ASSERT_EQ(float_to_f16(low), half);
    ASSERT_EQ(float_to_f16(-low), half | 0x8000);
    ASSERT_EQ(float_to_f16(middle), half + half % 2);
    ASSERT_EQ(float_to_f16(std::nextafter(middle, 0.0f)), half);
    ASSERT_EQ(float_to_f16(std::nextafter(middle, 1e9f)), half + 1);
  }
  EXPECT_TRUE(std::isinf(f16_to_float(float_to_f16(65520))));
  EXPECT_TRUE(std::isnan(f16_to_float(float_to_f16(NAN))));
  EXPECT_EQ(bf16_to_float(float_to_bf16(1 + 0x1p-8f)), 1);
  EXPECT_EQ(bf16_to_float(float_to_bf16(1 + 0x3p-8f)), 1 + 0x1p-6f);
}

TEST(Utf8, RepairsBrokenSequencesAndKeepsTheRest) {
  EXPECT_EQ(utf8::repair("aé水😀"), "aé水😀");
  EXPECT_EQ(utf8::repair("\xc3'"), "\ufffd'");
  EXPECT_EQ(utf8::repair("\xe6\xb0!"), "\ufffd!");
  EXPECT_EQ(utf8::repair("\xed\xa0\x80"), "\ufffd\ufffd\ufffd") << "a surrogate";
  EXPECT_EQ(utf8::repair("\xc0\xaf"), "\ufffd\ufffd") << "an overlong form";
  EXPECT_EQ(utf8::complete_length("a\xf0\x9f\x98"), 1);
  EXPECT_EQ(utf8::complete_length("a\xff"), 2);
}

TEST(TextFile, ReadsMarksAndLineEnds) {
  for (const std::string& bytes : {"é\n!"s, "\xef\xbb\xbfé\r\n!"s, "é\r!"s}) {
    EXPECT_EQ(decode_text(bytes, "f"), "é\n!");
  }
  EXPECT_EQ(decode_text("", "f"), "");
  EXPECT_EQ(decode_text("a\r", "f"), "a\n");
}

TEST(TextFile, NamesTheLineThatIsNotText) {
  EXPECT_THAT([] { decode_text("one\ncaf\xe9 au lait", "f"); }, FailsWith("f, line 2: this is not UTF-8"));
  EXPECT_THAT([] { decode_text("h\0i\0"s, "f"); }, FailsWith("save the file as UTF-8"));
  EXPECT_THAT([] { decode_text("\xff\xfeh\0i"s, "f"); }, FailsWith("the byte 0xff; if it is in another encoding"));
  EXPECT_THAT([] { decode_text("a\r\nb\xc3", "f"); }, FailsWith("f, line 2: this is not UTF-8"));
}

TEST(OutputFile, AppearsOnlyAtCommit) {
  const test::TempDir folder;
  test::write_file(folder / "f", "old");
  OutputFile(folder / "f").write("abandoned");
  OutputFile file(folder / "f");
  file.write("new");
  EXPECT_EQ(read_file(folder / "f", 3), "old");
  file.commit();
  EXPECT_EQ(read_file(folder / "f", 3), "new");
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.path()), {}), 1);
  EXPECT_THAT([&] { read_file(folder / "f", 2); }, FailsWith("larger than the limit"));
}

}  // namespace
}  // namespace hunch
