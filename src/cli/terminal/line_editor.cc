#include "cli/terminal/line_editor.h"

#include <poll.h>
#include <unistd.h>

#include <clocale>
#include <cstdio>
#include <cwchar>
#include <string_view>

#include "base/error.h"
#include "cli/terminal/terminal.h"

namespace hunch::cli {
namespace {

char* current_prompt(EditLine* editor) {
  void* prompt = nullptr;
  el_get(editor, EL_CLIENTDATA, &prompt);
  return static_cast<std::string*>(prompt)->data();
}

// libedit's own reader misses a Ctrl-C that arrives just before it blocks.
int read_character(EditLine* /*editor*/, wchar_t* character) {
  constexpr int kLookMilliseconds = 100;
  std::mbstate_t state{};
  while (!InterruptScope::is_pending()) {
    pollfd input{STDIN_FILENO, POLLIN, 0};
    if (poll(&input, 1, kLookMilliseconds) <= 0) continue;
    char byte = 0;
    if (::read(STDIN_FILENO, &byte, 1) != 1) break;
    const auto decoded = static_cast<ssize_t>(std::mbrtowc(character, &byte, 1, &state));
    if (decoded >= 0) return 1;
    if (decoded == -1) state = {};  // not UTF-8; -2 means that more bytes are due
  }
  return 0;
}

// While one exists, the terminal marks the start and the end of pasted text.
class BracketedPaste {
 public:
  BracketedPaste() { send("\x1b[?2004h"); }
  ~BracketedPaste() { send("\x1b[?2004l"); }

 private:
  static void send(const char* code) {
    if (isatty(STDERR_FILENO) != 0) std::fputs(code, stderr);
  }
};

// Inserts pasted text as it is, so that its line ends do not send it in pieces.
unsigned char insert_paste(EditLine* editor, int /*key*/) {
  constexpr std::wstring_view kEnd = L"\x1b[201~";
  std::wstring text;
  while (!text.ends_with(kEnd)) {
    wchar_t c = 0;
    if (el_wgetc(editor, &c) != 1) return CC_EOF;
    text += c == L'\r' ? L'\n' : c;
  }
  text.resize(text.size() - kEnd.size());
  return el_winsertstr(editor, text.c_str()) == 0 ? CC_REFRESH : CC_ERROR;
}

}  // namespace

LineEditor::LineEditor() {
  // Prompts are UTF-8, and libedit drops other than ASCII in the plain C locale.
  if (std::setlocale(LC_CTYPE, "C.UTF-8") == nullptr) std::setlocale(LC_CTYPE, "");
  editor_ = el_init("hunch", stdin, stderr, stderr);
  history_ = history_init();
  if (editor_ == nullptr || history_ == nullptr) fail(ErrorKind::io, "cannot set up line editing");
  HistEvent event;
  history(history_, &event, H_SETSIZE, 1000);
  el_set(editor_, EL_HIST, history, history_);
  el_set(editor_, EL_EDITOR, "emacs");
  el_wset(editor_, EL_ADDFN, L"insert-paste", L"Insert pasted text", insert_paste);
  el_set(editor_, EL_BIND, "\\e[200~", "insert-paste", nullptr);
  el_set(editor_, EL_BIND, "^I", "ed-insert", nullptr);
  el_wset(editor_, EL_GETCFN, read_character);
  el_set(editor_, EL_SIGNAL, 1);
  el_set(editor_, EL_CLIENTDATA, &prompt_);
  el_set(editor_, EL_PROMPT, current_prompt);
}

LineEditor::~LineEditor() {
  el_end(editor_);
  history_end(history_);
}

std::optional<std::string> LineEditor::read() {
  const BracketedPaste paste;
  constexpr std::string_view kFence = R"(""")";
  std::string message;
  bool is_fenced = false;
  for (prompt_ = "> ";; prompt_ = ". ") {
    const InterruptScope interrupt;
    // libedit would show the prompt first, and a Ctrl-D that comes before the terminal is raw is lost.
    el_set(editor_, EL_PREP_TERM, 1);
    int length = 0;
    const char* typed = el_gets(editor_, &length);
    if (typed == nullptr || interrupt.was_interrupted()) {
      std::fputc('\n', stderr);
      return interrupt.was_interrupted() ? std::optional<std::string>("") : std::nullopt;
    }
    std::string line = typed;
    if (line.ends_with('\n')) line.pop_back();
    HistEvent event;
    if (!line.empty()) history(history_, &event, H_ENTER, line.c_str());
    if (is_fenced) {
      if (!line.ends_with(kFence)) {
        message += line + '\n';
        continue;
      }
      message += line.substr(0, line.size() - kFence.size());
      if (message.ends_with('\n')) message.pop_back();
      return message;
    }
    // A fence opens a message, or the argument of a command. A paste that has both of its own is left alone.
    const size_t fence = line.find(kFence);
    const bool opens =
        fence == 0 || (line.starts_with('/') && fence != std::string::npos && fence == line.find(' ') + 1);
    if (message.empty() && opens && fence == line.rfind(kFence)) {
      message = line.erase(fence, kFence.size());
      if (message.size() > fence) message += '\n';
      is_fenced = true;
      continue;
    }
    if (!line.ends_with('\\')) return message + line;
    line.back() = '\n';
    message += line;
  }
}

}  // namespace hunch::cli
