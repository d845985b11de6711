#include "grammar/schema/numbers.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <numeric>
#include <string>

namespace hunch::grammar {
namespace {

// Before the point, and again after it. Without a bound, a model could write digits for ever.
constexpr uint32_t kMaxDigits = 20;
constexpr int kMaxExponent = std::numeric_limits<double>::max_exponent10;
// An automaton has a state for each remainder at each digit. Past this, it would take most of the compile budget.
constexpr uint32_t kMaxModulus = 400;
constexpr int kListedMultiples = 2000;  // in place of such an automaton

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

  // Without a sign or an exponent. It has those from `low` on, but need not keep to that bound.
  Term multiples(const Factor& factor, long double low) {
    if (factor.significand() > kMaxModulus) return listed_multiples(factor, low);
    auto modulus = static_cast<uint32_t>(factor.significand());
    const Term zero = terms_.literal("0");
    // With more digits than a double holds, a client might read another number.
    const size_t room = std::max(std::numeric_limits<double>::digits10 + std::min(factor.exponent(), 0), 1);
    const uint32_t most = std::max(room, to_decimal(std::ceil(low)).whole.size() + 1);
    const Term whole = terms_.repeat(digit_, {1, most});
    if (factor.exponent() >= 0) {
      const uint32_t zeros = factor.exponent();
      const Term leading =
          terms_.all_of({terms_.repeat(digit_, {1, std::max(most, zeros + 1) - zeros}), terms_.multiple(modulus)});
      return terms_.any_of({zero, terms_.then(leading, terms_.repeat(zero, {zeros, zeros}))});
    }
    std::vector<Term> choices;
    // Each place that is left out stands for a zero, which brings its own factors 2 and 5.
    for (uint32_t places = -factor.exponent(); places > 0; --places, modulus /= std::gcd(modulus, 10u)) {
      const Term form = terms_.sequence({whole, point_, terms_.repeat(digit_, {places, places})});
      choices.push_back(terms_.then(terms_.all_of({form, terms_.multiple(modulus)}), terms_.repeat(zero, {})));
    }
    choices.push_back(terms_.all_of({whole, terms_.multiple(modulus)}));
    return terms_.any_of(choices);
  }

 private:
  Term listed_multiples(const Factor& factor, long double low) {
    long double power = 1;  // by products, which are the same on every platform
    for (int i = 0; i < std::abs(factor.exponent()); ++i) power *= 10;
    const long double first = std::floor((factor.exponent() < 0 ? low * power : low / power) / factor.significand());
    const size_t places = std::max(-factor.exponent(), 0);
    const Term zeros = terms_.repeat(terms_.literal("0"), {});
    std::vector<Term> choices;
    for (int i = 0; i < kListedMultiples; ++i) {
      const long double significand = (first + i) * factor.significand();
      if (significand >= 0x1p64L) break;  // no longer exact
      std::string text = std::to_string(static_cast<uint64_t>(significand));
      if (significand > 0) text.append(std::max(factor.exponent(), 0), '0');
      if (places == 0) {
        choices.push_back(terms_.literal(text));
        continue;
      }
      if (text.size() <= places) text.insert(0, places + 1 - text.size(), '0');
      text.insert(text.size() - places, 1, '.');
      text.erase(text.find_last_not_of('0') + 1);
      choices.push_back(terms_.then(terms_.literal(text), zeros));
      if (text.ends_with('.')) choices.push_back(terms_.literal(text.substr(0, text.size() - 1)));
    }
    return terms_.any_of(choices);
  }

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
  return value >= low && value <= high && (!integral || value == std::floor(value)) &&
         (!factor || value == 0 || factor->divides(Factor::of(value)));
}

NumberRange NumberRange::operator&(const NumberRange& other) const {
  NumberRange both{std::max(low, other.low), std::min(high, other.high), integral || other.integral, factor};
  if (other.factor) both.factor = factor ? *factor & *other.factor : *other.factor;
  return both;
}

Term number_term(Terms& terms, const NumberRange& range) {
  NumberTerms numbers(terms);
  const bool is_unbounded = range.low <= -NumberRange::kLargest && range.high >= NumberRange::kLargest;
  if (is_unbounded && !range.integral && !range.factor) return numbers.any_number();
  const auto without_sign = [&](long double low, long double high) {
    const Term within = range.integral ? numbers.integers(std::ceil(low), std::floor(high)) : numbers.reals(low, high);
    if (!range.factor || within == kNoText) return within;
    return terms.all_of({within, numbers.multiples(range.integral ? *range.factor & Factor{} : *range.factor, low)});
  };
  const long double tiniest = std::numeric_limits<double>::denorm_min();
  return terms.any_of({without_sign(std::max(range.low, 0.0L), range.high),
                       terms.then(terms.literal("-"), without_sign(std::max(-range.high, tiniest), -range.low))});
}

}  // namespace hunch::grammar
