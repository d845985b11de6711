"""Answers a question about hunch from its docs, with LangChain and one server.

pip install langchain-openai langchain-text-splitters numpy
hunch serve -m HuggingFaceTB/SmolLM3-3B --reasoning off \\
    --embedding-model sentence-transformers/all-MiniLM-L6-v2 --rerank-model cross-encoder/ms-marco-MiniLM-L6-v2
python examples/rag.py "How do I give each user of the server a key?"
"""

import argparse
from pathlib import Path

import requests
from langchain_core.documents import Document
from langchain_core.vectorstores import InMemoryVectorStore
from langchain_openai import ChatOpenAI, OpenAIEmbeddings
from langchain_text_splitters import RecursiveCharacterTextSplitter
from pydantic import SecretStr

parser = argparse.ArgumentParser(description="Answer a question from a folder of Markdown files.")
parser.add_argument("question")
parser.add_argument("--url", default="http://127.0.0.1:8080/v1")
parser.add_argument("--docs", type=Path, default=Path(__file__).parents[1] / "docs")
args = parser.parse_args()
key = SecretStr("none")

# Index. Nearly all chunks of this size fit the 256 tokens that the embedder takes. The server cuts the others only
# because the request asks for that.
pages = [Document(page.read_text("utf-8"), metadata={"page": page.name}) for page in sorted(args.docs.glob("*.md"))]
chunks = RecursiveCharacterTextSplitter(chunk_size=600, chunk_overlap=60).split_documents(pages)
embedder = OpenAIEmbeddings(
    base_url=args.url,
    api_key=key,
    model="default",
    check_embedding_ctx_length=False,  # otherwise LangChain sends the token ids of OpenAI's vocabulary
    model_kwargs={"extra_body": {"truncate": True}},
)
index = InMemoryVectorStore.from_documents(chunks, embedder)

# Retrieve many, and keep the few that the reranker finds best.
found = index.similarity_search(args.question, k=20)
body = {"query": args.question, "documents": [chunk.page_content for chunk in found], "top_n": 3, "truncate": True}
response = requests.post(f"{args.url}/rerank", json=body, timeout=600)
response.raise_for_status()
best = [found[result["index"]] for result in response.json()["results"]]

# Answer.
excerpts = "\n\n".join(chunk.page_content for chunk in best)
chat = ChatOpenAI(base_url=args.url, api_key=key, model="default", temperature=0, max_completion_tokens=200)
reply = chat.invoke(f"{excerpts}\n\nAnswer briefly, from these excerpts of hunch's manual: {args.question}")
print(reply.content)
print("Sources:", *dict.fromkeys(chunk.metadata["page"] for chunk in best))
