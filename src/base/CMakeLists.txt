hunch_module(base fmt::fmt Iconv::Iconv Threads::Threads)
