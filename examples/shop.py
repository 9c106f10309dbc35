"""A FastAPI service with a slow tail, and clients that load it on loopback.

    profstubs run --source asgi examples/shop.py
    profstubs report --slowest 'GET /orders/{id}'

It has three faults for the report to find. It needs FastAPI and Uvicorn.
"""

import argparse
import asyncio
import http.client
import multiprocessing
import random
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import uvicorn
from fastapi import FastAPI

import profstubs as ps

app = FastAPI()
thumbnails = ThreadPoolExecutor(1, thread_name_prefix="thumbnails")


@ps.annotate
async def query(tenant):
    await asyncio.sleep(0.08 if tenant == "acme" else random.uniform(0.004, 0.008))


@ps.annotate
def resize():
    time.sleep(0.015)


@ps.annotate
def render(order):
    time.sleep(0.12 if order % 500 == 250 else 0)
    return {"order": order}


@app.get("/orders/{id}")
async def read_order(id: int, tenant: str, picture: bool):
    with ps.debug_info(tenant=tenant, order=id):
        await query(tenant)
        if picture:
            await asyncio.get_running_loop().run_in_executor(thumbnails, resize)
        return render(id)


def load(port, requests, clients=12):
    tenants = ["acme", *(f"shop{i}" for i in range(29))]

    def client(first):
        chance, connection = random.Random(first), http.client.HTTPConnection("127.0.0.1", port)
        for order in range(first, requests, clients):
            options = f"tenant={chance.choice(tenants)}&picture={chance.random() < 0.1}"
            connection.request("GET", f"/orders/{order}?{options}")
            connection.getresponse().read()

    with ThreadPoolExecutor(clients) as pool:
        list(pool.map(client, range(clients)))


async def serve(requests):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        port = listener.getsockname()[1]
        clients = multiprocessing.get_context("spawn").Process(target=load, args=(port, requests))
        clients.start()
        server = uvicorn.Server(uvicorn.Config(app, log_level="error"))
        serving = asyncio.create_task(server.serve([listener]))
        while clients.is_alive():
            await asyncio.sleep(0.05)
        server.should_exit = True
        await serving


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--requests", type=int, default=3000)
    asyncio.run(serve(parser.parse_args().requests))
