#include <exception>

#include "base/os/process.h"
#include "cli/environment.h"
#include "cli/exit_codes.h"
#include "cli/flags/program.h"
#include "cli/terminal/terminal.h"
#include "hunch/ggml_choice.h"

int main(int argc, char** argv) {
  using namespace hunch;
  try {
    const std::vector<std::string> arguments = os::start_program(argc, argv);
    // gRPC's own resolver does not know names such as box.local.
    if (!os::variable("GRPC_DNS_RESOLVER")) os::set_variable("GRPC_DNS_RESOLVER", "native");
    if (const auto prefix = cli::variable("GGML_ROOT")) prefer_ggml_in(*prefix);
    return cli::parse_and_execute(arguments);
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
