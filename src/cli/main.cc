#include <csignal>
#include <cstdlib>

#include "cli/environment.h"
#include "cli/exit_codes.h"
#include "cli/flags/program.h"
#include "cli/terminal/terminal.h"
#include "hunch/ggml_choice.h"

int main(int argc, char** argv) {
  using namespace hunch;
  std::signal(SIGXFSZ, SIG_IGN);             // a file size limit then fails the write, with a message
  setenv("GRPC_DNS_RESOLVER", "native", 0);  // gRPC's own does not know names such as box.local
  try {
    if (const auto prefix = cli::variable("GGML_ROOT")) prefer_ggml_in(*prefix);
    return cli::parse_and_execute(std::span(argv + 1, argv + argc));
  } catch (const Error& error) {
    cli::print_error(error.what());
    return cli::exit_code(error.kind());
  } catch (const std::bad_alloc&) {
    cli::print_error("out of memory");
    return cli::exit_code(ErrorKind::io);
  } catch (const std::exception& error) {
    cli::print_error(error.what());
    return cli::kFailureExit;
  }
}
