"""`python conda.py FOLDER SPEC...` installs programs that Debian 12 lacks, from conda-forge."""

import asyncio
import sys

import rattler


async def install(folder: str, specs: list[str]) -> None:
    machine = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], specs, virtual_packages=machine)
    await rattler.install(records, folder, show_progress=False)


asyncio.run(install(sys.argv[1], sys.argv[2:]))
