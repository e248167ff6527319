import pytest

from tests.workers.running import devices

_SETTINGS = """\
khronos_validation.debug_action = VK_DBG_LAYER_ACTION_LOG_MSG,VK_DBG_LAYER_ACTION_BREAK
khronos_validation.report_flags = error,warn,perf
khronos_validation.enables = VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT
"""


@pytest.fixture(scope="module")
def validation_layer(tmp_path_factory):
    """Its first message stops the process, which then shows as `crashed`."""
    settings = tmp_path_factory.mktemp("layer") / "vk_layer_settings.txt"
    settings.write_text(_SETTINGS)
    with pytest.MonkeyPatch.context() as patch:
        if devices("vulkan")[0].kind == "cpu":  # a GPU's driver may have extensions that the layer is too old to know
            patch.setenv("VK_INSTANCE_LAYERS", "VK_LAYER_KHRONOS_validation")
            patch.setenv("VK_LAYER_SETTINGS_PATH", str(settings))
        yield
