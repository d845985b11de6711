# Writes the C++ source that defines embedded_files(): cmake -DFOLDER=... -DOUTPUT=... -P embed.cmake
file(GLOB names RELATIVE ${FOLDER} ${FOLDER}/*.*)
set(rows "")
foreach(name ${names})
  file(READ ${FOLDER}/${name} hex HEX)
  string(REGEX REPLACE "(..)" "\\\\x\\1" escaped "${hex}")
  string(APPEND rows "      {\"${name}\", \"${escaped}\"sv},\n")
endforeach()

file(WRITE ${OUTPUT} "#include \"server/page/embedded.h\"

std::span<const hunch::server::EmbeddedFile> hunch::server::embedded_files() {
  using namespace std::string_view_literals;
  static constexpr EmbeddedFile files[] = {
${rows}  };
  return files;
}
")
