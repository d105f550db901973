"""The calls for the copy-free hand-over, with this pair's files and names."""

import json
from collections.abc import Sequence
from pathlib import Path

from mobilediag.run_results import Link
from mobilediag.runtime.runs import Device
from mobilediag.target import ALL_BACKENDS


def _quoted(names: Sequence[str]) -> str:
    return ", ".join(json.dumps(name, ensure_ascii=False) for name in names)


def hand_over_code(
    paths: Sequence[str], inputs: Sequence[Sequence[str]], outputs: Sequence[str], links: Sequence[Link], device: Device
) -> tuple[str, str]:
    """In C++ and in Python. `inputs` are each model's, and `outputs` the second's."""
    first, second = (_quoted([Path(path).with_suffix(".mnn").name]) for path in paths)
    handed = list(dict.fromkeys(link.output.name for link in links))
    linked = {link.input.name: link for link in links}

    def operands(names: Sequence[str], model: int, convert: str) -> str:
        texts = []
        for name in names:
            link = linked.get(name) if model else None
            text = f"between[{handed.index(link.output.name)}]" if link else f"inputs[{_quoted([name])}]"
            texts.append(convert.format(text, link.input.layout) if link and link.mismatches else text)
        return ", ".join(texts)

    names = [(_quoted(inputs[0]), _quoted(handed)), (_quoted(inputs[1]), _quoted(outputs))]
    target = device.target
    config = device.config | {"backend": ALL_BACKENDS[target.backend].api}
    cpp = f"""\
using namespace MNN::Express;
MNN::ScheduleConfig config;
config.type = MNN_FORWARD_{config["backend"]};
config.numThread = {config["numThread"]};  // on a GPU, the flags of MNNGpuMode
MNN::BackendConfig modes;
modes.precision = MNN::BackendConfig::Precision_{target.precision.title()};
modes.memory = MNN::BackendConfig::Memory_{target.memory.title()};
config.backendConfig = &modes;
std::shared_ptr<Executor::RuntimeManager> runtime(Executor::RuntimeManager::createRuntimeManager(config));
std::shared_ptr<Module> first(Module::load({{{names[0][0]}}}, {{{names[0][1]}}}, {first}, runtime));
std::shared_ptr<Module> second(Module::load({{{names[1][0]}}}, {{{names[1][1]}}}, {second}, runtime));
// For each run, on one thread. `inputs` maps names to VARPs. Don't call readMap on `between`.
auto between = first->onForward({{{operands(inputs[0], 0, "")}}});
auto outputs = second->onForward({{{operands(inputs[1], 1, "_Convert({}, {})")}}});
"""
    python = f"""\
import MNN
runtime = MNN.nn.create_runtime_manager(({json.dumps(config)},))
first = MNN.nn.load_module_from_file({first}, [{names[0][0]}], [{names[0][1]}], runtime_manager=runtime)
second = MNN.nn.load_module_from_file({second}, [{names[1][0]}], [{names[1][1]}], runtime_manager=runtime)
# For each run. `inputs` maps names to MNN.expr variables. Don't call read() on `between`.
between = first.forward([{operands(inputs[0], 0, "")}])
outputs = second.forward([{operands(inputs[1], 1, "MNN.expr.convert({}, MNN.expr.{})")}])
"""
    return cpp, python
