#include "teach/openings.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/hash.h"

namespace hunch::teach {
namespace {

// Each list has its choices between bars. In a choice, a name in braces stands for a choice from that list.
struct WordList {
  std::string_view name;
  std::string_view choices;
};

constexpr std::array<WordList, 9> kWordLists = {{
    {"topic",
     "volcanoes|the Roman Empire|photosynthesis|inflation|jazz|black holes|vaccines|chess|climate change|sleep|"
     "the French Revolution|electric cars|coral reefs|baking bread|the stock market|ancient Egypt|machine learning|"
     "football|the human heart|democracy|earthquakes|gardening|the Second World War|solar power|poetry|genetics|"
     "remote work|the Moon|social media|coffee|the Olympic Games|bacteria|architecture|taxes|whales|photography|"
     "the printing press|meditation|public transport|the internet|Greek myths|nutrition|rivers|film making|"
     "small businesses|evolution|the law|learning a language|bees|the Cold War|magnetism|museums|elections|"
     "mountain climbing|recycling|memory|video games|world trade|dinosaurs|classical music|hospitals|schools|"
     "the weather|farming|space travel|friendship|advertising|cyber security|the Middle Ages|painting|chemistry|"
     "housing|aviation|philosophy|basketball|the oceans|saving money|parenting|robots|television|deserts|religion|"
     "job interviews|the immune system|bridges|novels|dogs|forests|statistics|the police|fashion|railways|batteries|"
     "theatre|stress|immigration|banks|running|islands|newspapers|probability|cooking|nuclear energy|pop music|"
     "leadership|tourism|gravity|human rights|smartphones|birds|the history of {place}|life in {place}|"
     "the economy of {place}|food in {place}|the government of {place}|a journey through {place}"},
    {"place",
     "Japan|Brazil|Canada|India|Kenya|Italy|Australia|Mexico|China|Germany|Egypt|Norway|Spain|Turkey|Peru|Ireland|"
     "Nigeria|France|Vietnam|Russia|Scotland|the United States|London|New York|California|Chicago|Paris|Texas"},
    {"name",
     "Anna|Ben|Carlos|Dana|Emma|Farid|Grace|Hiro|Isabel|Jack|Kim|Liam|Maria|Noah|Olivia|Priya|Rosa|Sam|Tom|Wei"},
    {"role",
     "a teacher|a doctor|a detective|a chef|a historian|a tour guide|an engineer|a lawyer|a coach|a journalist|"
     "a scientist|a ship's captain|a farmer|a shop owner|a student|a novelist|an astronaut|a manager|a nurse|a king"},
    {"form",
     "a short story|a poem|an email|a letter|a blog post|an essay|a speech|a news report|a review|a dialogue|"
     "an advertisement|an outline|a paragraph|a proposal|a diary entry|a short guide"},
    {"language", "French|German|Spanish|Italian|Portuguese|Dutch"},
    {"code", "Python|Python|Python|Python|JavaScript|Java|C++|C|Go|Rust|TypeScript|C#"},
    {"data",
     "a list of integers|a string|two strings|a dictionary|a binary tree|a linked list|a matrix|a sorted array|"
     "a text file|a date|a graph|a list of words|a positive integer|a CSV file|a JSON object|a stack|two lists|a URL"},
    {"things",
     "apples|books|marbles|tickets|cookies|pencils|stamps|boxes|eggs|chairs|coins|flowers|bottles|cards|dollars"},
}};

struct TaskKind {
  std::string_view category;
  int share;       // of all prompts, in percent
  int max_tokens;  // a passage needs more than a question
  std::string_view choices;
};

constexpr std::array<TaskKind, 10> kTaskKinds = {{
    {"question", 14, 24,
     "I have a question about {topic}. What|I have a question about {topic}. Who|A quiz on {topic}: When did|"
     "A quiz on {topic}: Where|I was reading about {topic}. Why|On the subject of {topic}, how many|"
     "Speaking of {topic}, which|Is it true that {topic}|Who was the first|What is the name of the|"
     "Where in {place}|When did {place}|Who wrote|What does the word"},
    {"explanation", 12, 32,
     "Explain how {topic}|Can you explain the role of {topic} in|What is the difference between {topic} and|"
     "Describe the main ideas behind {topic}, and|I am {role} and new to {topic}. Could you explain|"
     "What are the pros and cons of {topic} for|Discuss the effects of {topic} on|Compare {topic} with"},
    {"advice", 6, 40,
     "I am {role} and I need advice on {topic}. How|Give me a list of ideas about {topic} that|"
     "Help me plan a week in {place}. I|What are the steps to|My friend {name} has a problem with {topic}."},
    {"writing", 12, 32,
     "Write {form} about {topic} that|Please write {form} on {topic} for|Draft {form} in which {name}, {role},|"
     "Compose {form} set in {place}, about|I need {form} about {topic}. It should"},
    {"role play", 5, 40,
     "Pretend that you are {role}. I|You are {role} in {place}. Tell me|Act as {role} who cares about {topic}, and|"
     "Imagine you are {name}, {role}. How would you"},
    {"code", 10, 40,
     "Write a {code} function that takes {data} and|Write a {code} program that|How do I use {code} to turn {data} "
     "into|Implement a class in {code} that|Given {data}, write {code} code to|Write an SQL query that|"
     "In {code}, what is the best way to"},
    {"maths", 14, 64,
     "{name} has {number} {things}. Each|{name} buys {number} {things} for $|A shop sells {number} {things} every|"
     "{name} and {name} share {number} {things}.|{name} works {number} hours|A train travels {number}|"
     "Solve step by step: There are {number} {things} in|A class of {number} students|Solve the equation {number}|"
     "A rectangle is {number}|What is the probability that|Here is a logic puzzle. {name} is"},
    {"summary", 10, 128,
     "Summarize this article about {topic}.\n\nThe|Give the main points of this news story.\n\n{name}, {role} from "
     "{place},|Write a short summary of the text below.\n\nOfficials in {place} said on|"
     "Sum up the following report.\n\nA new study of {topic}|Summarize this story.\n\nLast year, {name}"},
    {"reading", 9, 112,
     "Read the passage on {topic}, and answer the question that follows it.\n\nIn|"
     "Using the text below, say what is known about {topic}.\n\nThe|"
     "List the names, places and dates in this text about {topic}.\n\nIn|"
     "Rewrite this paragraph in simpler words.\n\nResearch on {topic}|"
     "Make this message more polite.\n\n{name}, your report on {topic}"},
    {"translation", 8, 40,
     "Translate into {language}: \"{name}|Translate this sentence about {topic} into {language}: \"The|"
     "How do you say this in {language}? \"I|Translate this French text into English: \"Le|"
     "Translate this German text into English: \"Die|Translate this Spanish text into English: \"La|"
     "Put this into English: \"Nous|Put this into English: \"Der|Put this into English: \"Cuando"},
}};

class Dice {
 public:
  explicit Dice(uint64_t seed) : state_(mix_bits(seed)) {}

  // From 0 to `sides` - 1.
  int roll(int sides) { return static_cast<int>(mix_bits(++state_) % sides); }

  std::string_view pick(std::string_view choices) {
    for (int skipped = roll(static_cast<int>(std::ranges::count(choices, '|')) + 1); skipped > 0; --skipped)
      choices.remove_prefix(choices.find('|') + 1);
    return choices.substr(0, choices.find('|'));
  }

 private:
  uint64_t state_;
};

std::string fill_in(std::string_view choices, Dice& dice) {
  std::string text(dice.pick(choices));
  for (size_t start = 0; (start = text.find('{', start)) != std::string::npos;) {
    const std::string name = text.substr(start + 1, text.find('}', start) - start - 1);
    const auto* list = std::ranges::find(kWordLists, name, &WordList::name);
    const bool is_number = list == kWordLists.end();
    text.replace(start, name.size() + 2,
                 is_number ? std::to_string(2 + dice.roll(58)) : std::string(dice.pick(list->choices)));
  }
  return text;
}

// Up to the last line end, or the last mark that ends a sentence and has a space after it. 0 if there is none.
size_t whole_sentences(std::string_view text) {
  for (size_t end = text.size(); end-- > 1;) {
    const bool is_after_mark = std::string_view(".?!\"").find(text[end - 1]) != std::string_view::npos;
    if (text[end] == '\n' || (text[end] == ' ' && is_after_mark)) return end;
  }
  return 0;
}

}  // namespace

Opening choose_opening(uint64_t seed) {
  Dice dice(seed);
  const TaskKind* kind = kTaskKinds.data();
  for (int percent = dice.roll(100); percent >= kind->share && kind != &kTaskKinds.back(); ++kind)
    percent -= kind->share;
  return {kind->category, fill_in(kind->choices, dice), kind->max_tokens};
}

uint64_t hash_of_openings() {
  uint64_t hash = 0;
  for (const WordList& list : kWordLists) hash = hash_bytes(list.choices, hash);
  for (const TaskKind& kind : kTaskKinds)
    hash = hash_bytes(kind.choices, mix_bits(hash + kind.share) + kind.max_tokens);
  return hash;
}

std::string complete_opening(const Opening& opening, std::string_view added, bool was_cut_off) {
  if (const size_t whole = whole_sentences(added); was_cut_off && whole > 0) added = added.substr(0, whole);
  return opening.text + std::string(added.substr(0, added.find_last_not_of(" \t\r\n") + 1));
}

}  // namespace hunch::teach
