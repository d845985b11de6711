// Prints the ids that the C++ library gives a conversation: chat_ids MODEL MESSAGES_JSON TOOLS_JSON

#include <cstdio>

#include "hunch/chat.h"

int main(int argc, char** argv) {
  if (argc != 4) return 2;
  const hunch::ChatFormat format{hunch::Model(argv[1])};
  const hunch::PreparedChat prepared = format.prepare({.messages_json = argv[2], .tools_json = argv[3]});
  for (const hunch::Token token : prepared.request.prompt) std::printf("%d\n", token);
}
