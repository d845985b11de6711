#include "hunch/chat.h"

#include "bindings.h"
#include "hunch/tokenizer.h"

namespace hunch::python {
namespace {

// How a reply's text spells the control tokens that it shows for the parser.
py::list shown_markers(const Model& model, const Request& request) {
  const Tokenizer tokenizer(model);
  py::list spellings;
  for (const Token token : request.shown_markers) spellings.append(lenient_str(tokenizer.piece(token)));
  return spellings;
}

}  // namespace

void bind_chat(py::module_& module) {
  py::enum_<OutputFormat::Kind>(module, "OutputKind")
      .value("text", OutputFormat::Kind::text)
      .value("json_object", OutputFormat::Kind::json_object)
      .value("json_schema", OutputFormat::Kind::json_schema)
      .value("gbnf", OutputFormat::Kind::gbnf)
      .value("regex", OutputFormat::Kind::regex);
  py::class_<OutputFormat>(module, "OutputFormat").def(py::init<OutputFormat::Kind, std::string>());

  py::enum_<ToolChoice::Kind>(module, "ToolChoiceKind")
      .value("automatic", ToolChoice::Kind::automatic)
      .value("none", ToolChoice::Kind::none)
      .value("required", ToolChoice::Kind::required)
      .value("named", ToolChoice::Kind::named);
  py::class_<ToolChoice>(module, "ToolChoice").def(py::init<ToolChoice::Kind, std::string>());

  py::class_<Chat>(module, "Chat")
      .def(py::init())
      .def_readwrite("messages_json", &Chat::messages_json)
      .def_readwrite("tools_json", &Chat::tools_json)
      .def_readwrite("template_kwargs_json", &Chat::template_kwargs_json)
      .def_readwrite("tool_choice", &Chat::tool_choice)
      .def_readwrite("parallel_tool_calls", &Chat::parallel_tool_calls)
      .def_readwrite("output", &Chat::output)
      .def_readwrite("reasoning_budget", &Chat::reasoning_budget);
  py::class_<PreparedChat>(module, "PreparedChat").def_readonly("request", &PreparedChat::request);

  module.def(
      "render_chat", [](const Model& model, const Chat& chat) { return ChatFormat(model).render(chat); }, WithoutGil());
  module.def(
      "prepare_chat", [](const Model& model, const Chat& chat) { return ChatFormat(model).prepare(chat); },
      WithoutGil());
  // A raw prompt's reply has no parser.
  module.def(
      "prepare_raw",
      [](const Model& model, const std::vector<Token>& prompt, const OutputFormat& format) {
        return PreparedChat{{.prompt = prompt, .constraint = constrain(model, format)}};
      },
      WithoutGil());
  module.def("shown_markers", shown_markers);
}

}  // namespace hunch::python
