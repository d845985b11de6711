// Runs a model's image encoder on one tile: encode_tile MODEL.gguf WIDTH HEIGHT [MMPROJ.gguf] < RGB > floats

#include <iostream>
#include <iterator>

#include "hunch/hub.h"
#include "runtime/backend_choice.h"
#include "runtime/model_parts.h"

int main(int argc, char** argv) try {
  using namespace hunch;
  if (argc != 4 && argc != 5) return 2;
  Modelfile modelfile;
  if (argc == 5) modelfile.projector = argv[4];
  const Model model(argv[1], {.offline = true}, {}, modelfile);
  const std::optional<Vision>& vision = model.parts().vision;
  if (!vision) throw std::runtime_error(model.why_no_images());

  ImageTile tile;
  tile.width = std::stoi(argv[2]);
  tile.height = std::stoi(argv[3]);
  tile.rgb.assign(std::istreambuf_iterator<char>(std::cin), {});
  vision->check(tile);
  const std::unique_ptr<Backend> backend = BackendChoice(EngineOptions{}).open();
  const std::unique_ptr<ImageEncoder> encoder = vision->load(*backend);
  const std::unique_ptr<ImageEncoding> encoding = encoder->start(tile);
  std::optional<Rows> rows;
  while (!rows) rows = encoding->advance();
  std::cout.write(reinterpret_cast<const char*>(rows->data.data()), std::ssize(std::as_bytes(std::span(rows->data))));
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
