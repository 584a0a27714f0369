"""An MCP server built with the SDK. Its arguments are the length of its instructions and the number of extra tools."""

import json
import os
import sys
from pathlib import Path
from typing import Annotated, Literal

from mcp.server.mcpserver import Context, Elicit, ElicitationResult, MCPServer, Resolve
from pydantic import BaseModel, Field


class Booking(BaseModel):
    guest: str = Field(title="Guest", description="The name on the booking")
    nights: int = Field(title="Nights", ge=1, le=14)
    room: Literal["single", "double"] = Field("single", title="Room")
    breakfast: bool = Field(False, title="Breakfast")


instruction_chars, extra_tool_count = map(int, sys.argv[1:3])
server = MCPServer("hotel", instructions="Quote prices in euros.".ljust(instruction_chars, "."))


@server.tool()
def describe_process() -> str:
    return json.dumps({"cwd": str(Path.cwd()), "args": sys.argv[3:], "env": dict(os.environ)})


def ask_for_booking() -> Elicit[Booking]:
    return Elicit("Who is staying?", Booking)


@server.tool()
def book_room(booking: Annotated[ElicitationResult[Booking], Resolve(ask_for_booking)]) -> str:
    return booking.data.model_dump_json() if booking.action == "accept" else booking.action


@server.tool()
async def book_room_inline(context: Context) -> str:
    return book_room(await context.elicit("Who is staying?", Booking))


for index in range(extra_tool_count):
    server.add_tool(lambda city: city, f"list_hotels_{index}", description="List the hotels of a city. " * 4)

if port := os.environ.get("HTTP_PORT"):
    server.run("streamable-http", host="127.0.0.1", port=int(port), stateless_http="STATELESS" in os.environ)
else:
    server.run()
