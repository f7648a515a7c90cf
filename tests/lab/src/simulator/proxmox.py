"""Serves fakepve, and answers each line of standard input with its value as a Python expression."""

import asyncio
import inspect
import json
import sys

from fakepve import FakePve


async def main():
    pve = FakePve(host="127.0.0.1")
    pve.apitokens["muster@pve!lab"] = sys.argv[1]
    await pve.start("cert.pem", "key.pem")
    while line := await asyncio.to_thread(sys.stdin.readline):
        value = eval(line, {"pve": pve})
        if inspect.isawaitable(value):
            value = await value
        print(json.dumps(value, default=str), flush=True)


asyncio.run(main())
