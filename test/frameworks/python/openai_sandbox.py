"""An OpenAI Agents run with the E2B sandbox's default options, which ask for autoPause."""

import asyncio
import json
import sys

from agents import RunConfig, Runner
from agents.extensions.sandbox.e2b import E2BSandboxClient, E2BSandboxClientOptions
from agents.sandbox import SandboxAgent, SandboxRunConfig
from agents.sandbox.capabilities import Shell
from agents.testing import ScriptedModel, assistant_message, function_call


async def main():
    command = function_call("exec_command", {"cmd": "python -c 'print(6 * 7)' | tee answer"}, call_id="1")
    model = ScriptedModel([[command], [assistant_message("done")]])
    client = E2BSandboxClient()
    options = E2BSandboxClientOptions("e2b", template=sys.argv[1], pause_on_exit=True)
    first = await client.create(options=options)
    first_id = first.state.sandbox_id
    async with first:
        agent = SandboxAgent(name="tester", model=model, capabilities=[Shell()])
        config = RunConfig(sandbox=SandboxRunConfig(session=first), tracing_disabled=True)
        result = await Runner.run(agent, "Multiply.", run_config=config)
    async with await client.resume(first.state) as second:
        resumed = await second.exec("cat answer")
    [output] = [item.output for item in result.new_items if item.type == "tool_call_output_item"]
    same = second.state.sandbox_id == first_id
    print(json.dumps({"toolOutput": output, "resumed": resumed.stdout.decode(), "isSameSandbox": same}))


asyncio.run(main())
