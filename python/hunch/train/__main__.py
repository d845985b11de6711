import importlib.util
import logging
import signal
import sys
import threading

from hunch import Error, ErrorKind
from hunch.train.flags import parse

# Those of the `hunch` program.
EXIT_CODES: dict[ErrorKind, int] = {
    "invalid_argument": 2,
    "not_found": 3,
    "bad_file": 4,
    "unsupported": 5,
    "io": 6,
    "network": 7,
    "context_overflow": 8,
}
INTERRUPTED = 130


def run(arguments: list[str]) -> int:
    job = parse(arguments)
    if missing := [name for name in ("torch", "gguf", "matplotlib") if importlib.util.find_spec(name) is None]:
        remedy = "To install hunch[train], run pip install '.[train]' in hunch's source folder."
        raise Error("unsupported", f"training needs {', '.join(missing)}. {remedy}")

    from hunch.train.ranks import Ranks
    from hunch.train.session import prepare

    with Ranks.join(job.device) as ranks:
        logging.basicConfig(format="%(message)s")
        logging.getLogger("hunch").setLevel(logging.INFO if ranks.is_first else logging.ERROR)
        training = prepare(job, ranks)
        stop = threading.Event()

        def stop_after_this_step(number: int, _frame: object) -> None:
            stop.set()
            signal.signal(number, signal.SIG_DFL)

        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, stop_after_this_step)
        return 0 if training.run(stop.is_set) else INTERRUPTED


def main(arguments: list[str]) -> int:
    try:
        return run(arguments)
    except KeyboardInterrupt:
        return INTERRUPTED
    except (Error, OSError) as error:
        message = "".join(each if each.isprintable() else "?" for each in str(error))
        print(f"hunch train: {message}", file=sys.stderr)
        return EXIT_CODES[error.kind if isinstance(error, Error) else "io"]


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
