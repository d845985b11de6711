hunch_module(api hunch_engine hunch_backends hunch_text hunch_hub hunch_teach)
# xxHash is used in its header-only form, so that programs that link the library need not.
target_include_directories(hunch_api PRIVATE ${xxhash_INCLUDE_DIRS})
set_target_properties(hunch_api PROPERTIES EXPORT_NAME hunch)
add_library(hunch::hunch ALIAS hunch_api)
