#include "base/os/line_reader.h"

#include <histedit.h>
#include <poll.h>
#include <unistd.h>

#include <clocale>
#include <cstdio>
#include <cwchar>
#include <string_view>

#include "base/error.h"
#include "base/os/signals.h"

namespace hunch::os {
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

struct LineReader::State {
  EditLine* editor = nullptr;
  History* lines = nullptr;
  std::string prompt;
};

LineReader::LineReader() : state_(std::make_unique<State>()) {
  auto& [editor, lines, prompt] = *state_;
  // Prompts are UTF-8, and libedit drops other than ASCII in the plain C locale.
  if (std::setlocale(LC_CTYPE, "C.UTF-8") == nullptr) std::setlocale(LC_CTYPE, "");
  editor = el_init("hunch", stdin, stderr, stderr);
  lines = history_init();
  if (editor == nullptr || lines == nullptr) fail(ErrorKind::io, "cannot set up line editing");
  HistEvent event;
  history(lines, &event, H_SETSIZE, 1000);
  el_set(editor, EL_HIST, history, lines);
  el_set(editor, EL_EDITOR, "emacs");
  el_wset(editor, EL_ADDFN, L"insert-paste", L"Insert pasted text", insert_paste);
  el_set(editor, EL_BIND, "\\e[200~", "insert-paste", nullptr);
  el_set(editor, EL_BIND, "^I", "ed-insert", nullptr);
  el_wset(editor, EL_GETCFN, read_character);
  el_set(editor, EL_SIGNAL, 1);
  el_set(editor, EL_CLIENTDATA, &prompt);
  el_set(editor, EL_PROMPT, current_prompt);
}

LineReader::~LineReader() {
  el_end(state_->editor);
  history_end(state_->lines);
}

std::optional<std::string> LineReader::read(const std::string& prompt) {
  const BracketedPaste paste;
  state_->prompt = prompt;
  // libedit would show the prompt first, and a Ctrl-D that comes before the terminal is raw is lost.
  el_set(state_->editor, EL_PREP_TERM, 1);
  int length = 0;
  const char* typed = el_gets(state_->editor, &length);
  if (typed == nullptr || InterruptScope::is_pending()) return std::nullopt;
  std::string line = typed;
  if (line.ends_with('\n')) line.pop_back();
  HistEvent event;
  if (!line.empty()) history(state_->lines, &event, H_ENTER, line.c_str());
  return line;
}

}  // namespace hunch::os
