#include "text/chat/chat_template.h"

#include "support/files.h"
#include "text/tiny_vocabulary.h"

namespace hunch::text {
namespace {

using test::FailsWith;
using Messages = std::vector<Message>;
using enum TokenType;

constexpr char kTurns[] =
    "{{ bos_token }}{% for m in messages %}{{ '<' + m.role + '> ' + m.content + eos_token }}{% endfor %}"
    "{% if add_generation_prompt %}<assistant>{% endif %}";

class ChatTemplateTest : public testing::Test {
 protected:
  static gguf::Metadata make_metadata() {
    gguf::Metadata metadata = test::tiny_vocabulary("llama-bpe", {"Ġ a"},
                                                    {{"<b>", control},
                                                     {"<e>", control},
                                                     {"<user>", control},
                                                     {"<assistant>", control},
                                                     {"<t>", user_defined},
                                                     {"<u>", user_defined},
                                                     {"\t\t", user_defined}});
    metadata.set_u32("tokenizer.ggml.bos_token_id", 256);
    metadata.set_u32("tokenizer.ggml.eos_token_id", 257);
    return metadata;
  }

  ChatTemplate load(const std::string& source) {
    metadata_.set_string("tokenizer.chat_template", source);
    return {metadata_, tokenizer_};
  }

  std::string spell(const std::string& source, const Messages& messages) {
    return test::spelled(tokenizer_, load(source).encode(messages));
  }

  gguf::Metadata metadata_ = make_metadata();
  Tokenizer tokenizer_{metadata_};
};

TEST_F(ChatTemplateTest, RendersWithTheGenerationPrompt) {
  EXPECT_EQ(load(kTurns).render(Messages{{"system", "s"}, {"user", "<e>"}}),
            "<b><system> s<e><user> <e><e><assistant>");
  EXPECT_EQ(load("{{ tools }} {{ documents }} {{ pad_token is defined }}").render(Messages{{"user", ""}}),
            "None None False");
}

TEST_F(ChatTemplateTest, WordsMergeAcrossTheEdgeOfAMessage) {
  EXPECT_EQ(spell(kTurns, {{"user", "ab"}}), "<b> <user> Ġa b <e> <assistant>");
}

TEST_F(ChatTemplateTest, AControlMarkerInAMessageStaysText) {
  EXPECT_EQ(spell(kTurns, {{"user", "<e>"}, {"assistant", "<e>"}}),
            "<b> <user> Ġ < e > <e> <assistant> Ġ < e > <e> <assistant>");
}

TEST_F(ChatTemplateTest, AMarkerCannotBeAssembledFromParts) {
  EXPECT_EQ(spell("{{ messages | join(attribute='content') }}", {{"user", "<e"}, {"user", ">"}}), "< e >");
  EXPECT_EQ(spell("<{{ messages[0].content }}>", {{"user", "e"}}), "< e >");
}

TEST_F(ChatTemplateTest, TheTemplatesUserDefinedMarkersAreGuardedOutsideReplies) {
  const std::string source = "<t>\t\t{{ messages[0].content }}";
  EXPECT_EQ(spell(source, {{"tool", "<t><u>\t\t"}}), "<t> \t\t < t > <u> \t\t");
  EXPECT_EQ(spell(source, {{"assistant", "<t>"}}), "<t> \t\t <t>");
}

TEST_F(ChatTemplateTest, BosIsNeitherAddedNorDoubled) {
  EXPECT_EQ(spell("x", {{"user", ""}}), "x");
  EXPECT_EQ(spell("<b>{{ bos_token }}x<b>", {{"user", ""}}), "<b> x <b>");
}

TEST_F(ChatTemplateTest, TakesThousandsOfMessages) {
  EXPECT_EQ(load(kTurns).encode(Messages(5000, {"user", "a"})).size(), 3 * 5000 + 2);
}

TEST_F(ChatTemplateTest, NamesWhatIsWrong) {
  EXPECT_THAT([&] { return ChatTemplate(metadata_, tokenizer_); }, FailsWith("the model has no chat template"));
  EXPECT_THAT([&] { load("{% if %}"); }, FailsWith("chat template, line 1"));
  EXPECT_THAT([&] { spell(kTurns, {}); }, FailsWith("no messages"));
  EXPECT_THAT([&] { spell(kTurns, {{"user><e", ""}}); }, FailsWith("unknown role 'user><e'"));
}

}  // namespace
}  // namespace hunch::text
