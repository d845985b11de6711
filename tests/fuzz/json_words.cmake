# Writes words/json_words.inc, the keys and values that json_mutator.h tries: every word that the readers have in quotes.
file(GLOB readers ${HUNCH_ROOT}/src/server/*.cc ${HUNCH_ROOT}/src/server/protocols/*.cc
  ${HUNCH_ROOT}/src/hub/library/*.cc ${HUNCH_ROOT}/src/base/media_parts.h)
foreach(reader ${readers})
  file(READ ${reader} source)
  string(REGEX MATCHALL "\"[a-z][a-z0-9_]+\"" found "${source}")
  list(APPEND words ${found})
endforeach()
list(REMOVE_DUPLICATES words)
list(JOIN words ",\n" words)
file(CONFIGURE OUTPUT words/json_words.inc CONTENT "${words}\n")
