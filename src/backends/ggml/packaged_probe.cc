// The program that starts the Vulkan drivers before hunch does, so that a broken one ends or holds up only this
// process. Its argument is bundled.so (packaged_module.cc). It writes a byte to descriptor 3 if it survives.

#include <dlfcn.h>
#include <sys/resource.h>
#include <unistd.h>

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  const rlimit no_core{};
  setrlimit(RLIMIT_CORE, &no_core);
  dlopen("libvulkan.so.1", RTLD_NOW);  // the system's loader, as hunch takes it
  void* ggml = dlopen(argv[1], RTLD_NOW);
  try {
    if (void* count = ggml != nullptr ? dlsym(ggml, "ggml_backend_dev_count") : nullptr)
      reinterpret_cast<size_t (*)()>(count)();
  } catch (...) {  // hunch will meet it too, and can report it.
  }
  _exit(write(3, "", 1) == 1 ? 0 : 1);
}
