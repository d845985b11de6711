#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

// All text is UTF-8.
namespace hunch::os {

// The first call in `main`. Sets up the standard streams, and returns the arguments after the program's name.
std::vector<std::string> start_program(int argc, char** argv);

std::optional<std::string> variable(const char* name);
// Nothing unsets it. Call it before any thread starts.
void set_variable(const char* name, const std::optional<std::string>& value);
// From the user's account, and not from the environment. "." if it has none.
std::filesystem::path account_home();
std::string host_name();

// Runs a program that is found through PATH, and waits. 0 if it succeeded. -1, with errno, if it could not run.
int run_program(std::vector<std::string> words);
// The same, but this process ends as that one does. Returns only if it could not run.
void become_program(std::vector<std::string> words);

// The library stays loaded. Throws ErrorKind::io with the system's reason alone.
void* load_library(const std::filesystem::path& file);
void* find_symbol(void* library, const std::string& name);
// Of the shared library that holds this code, such as Python's extension. Empty if the program itself holds it.
std::filesystem::path own_library();

// Has the calling thread compute with all digits of a long double. Windows starts a thread with those of a double.
void use_full_long_double();

}  // namespace hunch::os
