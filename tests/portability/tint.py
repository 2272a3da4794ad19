"""Reads limits and WGSL shaders as JSON. Fails unless Dawn's null backend builds their pipelines."""

import json
import os
import re
import sys

if __name__ == "__main__":
    os.environ["WGPU_BACKEND_TYPE"] = "Null"
    import wgpudawn
    from wgpudawn.backends.dawn.extras import set_instance_extras

    limits, sources = json.load(sys.stdin)
    set_instance_extras(enable_toggles=["allow_unsafe_apis"])
    features = ["shader-f16", "subgroups", "chromium-experimental-subgroup-matrix"]
    device = wgpudawn.gpu.request_adapter_sync().request_device_sync(
        required_features=features, required_limits=limits
    )
    for source in sources:
        module = device.create_shader_module(code=source)
        # The null backend offers no shape of matrix, so it would refuse the pipeline.
        if "subgroup_matrix" in source:
            continue
        entries = re.findall(r"@(compute|vertex|fragment)\b.*?fn (\w+)", source, re.DOTALL)
        stages = {stage: {"module": module, "entry_point": name} for stage, name in entries}
        if "fragment" in stages:
            stages["fragment"]["targets"] = [{"format": "bgra8unorm"}]
            device.create_render_pipeline(layout="auto", **stages)
        else:
            device.create_compute_pipeline(layout="auto", compute=stages["compute"])
