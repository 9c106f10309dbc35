"""Programs that know nothing of profstubs. Usage: python programs.py NAME

Each prints its id, and at its end its CPU time.
"""

import glob
import os
import sys
import time


def _library_sources(count: int) -> list[str]:
    files = sorted(glob.glob(os.path.join(os.path.dirname(os.__file__), "*.py")))
    texts = []
    for file in files[:count]:
        with open(file, encoding="utf-8") as opened:
            texts.append(opened.read())
    return texts


def ast_round_trip():
    import ast

    texts = _library_sources(150)
    return lambda: [len(ast.unparse(ast.parse(text))) for text in texts]


def difflib_ratios():
    import difflib

    lines = "".join(_library_sources(6)).splitlines()[:1000]
    return lambda: [difflib.get_close_matches(line, lines) for line in lines[::3]]


def fibonacci():
    def fib(n):
        return n if n < 2 else fib(n - 1) + fib(n - 2)

    return lambda: fib(36)


def pygments_html():
    from pygments import formatters, highlight, lexers

    texts = _library_sources(45)
    return lambda: [highlight(t, lexers.PythonLexer(), formatters.HtmlFormatter()) for t in texts]


def rich_markdown():
    import io
    from pydoc_data.topics import topics

    from rich.console import Console
    from rich.markdown import Markdown

    console = Console(file=io.StringIO(), width=100)
    return lambda: [console.print(Markdown(text)) for text in [*topics.values()] * 2]


def asyncio_queues():
    import asyncio

    async def produce(queue):
        for item in range(15_000):
            await queue.put(item)

    async def consume(queue):
        for _ in range(15_000):
            await queue.get()

    async def main():
        queues = [asyncio.Queue(2) for _ in range(50)]
        await asyncio.gather(*map(produce, queues), *map(consume, queues))

    return lambda: asyncio.run(main())


def _gpt(**sizes):
    import torch
    from transformers import GPT2Config, GPT2LMHeadModel, logging

    logging.set_verbosity_error()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    return torch, GPT2LMHeadModel(GPT2Config(**sizes))


_TINY = {"vocab_size": 8192, "n_positions": 256, "n_embd": 256, "n_layer": 4, "n_head": 4}


def tiny_model_training():
    torch, model = _gpt(**_TINY)
    optimizer, tokens = torch.optim.AdamW(model.parameters()), torch.randint(8192, (4, 32))

    def train():
        for _ in range(25):
            model(tokens, labels=tokens).loss.backward()
            optimizer.step()
            optimizer.zero_grad()

    return train


def tiny_model_generation():
    torch, model = _gpt(**_TINY)
    prompt = torch.randint(8192, (1, 8))
    options = {"do_sample": True, "top_p": 0.9, "min_new_tokens": 200, "max_new_tokens": 200}
    return lambda: [model.eval().generate(prompt, **options) for _ in range(3)]


def distilgpt2_generation():
    torch, model = _gpt(n_layer=6)  # Its shape, with random weights.
    options = {"do_sample": True, "top_p": 0.9, "min_new_tokens": 100, "max_new_tokens": 100}
    return lambda: model.eval().generate(torch.randint(8192, (1, 8)), **options)


def fastapi_service():
    import uvicorn
    from fastapi import Depends, FastAPI
    from pydantic import BaseModel

    class Item(BaseModel):
        id: int
        name: str
        tags: list[str]

    async def paging(limit: int = 10):
        return limit

    app = FastAPI()

    @app.get("/items/{id}")
    async def read(id: int, limit: int = Depends(paging)) -> Item:
        return Item(id=id, name="item", tags=["a", "b"][:limit])

    return lambda: uvicorn.run(app, port=int(sys.argv[2]), log_level="error")


if __name__ == "__main__":
    work = globals()[sys.argv[1]]()
    work()
    print(os.getpid(), time.process_time())
