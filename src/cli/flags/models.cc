#include "cli/flags/common.h"
#include "cli/flags/subcommands.h"

namespace hunch::cli {

CLI::App* add_pull(CLI::App& parent, PullCommand& pull) {
  CLI::App& app = *parent.add_subcommand("pull", "Download or update a model, and get it ready to run");
  app.add_option("model", pull.models, "owner/repo or owner/repo:Q4_K_M")->required()->take_all();
  app.footer("Example:\n  hunch pull HuggingFaceTB/SmolLM2-360M-Instruct");
  return &app;
}

CLI::App* add_list(CLI::App& parent, ListCommand& list) {
  CLI::App& app = *parent.add_subcommand("list", "Show the models on this machine, and the disk that they take");
  app.add_flag("--json", list.json, "Print one JSON object, with every file");
  app.footer("Example:\n  hunch list");
  return &app;
}

CLI::App* add_remove(CLI::App& parent, RemoveCommand& remove) {
  CLI::App& app = *parent.add_subcommand("rm", "Delete a model, with its converted copy");
  app.add_option("model", remove.models, "A name from `hunch list`")->required()->take_all();
  app.add_flag("--converted", remove.converted_only, "Delete only the converted copy");
  app.add_flag("-y,--yes", remove.is_confirmed, "Do not ask before deleting files that hunch did not fetch");
  app.footer("Example:\n  hunch rm HuggingFaceTB/SmolLM2-360M-Instruct");
  return &app;
}

CLI::App* add_convert(CLI::App& parent, ConvertCommand& convert) {
  CLI::App& app = *parent.add_subcommand("convert", "Write a model as a GGUF file");
  app.add_option("model", convert.model.name, "A safetensors folder, owner/repo or a GGUF file")->required();
  add_adapter_flags(app, convert.model.adapters);
  app.add_option("-o,--output", convert.output, "The file to write")->required();
  using enum WeightType;
  add_choice(app, "--type", convert.type,
             std::map<std::string, WeightType>{{"q8_0", q8_0},
                                               {"q4_0", q4_0},
                                               {"f16", f16},
                                               {"bf16", bf16},
                                               {"f32", f32},
                                               {"q4_k_m", q4_k_m},
                                               {"q6_k", q6_k}},
             "The type of the weights (default: q8_0)");
  app.footer(
      "Examples:\n"
      "  hunch convert HuggingFaceTB/SmolLM2-360M-Instruct -o smol.gguf --type q4_k_m\n"
      "  hunch convert model.gguf --lora adapter/ -o tuned.gguf");
  return &app;
}

CLI::App* add_info(CLI::App& parent, InfoCommand& command) {
  CLI::App& app = *parent.add_subcommand("info", "Show a model's architecture, tensor types, kernels and memory needs");
  app.add_option("-m,--model,model", command.model, kModelHelp);
  app.add_flag("--devices", command.lists_devices, "List the devices that can run a model, and stop");
  app.add_option("-c,--ctx-size", command.engine.context, "The context to count memory for (default: the model's)");
  add_optional(app, "--model-draft", command.draft_model, "Or -md: count this draft model too");
  add_projector_flags(app, command.projector);
  add_engine_flags(app, command.engine);
  add_memory_flag(app, command.engine);
  app.add_flag("--json", command.json, "Print one JSON object");
  app.footer("Examples:\n  hunch info model.gguf -c 8192\n  hunch info --devices");
  return &app;
}

CLI::App* add_tokenize(CLI::App& parent, TokenizeCommand& command) {
  CLI::App& app = *parent.add_subcommand("tokenize", "Show a text's tokens, without loading weights");
  app.add_option("-m,--model", command.model, kModelHelp)->capture_default_str();
  CLI::Option* text = add_optional(app, "text", command.text, "Default: standard input");
  CLI::Option* file = app.add_option("-f,--file", command.file, "Read a file's bytes, as they are")->excludes(text);
  CLI::Option* ids = app.add_flag("--ids", command.ids, "Print only the ids, as a JSON list");
  app.add_flag("--no-bos", command.no_bos, "Do not add the BOS or EOS that the model asks for");
  app.add_flag("--no-parse-special", command.no_parse_special,
               "Take control tokens as plain text; with --decode, leave them out");
  CLI::Option* decode = app.add_flag("--decode", command.decode, "Read ids, and print their text")->excludes(ids);
  app.add_flag("--roles", command.roles, "Print each role's id and the stop set, as JSON")
      ->excludes(text, file, ids, decode);
  app.footer(
      "Examples:\n"
      "  hunch tokenize -m model.gguf \"Hello, world\"\n"
      "  hunch tokenize -m model.gguf --ids -f text.txt");
  return &app;
}

CLI::App* add_template(CLI::App& parent, TemplateCommand& command) {
  CLI::App& app = *parent.add_subcommand("template", "Print a conversation as a chat template renders it");
  add_optional(app, "-m,--model", command.model, kModelHelp);
  add_optional(app, "--chat-template-file", command.template_file, "A Jinja template, in place of the model's");
  app.add_option("-f,--file", command.context_file,
                 "A JSON object of the template's variables, or - for standard input")
      ->required();
  add_optional(app, "--now", command.now, "The time for strftime_now, such as 2026-01-31T09:30:00 (default: now)");
  app.footer("Example:\n  hunch template -m model.gguf -f context.json");
  return &app;
}

}  // namespace hunch::cli
