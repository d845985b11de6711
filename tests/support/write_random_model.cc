// Writes a small model for the command line's tests: write_random_model FILE

#include "support/random_model.h"

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  hunch::test::RandomModel{.context = 1 << 20}.write(argv[1]);
}
