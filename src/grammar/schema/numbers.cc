#include "grammar/schema/numbers.h"

#include <array>
#include <charconv>
#include <cmath>
#include <string>

namespace hunch::grammar {
namespace {

// Before the point, and again after it. Without a bound, a model could write digits for ever.
constexpr uint32_t kMaxDigits = 20;
constexpr int kMaxExponent = std::numeric_limits<double>::max_exponent10;

// A number without a sign, and with no needless zeros.
struct Decimal {
  std::string whole;
  std::string fraction;
  int exponent = 0;
};

// The shortest digits that read back as `value`.
template <class Real>
Decimal to_decimal(Real value, std::chars_format format = std::chars_format::fixed) {
  std::array<char, 512> buffer;
  const char* end = std::to_chars(buffer.data(), buffer.data() + buffer.size(), std::abs(value), format).ptr;
  std::string_view text(buffer.data(), end - buffer.data());
  Decimal decimal;
  if (const size_t mark = text.find('e'); mark != std::string_view::npos) {
    decimal.exponent = std::stoi(std::string(text.substr(mark + 1)));
    text = text.substr(0, mark);
  }
  decimal.whole = text.substr(0, text.find('.'));
  if (decimal.whole.size() < text.size()) decimal.fraction = text.substr(decimal.whole.size() + 1);
  return decimal;
}

// The nearest double that is not below `value`.
double round_up(long double value) {
  const auto nearest = static_cast<double>(value);
  return nearest < value ? std::nextafter(nearest, HUGE_VAL) : nearest;
}

class NumberTerms {
 public:
  explicit NumberTerms(Terms& terms)
      : terms_(terms),
        digit_(terms.chars({'0', '9'})),
        digits_(terms.repeat(digit_, {})),
        point_(terms.literal(".")),
        fraction_(terms.optional(terms.then(point_, terms.repeat(digit_, {1, kMaxDigits})))),
        exponent_mark_(terms.chars(CharSet::of("eE"))) {}

  Term any_number() {
    const Term exponent = terms_.then(exponent_mark_, exponents(-kMaxExponent, kMaxExponent - int{kMaxDigits} - 1));
    return terms_.sequence(
        {terms_.optional(terms_.literal("-")), naturals(kMaxDigits), fraction_, terms_.optional(exponent)});
  }

  // These two take bounds that are not negative.
  Term integers(long double low, long double high) {
    if (low > high) return kNoText;
    const Decimal least = to_decimal(low);
    return plain(least, high < NumberRange::kLargest ? to_decimal(high) : Decimal{}, kEmptyText);
  }

  Term reals(long double exact_low, long double exact_high) {
    if (exact_low > exact_high) return kNoText;
    const double low = round_up(exact_low), high = -round_up(-exact_high);
    if (low > high) return kNoText;
    return terms_.any_of({plain(to_decimal(low), to_decimal(high), fraction_), scientific(low, high)});
  }

 private:
  Term naturals(uint32_t max_digits) {
    return terms_.any_of(
        {terms_.literal("0"), terms_.then(terms_.chars({'1', '9'}), terms_.repeat(digit_, {0, max_digits - 1}))});
  }

  // An empty `high` is no bound.
  Term plain(const Decimal& low, const Decimal& high, Term fraction) {
    const uint32_t max_digits = std::max<size_t>(kMaxDigits, low.whole.size() + 1);
    const Term too_high = high.whole.empty() || high.whole.size() > max_digits ? kNoText : above(high, false);
    return terms_.all_of({terms_.then(naturals(max_digits), fraction), above(low, true), terms_.all_but(too_high)});
  }

  // With one digit before the point, not zero, so that the exponents decide a comparison unless they are equal.
  Term scientific(double low, double high) {
    low = std::max(low, std::numeric_limits<double>::min());
    if (low > high) return kNoText;
    const Decimal least = to_decimal(low, std::chars_format::scientific);
    const Decimal most = to_decimal(high, std::chars_format::scientific);
    const Term mantissa = terms_.then(terms_.chars({'1', '9'}), fraction_);
    const Term enough = terms_.all_of({mantissa, above(least, true)});
    const Term not_too_much = terms_.all_of({mantissa, terms_.all_but(above(most, false))});
    const auto times = [&](Term digits, int first, int last) {
      return terms_.sequence({digits, exponent_mark_, exponents(first, last)});
    };
    if (least.exponent == most.exponent)
      return times(terms_.all_of({enough, not_too_much}), least.exponent, least.exponent);
    return terms_.any_of({times(enough, least.exponent, least.exponent),
                          times(mantissa, least.exponent + 1, most.exponent - 1),
                          times(not_too_much, most.exponent, most.exponent)});
  }

  Term exponents(int first, int last) {
    const Term padding = terms_.optional(terms_.literal("0"));
    return terms_.any_of(
        {terms_.sequence({terms_.optional(terms_.literal("+")), padding, integers(std::max(first, 0), last)}),
         terms_.sequence({terms_.literal("-"), padding, integers(std::max(-last, 1), -first)})});
  }

  // Among numbers without a sign or an exponent, those above `bound`. It is built from the last digit to the first.
  Term above(const Decimal& bound, bool or_equal) {
    const auto compare = [&](char digit, Term if_greater, Term if_equal) {
      return terms_.any_of({terms_.then(terms_.chars(CharSet(digit + 1, '9')), if_greater),
                            terms_.then(terms_.chars(CharSet(digit, digit)), if_equal)});
    };
    Term rest = or_equal ? digits_ : terms_.sequence({digits_, terms_.chars({'1', '9'}), digits_});
    // No number has a digit past kMaxDigits, so there it is enough that the bound goes on.
    for (size_t i = std::min<size_t>(bound.fraction.size(), kMaxDigits + 1); i-- > 0;)
      rest = compare(bound.fraction[i], digits_, rest);
    rest = terms_.then(point_, rest);
    if (or_equal && bound.fraction.empty()) rest = terms_.optional(rest);

    const Term any_fraction = terms_.optional(terms_.then(point_, digits_));
    const uint32_t length = bound.whole.size();
    for (uint32_t left = 0; left < length; ++left)
      rest =
          compare(bound.whole[length - 1 - left], terms_.then(terms_.repeat(digit_, {left, left}), any_fraction), rest);
    return terms_.any_of({rest, terms_.then(terms_.repeat(digit_, {length + 1, kUnbounded}), any_fraction)});
  }

  Terms& terms_;
  Term digit_;
  Term digits_;
  Term point_;
  Term fraction_;
  Term exponent_mark_;
};

}  // namespace

bool NumberRange::empty() const { return integral ? std::ceil(low) > high : low > high; }

bool NumberRange::contains(long double value) const {
  return value >= low && value <= high && (!integral || value == std::floor(value));
}

Term number_term(Terms& terms, const NumberRange& range) {
  NumberTerms numbers(terms);
  const Term minus = terms.literal("-");
  if (range.integral) {
    const long double low = std::ceil(range.low), high = std::floor(range.high);
    return terms.any_of({numbers.integers(std::max(low, 0.0L), high),
                         terms.then(minus, numbers.integers(std::max(-high, 1.0L), -low))});
  }
  if (range.low <= -NumberRange::kLargest && range.high >= NumberRange::kLargest) return numbers.any_number();
  const long double tiniest = std::numeric_limits<double>::denorm_min();
  return terms.any_of({numbers.reals(std::max(range.low, 0.0L), range.high),
                       terms.then(minus, numbers.reals(std::max(-range.high, tiniest), -range.low))});
}

}  // namespace hunch::grammar
