"""A server made with the mcp package, with the tools, resources and prompts that the suite calls for."""

import asyncio

from mcp import types
from mcp.server.fastmcp import Context, FastMCP
from mcp.server.fastmcp.prompts.base import UserMessage

server = FastMCP("conformance", log_level="ERROR")
low_level = server._mcp_server
IMAGE = types.ImageContent(type="image", data="iVBORw0KGgo=", mimeType="image/png")
AUDIO = types.AudioContent(type="audio", data="UklGRg==", mimeType="audio/wav")
OPTIONS = ["option1", "option2", "option3"]
TITLED = [{"const": each, "title": each.title()} for each in OPTIONS]
FORMS = {
    "test_elicitation_sep1034_defaults": {
        "name": {"type": "string", "default": "John Doe"},
        "age": {"type": "integer", "default": 30},
        "score": {"type": "number", "default": 95.5},
        "status": {"type": "string", "enum": ["active", "inactive", "pending"], "default": "active"},
        "verified": {"type": "boolean", "default": True},
    },
    "test_elicitation_sep1330_enums": {
        "untitledSingle": {"type": "string", "enum": OPTIONS},
        "titledSingle": {"type": "string", "oneOf": TITLED},
        "legacyEnum": {"type": "string", "enum": OPTIONS, "enumNames": ["One", "Two", "Three"]},
        "untitledMulti": {"type": "array", "items": {"type": "string", "enum": OPTIONS}},
        "titledMulti": {"type": "array", "items": {"anyOf": TITLED}},
    },
}


def embedded(uri="test://embedded-resource"):
    contents = types.TextResourceContents(uri=uri, mimeType="text/plain", text="Embedded.")
    return types.EmbeddedResource(type="resource", resource=contents)


def giving(value):
    return lambda: value


def asking(properties):
    async def ask(context: Context, message: str = "Fill this in."):
        return str(await context.session.elicit(message, {"type": "object", "properties": properties}))

    return ask


async def test_tool_with_logging(context: Context):
    for step in ("started", "working", "done"):
        await context.info(step)
        await asyncio.sleep(0.05)
    return "Logged."


async def test_tool_with_progress(context: Context):
    for done in (0, 50, 100):
        await context.report_progress(done, 100)
        await asyncio.sleep(0.05)
    return "Reported."


async def test_sampling(prompt: str, context: Context):
    message = types.SamplingMessage(role="user", content=types.TextContent(type="text", text=prompt))
    return str(await context.session.create_message([message], max_tokens=100))


def test_error_handling():
    raise RuntimeError("It always fails.")


TOOLS = {
    "test_simple_text": giving("Text."),
    "test_image_content": giving(IMAGE),
    "test_audio_content": giving(AUDIO),
    "test_embedded_resource": giving(embedded()),
    "test_multiple_content_types": giving(["Text.", IMAGE, embedded()]),
    "test_elicitation": asking({"username": {"type": "string"}, "email": {"type": "string"}}),
    "test_reconnection": giving("Done."),
    "json_schema_2020_12_tool": giving("Done."),
    **{name: asking(form) for name, form in FORMS.items()},
    **{
        each.__name__: each
        for each in (test_tool_with_logging, test_tool_with_progress, test_sampling, test_error_handling)
    },
}
for name, function in TOOLS.items():
    server.add_tool(function, name, description=name)
server._tool_manager.get_tool("json_schema_2020_12_tool").parameters = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "type": "object",
    "$defs": {"address": {"type": "object"}},
    "properties": {"address": {"$ref": "#/$defs/address"}},
    "additionalProperties": False,
}

server.resource("test://static-text", name="text", description="Text")(giving("Text."))
server.resource("test://static-binary", name="binary", description="Bytes", mime_type="image/png")(
    giving(b"PNG")
)
server.resource("test://template/{id}/data", name="data")(lambda id: f"Data for {id}")

PROMPTS = {
    "test_simple_prompt": giving("A prompt."),
    "test_prompt_with_arguments": lambda arg1, arg2: f"{arg1} and {arg2}",
    "test_prompt_with_embedded_resource": lambda resourceUri: UserMessage(embedded(resourceUri)),
    "test_prompt_with_image": giving(UserMessage(IMAGE)),
}
for name, function in PROMPTS.items():
    server.prompt(name, description=name)(function)


@server.completion()
@low_level.set_logging_level()
@low_level.subscribe_resource()
@low_level.unsubscribe_resource()
async def accept(*_):
    return None


if __name__ == "__main__":
    server.run()
