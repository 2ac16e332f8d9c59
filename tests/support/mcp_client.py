"""Call tools with the official MCP client: mcp_client.py SERVER CALLS_AS_JSON initialize|discover."""

import asyncio
import json
import os
import sys

from mcp import ClientSession, StdioServerParameters
from mcp.client.stdio import stdio_client


async def main(server, calls, opening):
    parameters = StdioServerParameters(command=server, env=dict(os.environ))
    async with stdio_client(parameters) as pipes, ClientSession(*pipes) as session:
        await getattr(session, opening)()
        names = [tool.name for tool in (await session.list_tools()).tools]
        results = [(await session.call_tool(*call)).model_dump(by_alias=True) for call in calls]
        revision = session.protocol_version
    results = [[result["content"][0]["text"], result["isError"]] for result in results]
    print(json.dumps({"revision": revision, "tools": names, "results": results}))


asyncio.run(main(sys.argv[1], json.loads(sys.argv[2]), sys.argv[3]))
