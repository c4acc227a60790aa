"""A smolagents CodeAgent whose second step needs the state of its first."""

from smolagents import ChatMessage, CodeAgent, Model

STEPS = ["import socket\nx = 6 * 7", "final_answer(f'{x} on {socket.gethostname()}')"]


class Scripted(Model):
    def generate(self, messages, **options):
        return ChatMessage(role="assistant", content=f"<code>{STEPS.pop(0)}</code>")


# It runs `!pip install` for what its tools import, which the image has.
sandbox = {"envs": {"PIP_NO_INDEX": "1"}}
with CodeAgent([], Scripted(), executor_type="e2b", executor_kwargs=sandbox, verbosity_level=-1) as agent:
    print(agent.run("Multiply."))
