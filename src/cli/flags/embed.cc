#include "cli/flags/common.h"
#include "cli/flags/subcommands.h"

namespace hunch::cli {

CLI::App* add_embed(CLI::App& parent, EmbedCommand& command) {
  CLI::App& app = *parent.add_subcommand("embed", "Turn texts into vectors, or rank them for a query");
  // Only for the help and the completions: take_words fills these in.
  app.add_option("model-and-texts", command.words, "The model, and then texts (default: the lines of standard input)");
  add_machine_flags(app, command.model, command.engine);
  add_optional(app, "-f,--file", command.file, "A text on each line, or .jsonl or .csv with `text` and perhaps `id`");
  CLI::Option* query = add_optional(app, "--query", command.query, "Rank the texts for this, with a reranker");
  add_optional(app, "--dimensions", command.dimensions, "Keep only the first N numbers of a vector")->excludes(query);
  app.add_flag_function(
         "--normalize,!--no-normalize", [&command](int64_t count) { command.normalizes = count > 0; },
         "Scale vectors to a length of 1, or do not (default: the model's way)")
      ->take_last()
      ->excludes(query);
  PassageOptions& passages = command.passages;
  CLI::Option* name =
      add_optional(app, "--prompt-name", passages.prompt_name, "Put one of the model's prompts before each text");
  add_optional(app, "--prompt", passages.prompt, "Put this before each text")->excludes(name);
  CLI::Option* truncate = app.add_flag_callback(
      "--truncate", [&passages] { passages.truncation = PassageOptions::Truncation::end; },
      "Cut the end off a text that is too long, which otherwise fails");
  app.add_flag_callback(
         "--truncate-start", [&passages] { passages.truncation = PassageOptions::Truncation::start; },
         "Cut its start off instead")
      ->excludes(truncate);
  app.add_option("-c,--ctx-size", command.engine.context, "The most tokens of a text (default: the model's)");
  app.footer(
      "Examples:\n  hunch embed sentence-transformers/all-MiniLM-L6-v2 \"A cat\" \"A dog\"\n"
      "  hunch embed model.gguf --truncate -f chunks.jsonl > vectors.jsonl\n"
      "  hunch embed cross-encoder/ms-marco-MiniLM-L6-v2 --query \"Who purrs?\" -f passages.txt");
  return &app;
}

}  // namespace hunch::cli
