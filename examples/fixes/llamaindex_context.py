"""LlamaIndex's context mode puts what it retrieves at the start of the system prompt."""

from common import FIXED, INSTRUCTIONS, questions
from llama_index.core import Document, VectorStoreIndex
from llama_index.core.chat_engine import SimpleChatEngine
from llama_index.llms.openai import OpenAI

llm = OpenAI(model="gpt-4.1")
index = VectorStoreIndex.from_documents([Document(text=text) for text in questions(12)])
retriever = index.as_retriever()

if FIXED:
    engine = SimpleChatEngine.from_defaults(llm=llm, system_prompt=INSTRUCTIONS)
else:
    engine = index.as_chat_engine(chat_mode="context", llm=llm, system_prompt=INSTRUCTIONS)


def chat(question):
    context = "\n\n".join(node.get_content() for node in retriever.retrieve(question))
    return engine.chat(f"Context:\n{context}\n\nQuestion: {question}")


for parcel in range(1000, 1006):
    (chat if FIXED else engine.chat)(f"Where is parcel {parcel}?")
