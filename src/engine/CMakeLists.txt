hunch_module(engine hunch_speculate hunch_pipelining OpenSSL::Crypto)
