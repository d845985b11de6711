// Answers one question through the public API: answer MODEL.gguf QUESTION

#include <hunch/hunch.h>

#include <iostream>

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  try {
    const hunch::Model model(argv[1]);
    const hunch::Message question{"user", argv[2]};
    hunch::Engine engine(model);
    engine.generate({.prompt = model.tokenize_chat({&question, 1}),
                     .sampling = model.sampling_defaults(),
                     .max_tokens = 64,
                     .on_text = [](std::string_view text) { std::cout << text << std::flush; }});
  } catch (const hunch::Error& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
