"""An Inspect task in the folder given, whose answer is in a file that its Dockerfile makes."""

import os
import sys

from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import includes
from inspect_ai.solver import generate, use_tools
from inspect_ai.tool import bash

MODEL = "mockllm/model"


def reply(messages, *_):
    if messages[-1].role == "tool":
        output = ModelOutput.from_content(MODEL, messages[-1].text)
    else:
        output = ModelOutput.for_tool_call(MODEL, "bash", {"command": "cat /task/reversed note"})
    # Without a count, Inspect downloads a tokenizer.
    output.usage = ModelUsage()
    return output


os.chdir(sys.argv[1])
task = Task(
    dataset=[Sample(input="Read the files.", target="davit\nsample", files={"note": "sample"})],
    solver=[use_tools(bash()), generate()],
    scorer=includes(),
    sandbox=("e2b", "Dockerfile"),
)
[log] = eval(task, model=get_model(MODEL, custom_outputs=reply), display="none")
if log.error:
    sys.exit(log.error.traceback)
print(log.status, log.results.scores[0].metrics["accuracy"].value)
