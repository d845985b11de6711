hunch_module(api hunch_engine hunch_models hunch_backends hunch_text hunch_hub hunch_teach hunch_ring)
set_target_properties(hunch_api PROPERTIES EXPORT_NAME hunch)
add_library(hunch::hunch ALIAS hunch_api)
